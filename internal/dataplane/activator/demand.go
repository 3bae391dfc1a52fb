package activator

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// smoothing is the number of ticks over which the load is averaged.
const smoothing = 5

// A demand is the leader's memory of one Service's requests.
type demand struct {
	// known is since when nothing has been missed. What came before counts as busy.
	known time.Time
	// active is when a request was last in flight, as far as is known.
	active time.Time
	loads  []float64
	// needs are the counts that the load called for. They fall, so the first is the greatest.
	needs []need
}

type need struct {
	at    time.Time
	count int32
}

func newDemand(now time.Time) *demand { return &demand{known: now, active: now} }

// observe adds one tick. A census that is not whole may miss requests.
func (d *demand) observe(now time.Time, scale activation.Scale, u usage, whole bool, delay time.Duration) {
	if !whole {
		d.known, d.active = now, now
	} else if last := now.Add(-u.Idle); last.After(d.active) {
		d.active = last
	}
	load := u.Concurrency
	if scale.Metric == serving.RPS {
		load = u.RPS
	}
	d.loads = append(d.loads[max(len(d.loads)+1-smoothing, 0):], load)
	var sum float64
	for _, l := range d.loads {
		sum += l
	}
	// The slack keeps a load that is exactly on target, but for the jitter of a tick, from adding a pod.
	const slack = 0.02
	count := int32(min(math.Ceil(sum/smoothing/float64(max(scale.PerPod, 1))-slack), math.MaxInt32))
	d.needs = slices.DeleteFunc(d.needs, func(n need) bool { return n.count <= count || now.Sub(n.at) >= delay })
	d.needs = append(d.needs, need{now, count})
}

// isIdle also waits out the time that proxies take to hear of the activator. Until then they send
// requests straight to the pods, where none is counted and none would be held.
func (d *demand) isIdle(now time.Time, scale activation.Scale, o *Options) bool {
	return scale.Min == 0 && now.Sub(d.active) >= cmp.Or(scale.Idle.Duration, o.IdleTimeout) && now.Sub(d.known) >= o.DrainPeriod
}

// counts returns what an awake workload may have: the most that was needed within the delay, and
// no fewer than it has until that much time is known.
func (d *demand) counts(now time.Time, scale activation.Scale, delay time.Duration) span {
	if scale.Metric == "" {
		return awake
	}
	allowed := span{max(scale.Min, 1), max(scale.Max, scale.Min, 1)}
	needed := allowed.fit(d.needs[0].count)
	if now.Sub(d.known) <= delay {
		return span{needed, allowed.most}
	}
	return span{needed, needed}
}
