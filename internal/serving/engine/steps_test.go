package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/judge"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/testing/property"
)

// withCanary returns a simulation with a gateway, whose version 2 has just become a canary.
func withCanary(t require.TestingT, rollout string) *simulation {
	s := newSimulation(t)
	require.NoError(t, yaml.UnmarshalStrict([]byte(rollout), &s.rollout))
	s.hasGateway = true
	s.edit(serves, nil)
	s.settle()
	return s
}

// hear has the monitor report on the present trial, if there is one, and lets the plan follow.
func (s *simulation) hear(requests int64, errors judge.Finding) {
	if watch := s.result.Watch.Traffic; watch != nil {
		counts := report.Counts{Requests: requests}
		s.findings.Traffic = monitor.Traffic{Trial: watch.Trial, Canary: counts, Stable: counts, Errors: errors, Heard: s.now, Answered: s.now}
	}
	s.pass()
}

func (s *simulation) canary() *engine.CanaryStatus {
	require.NotNil(s.t, s.result.Status.Canary)
	return s.result.Status.Canary
}

func (s *simulation) verdicts() (reasons []string) {
	for _, v := range s.observe().History[0].Record.Verdicts {
		reasons = append(reasons, v.Reason)
	}
	return reasons
}

func TestACanaryGoesThroughItsSteps(t *testing.T) {
	s := withCanary(t, `steps: [{percent: 10}, {percent: 30, wait: 1h, requests: 0}, {percent: 50, approval: true}]`)
	s.hear(19, judge.NoWorse)
	assert.Equal(t, []string{"20 good answers from the canary"}, s.canary().Rollout.WaitsFor)
	s.hear(20, judge.InDoubt)
	assert.Contains(t, s.canary().State.Message, "step 1 of 3 waits for more requests")
	s.hear(20, judge.NoWorse)
	s.settle()
	assert.Contains(t, s.canary().State.Message, "30% of the requests through the gateway")

	s.now = s.result.RecheckAt
	s.settle()
	assert.Equal(t, []string{engine.AwaitsApproval}, s.canary().Rollout.WaitsFor)
	s.approved = "m-other.1/3," + s.canary().Rollout.Attempt + "/2"
	s.settle()
	s.approved = " " + s.canary().Rollout.Attempt + "/3"
	s.settle()
	assert.Equal(t, map[int]int{2: 2}, s.answering())
	assert.Equal(t, []string{"CanaryPromoted"}, s.verdicts())
}

func TestStaleEvidenceNeverPromotes(t *testing.T) {
	s := withCanary(t, `steps: [{percent: 10, wait: 1h}]`)
	s.hear(1000, judge.NoWorse)
	s.now = s.now.Add(time.Hour)
	s.settle()
	assert.Equal(t, []string{"a report from every replica of the activator and the gateway"}, s.canary().Rollout.WaitsFor)
	s.findings.Traffic.Heard = s.now
	s.pass()
	assert.Equal(t, []string{"a recent answer from the canary"}, s.canary().Rollout.WaitsFor)
	s.hasGateway = false
	s.settle()
	assert.NotEmpty(t, s.canary().Rollout.WaitsFor, "a gateway that goes away does not turn the check off")
}

func TestStatusSaysWhichChecksApplyWithoutAProxy(t *testing.T) {
	s := newSimulation(t)
	s.edit(serves, new(int64(50)))
	s.settle()
	assert.Equal(t, []serving.CheckStatus{
		{Name: "pods", Result: serving.CheckPassing},
		{Name: "errors", Result: serving.CheckOff, Message: "Berth sees no request, since the activator does not serve this workload"},
	}, s.canary().Rollout.Checks)
}

func TestAVerdictHoldsUntilARetry(t *testing.T) {
	s := withCanary(t, `steps: [{percent: 50}]`)
	s.hear(30, judge.Worse)
	s.settle()
	b := s.backUp()
	s.restoreResource(b)
	s.restoreAll(b)
	s.settle()
	assert.Equal(t, v1beta1.ReasonErrorRate, s.canary().State.Reason)
	assert.Nil(t, s.deployment(1))

	s.retried, s.now = s.canary().Rollout.Attempt, s.now.Add(time.Hour)
	s.settle()
	assert.Equal(t, v1beta1.ReasonSplitting, s.canary().State.Reason, "the evidence against the last try does not count")
	s.hear(30, judge.Worse)
	assert.Equal(t, v1beta1.ReasonErrorRate, s.canary().State.Reason, "one retry is one try")
}

func TestSamplesComeBeforeAnyRequest(t *testing.T) {
	for result, want := range map[serving.CheckResult]string{serving.CheckPassing: "CanaryPromoted", serving.CheckFailed: v1beta1.ReasonSample, serving.CheckWaiting: v1beta1.ReasonCanaryDeadline} {
		s := withCanary(t, `samples: [{name: a, path: /}]`)
		assert.Equal(t, map[int]int{1: 2}, s.answering())
		assert.Zero(t, s.canary().Percent)
		s.findings.Samples = monitor.Samples{ID: s.result.Watch.Samples.ID, Result: result}
		s.settle()
		s.now = s.now.Add(deadline)
		s.settle()
		assert.Equal(t, []string{want}, s.verdicts())
	}
}

func TestACanaryThatTradesNeedsNoSpareReplica(t *testing.T) {
	s := newSimulation(t)
	s.replicas, s.rollout.TradeReplicas = 4, true
	s.settle()
	counts := func() (each [2]int32) {
		for range 12 {
			s.pass()
			s.runPods()
			each, s.now = [2]int32{}, s.now.Add(6*time.Second)
			for slot := range each {
				if d := s.deployment(slot); d != nil {
					each[slot] = *d.Spec.Replicas
				}
			}
			if c := s.result.Status.Canary; c != nil && c.Percent > 0 {
				require.EqualValues(t, 4, each[0]+each[1])
			}
		}
		return each
	}
	s.edit(serves, new(int64(50)))
	assert.Equal(t, [2]int32{2, 2}, counts())
	s.edit(crashes, new(int64(50)))
	assert.Equal(t, [2]int32{4, 0}, counts())
	s.edit(serves, new(int64(25)))
	assert.Equal(t, [2]int32{3, 1}, counts())
	s.percent = nil
	assert.Equal(t, [2]int32{0, 4}, counts())
}

func TestRequestsFollowTheTradedReplicas(t *testing.T) {
	s := newSimulation(t)
	s.replicas, s.hasGateway = 8, true
	s.rollout = serving.RolloutSpec{TradeReplicas: true, Samples: []serving.Sample{{Path: "/"}}}
	s.settle()
	s.edit(serves, new(int64(75)))
	s.settle()
	assert.EqualValues(t, 7, *s.deployment(0).Spec.Replicas, "until it has passed its samples")
	s.findings.Samples = monitor.Samples{ID: s.result.Watch.Samples.ID, Result: serving.CheckPassing}
	for range 8 {
		s.pass()
		s.runPods()
		assert.InDelta(t, 100*float64(*s.deployment(1).Spec.Replicas)/8, s.observe().History[0].Record.Attempt.Share, 13)
	}
	assert.EqualValues(t, 2, *s.deployment(0).Spec.Replicas)
}

func TestAnApprovalIsForOneAttempt(t *testing.T) {
	s := withCanary(t, `steps: [{percent: 10, approval: true}]`)
	for _, s.version = range []int{2, 3} {
		s.settle()
		s.approved += "," + s.canary().Rollout.Attempt + "/all"
		s.settle()
		s.settle()
	}
	s.version = 2
	s.settle()
	assert.Equal(t, []string{engine.AwaitsApproval}, s.canary().Rollout.WaitsFor)
}

func TestACorrectedSampleIsAnotherTry(t *testing.T) {
	s := withCanary(t, `samples: [{name: a, path: /misspelt}]`)
	s.findings.Samples = monitor.Samples{ID: s.result.Watch.Samples.ID, Result: serving.CheckFailed}
	s.settle()
	s.rollout.Samples = nil
	s.settle()
	assert.Equal(t, v1beta1.ReasonSample, s.canary().State.Reason, "removing the check promotes nothing")
	s.rollout.Samples = []serving.Sample{{Name: "a", Path: "/"}}
	s.settle()
	assert.Equal(t, v1beta1.ReasonCanaryStarting, s.canary().State.Reason)
}

func TestAPromotedCanaryHasThePodsForTheWholeLoad(t *testing.T) {
	s := newSimulation(t)
	s.maxReplicas, s.hasGateway = 20, true
	s.edit(serves, new(int64(80)))
	s.findings.Load.Replicas = 2 // That is for the stable revision's fifth of the requests.
	s.settle()
	assert.EqualValues(t, 8, *s.deployment(1).Spec.Replicas)
	s.percent = nil
	s.settle()
	assert.Equal(t, map[int]int{2: 10}, s.answering())
}

func TestNoVersionIsPromotedWithoutEvidenceForEachStep(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := withCanary(t, `steps: [{percent: 10}, {percent: 50}]`)
		passed, failed := map[int]int{1: 2}, map[int]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"edit":           func(t *rapid.T) { s.edit(behaviours.Draw(t, "behaviour"), nil); s.pass() },
			"stop or resume": func(*rapid.T) { s.stopped = !s.stopped; s.pass() },
			"manager crashes": func(t *rapid.T) {
				s.findings = monitor.Findings{}
				s.passUntil(rapid.IntRange(0, 6).Draw(t, "steps"))
			},
			"settle":      func(*rapid.T) { s.settle() },
			"time passes": func(*rapid.T) { s.now = s.now.Add(deadline) },
			"restore": func(*rapid.T) {
				b := s.backUp()
				s.restoreResource(b)
				s.restoreAll(b)
				s.pass()
			},
			"report": func(t *rapid.T) {
				finding := rapid.SampledFrom([]judge.Finding{judge.NoWorse, judge.NoWorse, judge.InDoubt, judge.Worse}).Draw(t, "finding")
				if s.pass(); s.result.Watch.Traffic != nil && s.result.Status.Canary.Rollout.Step > 0 {
					if failed[s.version] = finding == judge.Worse; finding == judge.NoWorse {
						passed[s.version]++
					}
					s.hear(100, finding)
				}
			},
			"": func(t *rapid.T) {
				if stable := s.result.Status.Revision; len(stable.Templates) > 0 {
					version := versionOf(stable.Main().ObjectMeta)
					require.True(t, passed[version] >= 2 && !failed[version], "version %d is the stable one", version)
				}
			},
		})
	})
}
