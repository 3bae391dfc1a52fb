package autoscale

import (
	"cmp"
	"math"
	"time"
)

// QueueInterval is how often Queue expects a look at the engines.
const QueueInterval = 2 * time.Second

// These come from the simulation in BenchmarkBurstyDay.
const (
	// DefaultTarget is the percentage of what its pods can hold that a workload should use.
	DefaultTarget = 80
	// averaging is about how far back the load counts.
	averaging = 10 * time.Second
	// backlogWeight is what a waiting request counts beside a running one. The queue grows for as long as new
	// pods load, and they work it off quickly, so counting all of it would start too many.
	backlogWeight = 0.5
	// maxBacklog bounds that, as a part of the pods that serve.
	maxBacklog = 1
	// afterQueue is how long the load is still raised by a queue that has gone.
	afterQueue = time.Minute
	// downDelay is how long a pod must have been spare before it goes, and downInterval the time between two that go.
	downDelay, downInterval = 5 * time.Minute, 10 * time.Second
)

const (
	// lastingQueue is the number of looks in a row with waiting requests from which the engines count as full.
	// For a moment, requests also wait in an engine that has room.
	lastingQueue = 3
	// fullCache is the use of the KV cache from which that explains a queue.
	fullCache = 0.8
)

// EngineLoad is what one language model server says of itself.
type EngineLoad struct {
	Waiting, Running int
	// CacheUse is the used part of its KV cache, from 0 to 1. It is 0 for an engine that does not say.
	CacheUse float64
}

// A Fleet is one look at a workload.
type Fleet struct {
	// Replicas is the present count, which includes the pods that are starting.
	Replicas int32
	// Engines are those that answered, and Silent is true if a ready one did not.
	Engines []EngineLoad
	Silent  bool
	// Queued counts the requests that wait in front of them.
	Queued int
	// Target takes the place of DefaultTarget, unless it is zero.
	Target int32
}

// Queue scales on waiting requests and the use of the KV cache. It works out how many pods the load
// needs, and not how many more, so those that are starting count. The zero value has seen no load.
type Queue struct {
	// demand is the recent load, in full pods.
	demand float64
	// mostRunning is the most requests that one engine has run at once. If isLimit, others had to wait then.
	mostRunning int
	isLimit     bool
	// queuedLooks counts the last looks in a row that found a queue.
	queuedLooks int

	peak peak
	// known is the time since which every engine has answered. Changed and queued are when the count last changed, and a queue last lasted.
	known, changed, queued time.Time
}

// Observe returns the count that the workload should have.
func (q *Queue) Observe(now time.Time, f Fleet) int32 {
	if q.known.IsZero() || f.Silent || len(f.Engines) == 0 {
		q.known = now
	}
	if len(f.Engines) == 0 {
		return f.Replicas
	}
	target := float64(cmp.Or(f.Target, DefaultTarget)) / 100
	q.demand += (q.measure(f, target) - q.demand) * float64(QueueInterval) / float64(averaging)
	needed := int32(min(max(math.Ceil(q.demand/target), 1), math.MaxInt32))
	if q.queuedLooks >= lastingQueue {
		q.queued = now
	}
	// The pods that work off a queue are more than the load itself needs, so that count is not remembered.
	if now.Sub(q.queued) < afterQueue {
		needed = max(needed, f.Replicas)
	} else {
		needed = q.peak.add(now, needed, downDelay)
	}
	switch {
	case needed > f.Replicas:
		q.changed = now
		return needed
	case needed < f.Replicas && now.Sub(q.known) >= downDelay && now.Sub(q.changed) >= downInterval:
		q.changed = now
		return f.Replicas - 1
	}
	return f.Replicas
}

// measure returns the present load, in full pods.
func (q *Queue) measure(f Fleet, target float64) float64 {
	var running, cached, fullest float64
	waiting, pods := f.Queued, float64(len(f.Engines))
	for _, e := range f.Engines {
		if e.Running > q.mostRunning {
			q.mostRunning, q.isLimit = e.Running, false
		}
		waiting, running, cached, fullest = waiting+e.Waiting, running+float64(e.Running), cached+min(e.CacheUse, 1), max(fullest, e.CacheUse)
	}
	if q.queuedLooks++; waiting == 0 {
		q.queuedLooks = 0
	}
	full := q.queuedLooks >= lastingQueue
	q.isLimit = q.isLimit || (full && fullest < fullCache)

	busy := cached
	switch byCount := running / float64(max(q.mostRunning, 1)); {
	case q.isLimit:
		busy = max(busy, byCount)
	case cached == 0:
		// An engine may hold more than it has been seen to, so this is a reason to keep pods and not to add any.
		busy = min(byCount, pods-0.01) * target
	}
	if full {
		busy += min(backlogWeight*float64(waiting)*busy/max(running, 1), maxBacklog*pods)
	}
	return busy
}
