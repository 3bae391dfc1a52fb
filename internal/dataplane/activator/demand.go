package activator

import (
	"cmp"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/base/autoscale"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// A demand is the recent load of one Service, as the leader has seen it.
type demand struct {
	// known is the time since which every replica's load has been seen. Any earlier time counts as busy.
	known time.Time
	// active is when a request was last in flight, as far as is known.
	active time.Time
	load   autoscale.Requests
	// needed is the most replicas that the load called for within the scale-down delay.
	needed int32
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
	d.needed = d.load.Observe(now, load, scale.PerPod, delay)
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
	needed := allowed.clamp(d.needed)
	if now.Sub(d.known) <= delay {
		return replicaRange{needed, allowed.most}
	}
	return replicaRange{needed, needed}
}
