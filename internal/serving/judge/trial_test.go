package judge

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/testing/property"
)

// A contest is a simulated canary with a tenth of the requests. The judge looks after each one.
type contest struct {
	// canary and stable return the chance that the canary's nth request, or one of the stable revision at that time, fails.
	canary, stable func(n int64) float64
	// limit is how many requests the canary gets.
	limit int64
}

func always(chance float64) func(int64) float64 { return func(int64) float64 { return chance } }

// stoppedAfter returns the canary's requests until its rollback, or math.MaxInt64.
func (c contest) stoppedAfter(seed uint64) int64 {
	random, trial := rand.New(rand.NewPCG(seed, 1)), &Trial{}
	answer := func(chance func(int64) float64) report.Counts {
		if random.Float64() < chance(trial.Canary.Requests) {
			return report.Counts{Requests: 1, Errors: 1}
		}
		return report.Counts{Requests: 1}
	}
	for trial.Canary.Requests < c.limit {
		if random.IntN(10) == 0 {
			trial.Add(answer(c.canary), report.Counts{}, nil)
		} else {
			trial.Add(report.Counts{}, answer(c.stable), nil)
		}
		if trial.Errors() == Worse {
			return trial.Canary.Requests
		}
	}
	return math.MaxInt64
}

// runs returns the sorted results of that many seeds, and how many of them are rollbacks.
func (c contest) runs(n int) (requests []int64, rollbacks int) {
	for seed := range uint64(n) {
		requests = append(requests, c.stoppedAfter(seed))
	}
	slices.Sort(requests)
	rollbacks, _ = slices.BinarySearch(requests, math.MaxInt64)
	return requests, rollbacks
}

// outage is a fault that comes and goes.
func outage(n int64) float64 { return []float64{0.001, 0.9, 0.001, 0.3}[n/50%4] }

func BenchmarkJudge(b *testing.B) {
	const runs = 1000
	for name, c := range map[string]contest{"always fails": {always(1), always(0.01), 1000}, "10% against 1%": {always(0.1), always(0.01), 10_000}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				requests, _ := c.runs(runs)
				b.ReportMetric(float64(requests[runs/2]), "median-requests")
				b.ReportMetric(float64(requests[runs*99/100]), "p99-requests")
				b.ReportMetric(float64(requests[runs-1]), "most-requests")
			}
		})
	}
	// These have 100,000 requests in all.
	for name, chance := range map[string]func(int64) float64{"equal at 1%": always(0.01), "equal at 10%": always(0.1), "shared outages": outage} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, rollbacks := contest{chance, chance, 10_000}.runs(runs)
				b.ReportMetric(100*float64(rollbacks)/runs, "%-rolled-back")
			}
		})
	}
	b.Run("equal at 1%, with 100,000 to the canary", func(b *testing.B) {
		for b.Loop() {
			_, rollbacks := contest{always(0.01), always(0.01), 100_000}.runs(runs / 2)
			b.ReportMetric(200*float64(rollbacks)/runs, "%-rolled-back")
		}
	})
}

func TestAWorseCanaryIsStopped(t *testing.T) {
	late := func(n int64) float64 { return float64(n / 2000) }
	for _, c := range []contest{{always(1), always(0.01), 30}, {always(0.1), always(0.01), 500}, {late, always(0), 2050}} {
		_, rollbacks := c.runs(10)
		assert.Equal(t, 10, rollbacks, "within %d requests", c.limit)
	}
}

func TestACanaryThatIsNoWorseStays(t *testing.T) {
	for i, c := range []contest{{always(0.05), always(0.05), 1000}, {outage, outage, 1000}, {always(1), always(1), 1000}, {always(0), always(0.5), 1000}} {
		_, rollbacks := c.runs(10)
		assert.Zero(t, rollbacks, i)
	}
}

func TestEqualRatesAreNoEvidenceInBlocksOfAnySize(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var trial Trial
		for range 20 {
			all, times := rapid.Int64Range(0, 300).Draw(t, "requests"), rapid.Int64Range(1, 20).Draw(t, "times")
			bad := rapid.Int64Range(0, all).Draw(t, "errors")
			trial.Add(report.Counts{Requests: all, Errors: bad}, report.Counts{Requests: times * all, Errors: times * bad}, nil)
			require.Equal(t, NoWorse, trial.Errors())
		}
	})
}

func TestLatencyIsComparedWithItsAllowance(t *testing.T) {
	for factor, want := range map[float64]bool{0.5: false, 1: false, 1.4: false, 3: true, 10: true} {
		random, trial, slow := rand.New(rand.NewPCG(2, 2)), &Trial{}, false
		answer := func(factor float64) report.Counts {
			took := time.Duration(factor * math.Exp(random.NormFloat64()/2) * float64(100*time.Millisecond))
			return report.Counts{Requests: 1, Latency: report.Histogram{report.Bucket(took): 1}}
		}
		for range 500 {
			trial.Add(answer(factor), answer(1), &serving.LatencyCheck{})
			slow = slow || trial.Latency() == Worse
		}
		assert.Equal(t, want, slow, "%v times as slow", factor)
	}
}
