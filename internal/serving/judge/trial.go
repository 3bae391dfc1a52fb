// Package judge decides whether a canary is worse than its stable revision: by its answers to real
// requests, by its answers to samples, and by queries to Prometheus.
package judge

import (
	"cmp"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/report"
)

// A Finding is what a comparison has shown so far.
type Finding int

// The findings.
const (
	NoWorse Finding = iota
	InDoubt
	Worse
)

// leastTimes is how many answers of the stable revision it takes to tell what a slow one is.
const leastTimes = 10

// A Trial compares two revisions while their shares stay the same. The zero value has seen no request.
type Trial struct {
	// Canary and Stable are the sums so far.
	Canary, Stable report.Counts

	errors, latency test
}

// Add takes the answers since the last call. Check may be nil.
func (t *Trial) Add(canary, stable report.Counts, check *serving.LatencyCheck) {
	failures := func(c report.Counts) sample { return sample{float64(c.Requests), float64(c.Errors)} }
	t.errors.add(failures(canary), failures(stable))
	if check != nil {
		t.addTimes(canary.Latency, stable.Latency, WithDefaults(*check))
	}
	t.Canary.Add(canary, 1)
	t.Stable.Add(stable, 1)
}

// addTimes counts a stable answer as bad if it is above that revision's percentile, and a canary's if it is
// above that by more than the allowance. A canary that is slower by just the allowance then has the same rate.
func (t *Trial) addTimes(canary, stable report.Histogram, check serving.LatencyCheck) {
	basis := t.Stable.Latency
	if basis.Total() < leastTimes {
		basis = stable
	}
	if basis.Total() < leastTimes {
		return
	}
	limit, allowance := basis.Percentile(check.Percentile), report.Buckets(1+float64(check.MaxIncreasePercent)/100)
	t.latency.add(sample{float64(canary.Total()), float64(canary.Above(limit + allowance))}, sample{float64(stable.Total()), float64(stable.Above(limit))})
}

// Errors compares the error rates.
func (t *Trial) Errors() Finding { return t.errors.finding() }

// Latency compares the times to the first byte.
func (t *Trial) Latency() Finding { return t.latency.finding() }

// WithDefaults fills in a check.
func WithDefaults(check serving.LatencyCheck) serving.LatencyCheck {
	return serving.LatencyCheck{Percentile: cmp.Or(check.Percentile, 90), MaxIncreasePercent: cmp.Or(check.MaxIncreasePercent, 50)}
}
