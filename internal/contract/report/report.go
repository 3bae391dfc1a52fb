// Package report is what the activator and the gateway tell a manager of one Service's requests.
// The manager asks each replica, so no figure passes through an object that a tenant can write.
package report

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// Path answers with a Report when a Service's namespace/name follows it.
	Path = "/v1/reports/"
	// PortName is that of the port with Path, which takes calls only from Berth's own namespace.
	PortName = "peers"
)

// A Report is one replica's. Either side may be the newer, so fields are only ever added.
type Report struct {
	// Trial is the manager's name for the time during which a canary has one share. The counts
	// have grown since the replica heard of it, and ID changes whenever they start anew.
	Trial  string `json:"trial,omitempty"`
	ID     string `json:"id,omitempty"`
	Stable Counts `json:"stable,omitzero"`
	Canary Counts `json:"canary,omitzero"`
	// Quiet is how long ago the canary last answered well, if it has.
	Quiet time.Duration `json:"quiet,omitempty"`
	// Queued is the number of requests that wait for room on a pod.
	Queued int `json:"queued,omitempty"`
}

// Counts describe one revision's answers, apart from those to callers' own errors.
type Counts struct {
	Requests int64 `json:"requests,omitempty"`
	Errors   int64 `json:"errors,omitempty"`
	// Latency has the times to the first byte of those that did not fail.
	Latency Histogram `json:"latency,omitempty"`
}

// Add adds other to c, or with a sign of -1 takes it away.
func (c *Counts) Add(other Counts, sign int64) {
	c.Requests, c.Errors = c.Requests+sign*other.Requests, c.Errors+sign*other.Errors
	for bucket, n := range other.Latency {
		c.Latency.add(bucket, sign*n)
	}
}

// Clone returns a copy that shares no memory.
func (c Counts) Clone() Counts {
	c.Latency = maps.Clone(c.Latency)
	return c
}

// A Histogram counts times by their Bucket.
type Histogram map[int]int64

// bucketsPerDoubling makes each bucket 9% wider than the last.
const bucketsPerDoubling = 8

// Buckets returns how many of them a time moves up, at most, when it grows by a factor.
func Buckets(factor float64) int { return int(math.Ceil(bucketsPerDoubling * math.Log2(factor))) }

// Bucket returns that of a time. The first has all up to a millisecond.
func Bucket(d time.Duration) int { return Buckets(max(d.Seconds()*1000, 1)) }

// Limit returns the longest time in a bucket.
func Limit(bucket int) time.Duration {
	return time.Duration(math.Exp2(float64(bucket)/bucketsPerDoubling) * float64(time.Millisecond))
}

func (h *Histogram) add(bucket int, n int64) {
	if *h == nil {
		*h = Histogram{}
	}
	(*h)[bucket] += n
}

// Above counts the times in later buckets than the given one.
func (h Histogram) Above(bucket int) (n int64) {
	for b, count := range h {
		if b > bucket {
			n += count
		}
	}
	return n
}

// Total counts all times.
func (h Histogram) Total() int64 { return h.Above(-1) }

// Percentile returns the first bucket that holds, with the earlier ones, that percentage of the times.
func (h Histogram) Percentile(percent int32) (bucket int) {
	missing := h.Total() * int64(percent)
	for _, bucket = range slices.Sorted(maps.Keys(h)) {
		if missing -= 100 * h[bucket]; missing <= 0 {
			break
		}
	}
	return bucket
}
