package autoscale

import (
	"math"
	"time"
)

// smoothing is the number of looks over which the load is averaged.
const smoothing = 5

// Requests scales on a measure that adds up over pods, such as concurrency. The zero value has seen no load.
type Requests struct {
	loads []float64
	peak  peak
}

// Observe takes one look at the load, and returns the most replicas that were needed within the delay.
func (r *Requests) Observe(now time.Time, load float64, perPod int32, delay time.Duration) int32 {
	r.loads = append(r.loads[max(len(r.loads)+1-smoothing, 0):], load)
	var sum float64
	for _, l := range r.loads {
		sum += l
	}
	// The slack keeps a load that is exactly on target, but for the jitter of a look, from adding a pod.
	const slack = 0.02
	return r.peak.add(now, int32(min(math.Ceil(sum/smoothing/float64(max(perPod, 1))-slack), math.MaxInt32)), delay)
}
