package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/judge"
	"github.com/berth-serving/berth/internal/serving/monitor"
)

// The names of the checks. Those of queries come from monitor.QueryName.
const checkPods, checkErrors, checkLatency, checkSamples = "pods", "errors", "latency", "samples"

var checkReasons = map[string]string{checkErrors: v1beta1.ReasonErrorRate, checkLatency: v1beta1.ReasonLatency, checkSamples: v1beta1.ReasonSample}

// staleQuery is the age from which a query's result says nothing of the present.
const staleQuery = time.Minute

// trialOf names the time during which an attempt has one share. Evidence from another time does not count.
func trialOf(a Attempt) string {
	if a.Share == 0 {
		return ""
	}
	return fmt.Sprintf("%s/%d/%d", a.name(), a.Step, a.Share)
}

// idOf tells the findings about one list of checks, in one attempt or trial, from all others.
func (p *planner) idOf(subject string, checks any) string {
	sum, _ := digest.JSON(checks) // API types always marshal.
	return fmt.Sprintf("%s/%s/%s", p.spec.Owner.UID, subject, sum)
}

// checksID is empty if the owner has set none.
func (p *planner) checksID() (sum string) {
	checks := p.spec.Canary.Rollout
	if checks.Steps, checks.TradeReplicas = nil, false; !reflect.ValueOf(checks).IsZero() {
		sum, _ = digest.JSON(checks) // API types always marshal.
	}
	return sum
}

// whyUnwatched says why the workload's requests pass through neither the activator nor the gateway, or returns nothing.
func (p *planner) whyUnwatched() string {
	request := p.spec.Scaling.Activator
	switch {
	case p.observed.HasGateway:
		return ""
	case request == nil:
		return "the activator does not serve this workload"
	case p.isHeadless():
		return activation.Headless
	}
	return request.Unmet(len(p.observed.Activator.Replicas) > 0)
}

// judge notes what each check has found so far.
func (p *planner) judge(found candidate) {
	a, c, rollout := &p.record.Attempt, &p.canary, p.spec.Canary.Rollout
	a.Watched = a.Watched || p.whyUnwatched() == ""
	pods := serving.CheckStatus{Name: checkPods, Result: serving.CheckPassing}
	if found.crash != nil {
		pods.Result, pods.Message = serving.CheckFailed, found.crash.Message
	} else if !found.ready {
		pods.Result, pods.Message = serving.CheckWaiting, found.cause
	}
	c.checks = []serving.CheckStatus{pods}
	if len(rollout.Samples) > 0 {
		c.checks = append(c.checks, p.samples())
		a.Sampled = p.samples().Result == serving.CheckPassing
	}
	if c.checks = append(c.checks, p.errorsCheck()); rollout.Latency != nil {
		c.checks = append(c.checks, p.latencyCheck(judge.WithDefaults(*rollout.Latency)))
	}
	c.checks = append(c.checks, p.queries()...)
}

// failedCheck returns nothing unless one has failed.
func (p *planner) failedCheck() (reason, what string) {
	i := slices.IndexFunc(p.canary.checks, func(c serving.CheckStatus) bool { return c.Result == serving.CheckFailed })
	if i < 0 {
		return "", ""
	}
	failed := p.canary.checks[i]
	return cmp.Or(checkReasons[failed.Name], v1beta1.ReasonQuery), fmt.Sprintf("failed the check %s: %s", failed.Name, failed.Message)
}

func (p *planner) isSampled() bool {
	return len(p.spec.Canary.Rollout.Samples) == 0 || p.record.Attempt.Sampled
}

func (p *planner) samplesID() string {
	return p.idOf(p.record.Attempt.name(), p.spec.Canary.Rollout.Samples)
}

func (p *planner) samples() serving.CheckStatus {
	switch found := p.observed.Findings.Samples; {
	case p.record.Attempt.Sampled:
		return serving.CheckStatus{Name: checkSamples, Result: serving.CheckPassing}
	case found.ID == p.samplesID():
		return serving.CheckStatus{Name: checkSamples, Result: found.Result, Message: conditions.Clip(found.Message)}
	}
	return serving.CheckStatus{Name: checkSamples, Result: serving.CheckWaiting, Message: "they have not been answered yet"}
}

func (p *planner) queriesID() string {
	return p.idOf(trialOf(p.record.Attempt), p.spec.Canary.Rollout.Queries)
}

func (p *planner) queries() (all []serving.CheckStatus) {
	if found := p.observed.Findings.Queries; found.ID == p.queriesID() && p.now.Sub(found.At) <= staleQuery {
		return found.Results
	}
	why := "it has not been asked yet"
	if p.observed.Prometheus.URL == "" {
		why = "an administrator must set rollout.prometheus.url in the settings"
	}
	for _, q := range p.spec.Canary.Rollout.Queries {
		all = append(all, serving.CheckStatus{Name: monitor.QueryName(q), Result: serving.CheckWaiting, Message: why})
	}
	return all
}

func (p *planner) errorsCheck() serving.CheckStatus {
	if p.spec.Canary.Rollout.IgnoreErrors {
		return serving.CheckStatus{Name: checkErrors, Result: serving.CheckOff, Message: "rollout.ignoreErrors is true"}
	}
	seen := p.canary.traffic
	return p.comparison(checkErrors, seen.Errors, fmt.Sprintf("%d of the canary's %d requests failed, and %d of the stable revision's %d",
		seen.Canary.Errors, seen.Canary.Requests, seen.Stable.Errors, seen.Stable.Requests))
}

func (p *planner) latencyCheck(check serving.LatencyCheck) serving.CheckStatus {
	seen := p.canary.traffic
	return p.comparison(checkLatency, seen.Latency, fmt.Sprintf("p%d is %s on the canary and %s on the stable revision, and may be %d%% higher", check.Percentile,
		cmp.Or(percentile(seen.Canary, check.Percentile), "unknown"), cmp.Or(percentile(seen.Stable, check.Percentile), "unknown"), check.MaxIncreasePercent))
}

// comparison describes a check on real requests.
func (p *planner) comparison(name string, finding judge.Finding, evidence string) serving.CheckStatus {
	check, seen := serving.CheckStatus{Name: name, Result: serving.CheckWaiting, Message: evidence}, p.canary.traffic
	switch {
	case !p.record.Attempt.Watched:
		check.Result, check.Message = serving.CheckOff, "Berth sees no request, since "+p.whyUnwatched()
	case finding == judge.Worse:
		check.Result = serving.CheckFailed
	case seen.Canary.Requests == 0:
		check.Message = "no request to the canary has passed through the activator or the gateway yet"
	case finding == judge.NoWorse && seen.Stable.Requests > 0:
		check.Result = serving.CheckPassing
	}
	return check
}

// percentile returns nothing if no time is known.
func percentile(c report.Counts, percent int32) string {
	if c.Latency.Total() == 0 {
		return ""
	}
	limit := report.Limit(c.Latency.Percentile(percent))
	if limit > time.Second {
		return limit.Round(100 * time.Millisecond).String()
	}
	return limit.Round(time.Millisecond).String()
}
