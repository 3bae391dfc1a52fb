package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/serving/judge"
)

const (
	// defaultRequests is the number of good answers that a step waits for, where Berth sees them.
	defaultRequests = 20
	// staleReport and staleAnswer are the ages from which the proxies' counts, and the canary's last good answer, say nothing of the present.
	staleReport, staleAnswer = 15 * time.Second, 5 * time.Minute
	// stepRecheck is how often a step that waits for evidence is looked at, even if none comes.
	stepRecheck = 15 * time.Second
)

// AwaitsApproval is in a rollout's WaitsFor until its owner has approved the step.
const AwaitsApproval = "kubectl berth rollout approve"

// step returns the attempt's present one, or nil if it has passed them all or the owner has skipped them.
func (p *planner) step() *serving.RolloutStep {
	a, steps := p.record.Attempt, p.spec.Canary.Rollout.Steps
	if a.Step < 0 || a.Step >= len(steps) || p.approved(a) == allSteps {
		return nil
	}
	return &steps[a.Step]
}

// target returns the share that the canary is to have now. With 100 it is to be promoted.
func (p *planner) target() int64 {
	if step := p.step(); step != nil {
		return min(max(step.Percent, 1), 99, p.record.Attempt.Asked)
	}
	return p.record.Attempt.Asked
}

// isUnderWay reports whether the canary goes on to a greater share without a change to the spec.
func (p *planner) isUnderWay() bool {
	step := p.step()
	return step != nil && step.Percent <= p.record.Attempt.Asked
}

// mustGrow reports whether the canary needs all its pods before it gets its target. With too few for a
// greater share it would be slow, and be blamed for that.
func (p *planner) mustGrow() bool {
	target := p.target()
	return target == 100 || ((p.step() != nil || p.trades()) && target > p.record.Attempt.Share)
}

// giveShare starts the step's time once the canary has its share.
func (p *planner) giveShare(found candidate, target int64) {
	a := &p.record.Attempt
	if p.mustGrow() && !found.complete {
		p.canary.waitsFor = []string{fmt.Sprintf("%d ready pods: %s", found.wanted, found.cause)}
		a.Share = max(a.Share, min(found.tradedShare, target)) // The requests follow the replicas that it has taken over.
		return
	}
	if p.step() != nil && (a.Share != target || a.StepSince.IsZero()) {
		a.StepSince = p.after(0)
		p.recheckAt(p.now) // The next pass says what the step waits for.
	}
	a.Share = target
}

// finishStep moves on to the next step if the present one has all that it waits for, and reports whether it did.
func (p *planner) finishStep(found candidate) bool {
	a, step := &p.record.Attempt, p.step()
	if step == nil || a.StepSince.IsZero() || a.Share != p.target() || !found.ready || !p.isSampled() {
		return false
	}
	if p.canary.waitsFor = p.unmet(step); len(p.canary.waitsFor) > 0 || p.desired == nil {
		return false
	}
	a.Step, a.StepSince = a.Step+1, metav1.Time{}
	p.announce(corev1.EventTypeNormal, "CanaryStepPassed", fmt.Sprintf("revision %s has passed step %d of %d", a.Revision, a.Step, len(p.spec.Canary.Rollout.Steps)))
	return true
}

// unmet lists what a step still waits for. No entry has a figure that changes, since they are part of a condition's message.
func (p *planner) unmet(step *serving.RolloutStep) (all []string) {
	a := p.record.Attempt
	if step.Percent > a.Asked {
		return []string{fmt.Sprintf("a canaryTrafficPercent of at least %d", step.Percent)}
	}
	wait, _ := activation.ParseTimeout(step.Wait) // Admission reports a bad one.
	if due := a.StepSince.Add(wait); p.now.Before(due) {
		p.recheckAt(due)
		all = append(all, "the time "+due.UTC().Format(time.RFC3339))
	}
	if evidence := slices.Concat(p.missingRequests(step), p.openChecks()); len(evidence) > 0 {
		p.recheckAt(p.now.Add(stepRecheck))
		all = append(all, evidence...)
	}
	if step.Approval && p.approved(a) <= a.Step {
		all = append(all, AwaitsApproval)
	}
	return all
}

// neededRequests returns the number of good answers that a step waits for. The step may be nil.
func (p *planner) neededRequests(step *serving.RolloutStep) int64 {
	if step == nil {
		return 0
	}
	var byDefault int64
	if !step.Approval && (p.record.Attempt.Watched || p.spec.Canary.Rollout.Latency != nil) {
		byDefault = defaultRequests
	}
	return ptr.Deref(step.Requests, byDefault)
}

func (p *planner) missingRequests(step *serving.RolloutStep) []string {
	needed, seen := p.neededRequests(step), p.canary.traffic
	switch {
	case needed == 0:
		return nil
	case !p.record.Attempt.Watched:
		return []string{fmt.Sprintf("%d good answers, which Berth cannot count, since %s", needed, p.whyUnwatched())}
	case p.now.Sub(seen.Heard) > staleReport:
		return []string{"a report from every replica of the activator and the gateway"}
	case seen.Good() < needed:
		return []string{fmt.Sprintf("%d good answers from the canary", needed)}
	case seen.Stable.Requests == 0 && p.servesNow(&p.record.Stable):
		return []string{"an answer from the stable revision to compare with"}
	case p.now.Sub(seen.Answered) > staleAnswer:
		return []string{"a recent answer from the canary"}
	}
	return nil
}

// openChecks lists those that have not made up their minds.
func (p *planner) openChecks() (all []string) {
	rollout, seen := p.spec.Canary.Rollout, p.canary.traffic
	if (seen.Errors == judge.InDoubt && !rollout.IgnoreErrors) || (seen.Latency == judge.InDoubt && rollout.Latency != nil) {
		all = append(all, "more requests, since the canary looks worse so far")
	}
	for _, check := range p.queries() {
		if check.Result != serving.CheckPassing {
			all = append(all, check.Name+" to be in range")
		}
	}
	return all
}

// describeStep ends the message of a canary that has a share.
func (p *planner) describeStep() string {
	if p.step() == nil {
		return ""
	}
	return fmt.Sprintf("; step %d of %d waits for %s", p.record.Attempt.Step+1, len(p.spec.Canary.Rollout.Steps), cmp.Or(strings.Join(p.canary.waitsFor, ", and for "), "its checks"))
}
