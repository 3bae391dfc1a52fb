package judge

import (
	"math"
	"slices"
)

const (
	// Evidence is the factor by which the data favour a worse canary. By Ville's inequality, that of a canary
	// which is no worse ever reaches rollBackAt with a chance of at most one in rollBackAt.
	rollBackAt = 1000
	// From doubtAt, the canary gets no greater share until more is known.
	doubtAt = 3

	// leastExcess is by how much the canary's recent rate of bad answers must exceed the stable one's. Errors
	// come in bursts, as when one pod is evicted, and one burst among many requests is no reason to roll back.
	leastExcess = 0.01
	// recentRequests is about how many of the canary's count as recent.
	recentRequests = 1000
)

// oddsRatios are the alternatives: by how much the odds of a bad answer are greater on the canary.
var oddsRatios = [...]float64{3, 10, 100}

// A sample is one revision's answers, of which some are bad.
type sample struct{ all, bad float64 }

func (s sample) plus(other sample) sample { return sample{s.all + other.all, s.bad + other.bad} }
func (s sample) half() sample             { return sample{s.all / 2, s.bad / 2} }
func (s sample) rate() float64            { return s.bad / max(s.all, 1) }

// A test compares two rates of bad answers, and may be looked at after every request. The zero value has seen none.
//
// It is a mixture sequential probability ratio test (Robbins, 1970) on blocks of requests. Like Wald's test
// for two proportions (Sequential Analysis, 1947, chapter 6), it takes the number of bad answers in a block as
// given, and asks only which revision had them. So a fault that both share is no evidence, however it varies over time.
// The mixture is also over the block at which the canary turns bad, so a long good start cannot hide that.
type test struct {
	// canary and stable are the open block, which ends once both have a request.
	canary, stable sample
	// logEvidence has an entry for each of oddsRatios. Blocks counts those that were evidence.
	logEvidence [len(oddsRatios)]float64
	blocks      float64

	recentCanary, recentStable sample
}

func (t *test) add(canary, stable sample) {
	if t.canary, t.stable = t.canary.plus(canary), t.stable.plus(stable); t.canary.all <= 0 || t.stable.all <= 0 {
		return
	}
	if bad := t.canary.bad + t.stable.bad; bad > 0 && bad < t.canary.all+t.stable.all {
		t.weigh()
	}
	if t.recentCanary.all > recentRequests {
		t.recentCanary, t.recentStable = t.recentCanary.half(), t.recentStable.half()
	}
	t.recentCanary, t.recentStable = t.recentCanary.plus(t.canary), t.recentStable.plus(t.stable)
	t.canary, t.stable = sample{}, sample{}
}

// weigh adds the open block to the evidence.
func (t *test) weigh() {
	t.blocks++
	start := -math.Log(t.blocks * (t.blocks + 1)) // These weights add up to 1.
	for i, odds := range oddsRatios {
		before := start
		if t.blocks > 1 {
			before = logSum(t.logEvidence[i], start)
		}
		t.logEvidence[i] = before + logRatio(t.canary, t.stable, math.Log(odds))
	}
}

// logRatio compares the canary's part of a block's bad answers under Fisher's noncentral hypergeometric
// distribution and under the central one.
func logRatio(canary, stable sample, logOdds float64) float64 {
	bad, tilted := canary.bad+stable.bad, math.Inf(-1)
	for x := max(bad-stable.all, 0); x <= min(bad, canary.all); x++ {
		tilted = logSum(tilted, logChoose(canary.all, x)+logChoose(stable.all, bad-x)+x*logOdds)
	}
	return canary.bad*logOdds - tilted + logChoose(canary.all+stable.all, bad)
}

func logChoose(n, k float64) float64 {
	all, _ := math.Lgamma(n + 1)
	chosen, _ := math.Lgamma(k + 1)
	rest, _ := math.Lgamma(n - k + 1)
	return all - chosen - rest
}

// logSum adds two numbers that are given as logarithms.
func logSum(a, b float64) float64 { return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b))) }

func (t *test) finding() Finding {
	if t.blocks == 0 || t.recentCanary.rate()-t.recentStable.rate() < leastExcess {
		return NoWorse
	}
	// The greatest of the three, divided by their number, is at most their mean.
	switch evidence := math.Exp(slices.Max(t.logEvidence[:])) / float64(len(oddsRatios)); {
	case evidence >= rollBackAt:
		return Worse
	case evidence >= doubtAt:
		return InDoubt
	}
	return NoWorse
}
