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

// A demand is the recent load of one Service, as the leader has seen it.
type demand struct {
	// known is the time since which every replica's load has been seen. Any earlier time counts as busy.
	known time.Time
	// active is when a request was last in flight, as far as is known.
	active time.Time
	loads  []float64
	// needs are the replica counts that the load called for within the scale-down delay. They are in falling
	// order, so the first is the greatest.
	needs []need
}

type need struct {
	at    time.Time
	count int32
}

func newDemand(now time.Time) *demand { return &demand{known: now, active: now} }

// observe adds one tick's usage. Complete is false if a replica did not report, so that requests may be missing.
func (d *demand) observe(now time.Time, scale activation.Scale, u usage, complete bool, delay time.Duration) {
	if !complete {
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

// isIdle reports whether the workload may sleep. It is false for the first DrainPeriod, because proxies
// that have not yet heard of the activator send requests straight to the pods, where they are neither
// counted nor held.
func (d *demand) isIdle(now time.Time, scale activation.Scale, o *Options) bool {
	return scale.Min == 0 && now.Sub(d.active) >= cmp.Or(scale.Idle.Duration, o.IdleTimeout) && now.Sub(d.known) >= o.DrainPeriod
}

// counts returns the range of replicas for a workload that is awake: the most that was needed within the
// delay. Until the load is known for that long, the range allows more, so that nothing is scaled down.
func (d *demand) counts(now time.Time, scale activation.Scale, delay time.Duration) replicaRange {
	if scale.Metric == "" {
		return awake
	}
	allowed := replicaRange{max(scale.Min, 1), max(scale.Max, scale.Min, 1)}
	needed := allowed.clamp(d.needs[0].count)
	if now.Sub(d.known) <= delay {
		return replicaRange{needed, allowed.most}
	}
	return replicaRange{needed, needed}
}
