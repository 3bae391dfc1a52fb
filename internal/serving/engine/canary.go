package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/serving/restore"
)

const (
	// drainTime is how long a revision that has lost its requests still runs, since proxies hear of that late.
	drainTime = 10 * time.Second
	// refusalInterval is how often a canary that the API server has refused is tried again.
	refusalInterval = 15 * time.Second
)

// A canaryPlan is what the pass has decided for the revision that is newer than the stable one.
type canaryPlan struct {
	// state has no Status if there is no such revision.
	state conditions.State
	// steps are empty unless it runs.
	steps []Step
	ready int32
	// share is the percentage that it should get now.
	share int64
	// traded is the number of replicas that the stable revision gives up for it.
	traded int32
	// trial is set while its requests are counted, and traffic is what they have shown.
	trial    string
	traffic  monitor.Traffic
	checks   []serving.CheckStatus
	waitsFor []string
}

func (c canaryPlan) runs() bool { return len(c.steps) > 0 }

func (p *planner) otherSlot() int { return 1 - p.record.Slot }

// keepsStable reports whether a newer revision must not simply replace the stable one.
func (p *planner) keepsStable() bool {
	was, asked := p.was.Attempt, p.spec.Canary.asked()
	switch {
	case len(p.spec.Slots) < 2:
		return false
	case !p.spec.Canary.Possible:
		// The workload has become one that cannot run twice. That is no request to undo a rollback.
		return was.exists() && (asked == 0 || (was.failed() && was.Asked == asked && p.desired.HasOrigin(was.Origin)))
	}
	return was.exists() || (p.spec.Canary.IsWanted() && p.hasServed())
}

// attempt runs the newer revision, unless it has failed or is rolled back.
func (p *planner) attempt() error {
	if err := p.chooseCandidate(); err != nil {
		return err
	}
	a := p.record.Attempt
	if seen := p.observed.Findings.Traffic; seen.Trial != "" && seen.Trial == trialOf(a) {
		p.canary.traffic = seen
	}
	switch {
	case a.failed():
		p.canary.state = failedState(a)
	case a.Asked == 0:
		p.canary.state = conditions.False(v1beta1.ReasonRolledBack, "revision "+a.Revision+" does not run, since canaryTrafficPercent is 0")
	case slices.ContainsFunc(p.members(), func(m *planner) bool { return m.record.Candidate == nil }):
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" waits until the spec can be resolved")
	case slices.ContainsFunc(p.members(), (*planner).isOtherSlotTaken):
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" waits for the pods of an earlier one to go")
	default:
		return p.runCanary()
	}
	return nil
}

// chooseCandidate brings the record's attempt up to date. A new revision or a new percentage is a new attempt.
func (p *planner) chooseCandidate() error {
	r, was, asked := &p.record, p.was.Attempt, p.spec.Canary.asked()
	if p.desired == nil {
		// Nothing shows that the spec still means this revision, so its share can only fall.
		if !was.failed() {
			r.Attempt.Asked = min(asked, was.Asked)
		}
		return nil
	}
	for _, m := range p.members() {
		desired, err := m.render(m.otherSlot())
		if err != nil {
			return err
		}
		m.record.Candidate = new(m.choose(desired, m.otherSlot(), m.record.Candidate).Revision)
	}
	fresh := restore.Attempt{Revision: r.Candidate.Name(p.spec.Name), With: p.followersOrigin(), Asked: asked, Checks: p.checksID()}
	if fresh.With != "" { // An approval of one edit must not hold for another that changes only a follower.
		fresh.Revision = names.Label(p.spec.Name, fmt.Sprintf("-%.8s", digest.Bytes([]byte(fresh.Revision+fresh.With))))
	}
	sameRevision := fresh.Revision == was.Revision
	switch {
	case was.failed() && p.isRetried(was):
		p.startAttempt(fresh)
	case was.Asked == asked && (sameRevision || (was.failed() && p.desired.HasOrigin(was.Origin) && was.With == fresh.With)):
		// New defaults do not give a failed revision another try.
		if !was.failed() {
			r.Attempt.Checks = fresh.Checks
		}
	case sameRevision && !was.failed() && was.Asked > 0:
		fresh.Number = was.Number
		r.Attempt.Attempt, r.Attempt.WaitingSince = fresh, metav1.Time{}
	default:
		p.startAttempt(fresh)
	}
	r.Attempt.Owner, r.Attempt.Origin = r.Candidate.Hashes.Owner, r.Candidate.Hashes.Origin()
	return nil
}

// isRetried reports whether the owner has asked for another try, or has corrected the checks. Removing them all asks for none.
func (p *planner) isRetried(failed Attempt) bool {
	_, asked := numberFor(p.spec.Canary.Retried, failed)
	return asked || (failed.Reason != v1beta1.ReasonCanaryFailed && failed.Checks != p.checksID() && p.spec.Canary.IsWanted())
}

// startAttempt skips the steps if the owner has promoted the revision's last attempt, which had failed or was rolled back.
func (p *planner) startAttempt(fresh restore.Attempt) {
	r, was := &p.record, p.was.Attempt
	r.Attempts = max(r.Attempts, was.Number) + 1
	r.Attempt = Attempt{Attempt: fresh}
	if r.Attempt.Number = r.Attempts; fresh.Revision == was.Revision && p.approved(was) == allSteps {
		r.Attempt.Step = allSteps
	}
}

// allSteps is the number that stands for serving.AllSteps.
const allSteps = math.MaxInt32

// approved returns the number of the last step that the owner has approved.
func (p *planner) approved(a Attempt) int {
	step, _ := numberFor(p.spec.Canary.Approved, a)
	return step
}

// numberFor reports whether a list of <attempt>[/<number>] has an attempt, and returns its greatest number.
func numberFor(list string, a Attempt) (greatest int, listed bool) {
	for entry := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(strings.ToLower(strings.TrimSpace(entry)), "/")
		number, _ := strconv.Atoi(text)
		if text == serving.AllSteps {
			number = allSteps
		}
		if name == a.name() {
			greatest, listed = max(greatest, number), true
		}
	}
	return greatest, listed
}

// isOtherSlotTaken reports whether a new canary must wait for what ran there before. Those pods'
// faults would count against it.
func (p *planner) isOtherSlotTaken() bool {
	if p.observed.Slots[p.otherSlot()].running() != nil {
		return !p.was.DrainUntil.IsZero()
	}
	return p.was.Candidate == nil && slices.ContainsFunc(p.podsIn(p.otherSlot()), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
}

// runCanary promotes the candidate, fails it, or keeps it running with its share.
func (p *planner) runCanary() error {
	a := &p.record.Attempt
	found, err := p.examine()
	if err != nil {
		return err
	}
	if p.judge(found); p.failCanary(found) {
		return nil
	}
	if p.finishStep(found) {
		if found, err = p.examine(); err != nil {
			return err
		}
	}
	target := p.target()
	if target == 100 && found.complete && p.isSampled() && p.desired != nil {
		p.canary.ready = found.readyPods
		p.promote()
		return nil
	}

	switch {
	case !found.ready:
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" gets no traffic until it is ready: "+found.cause)
	case !p.isSampled():
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" gets no traffic until it has passed its samples: "+p.samples().Message)
	case target == 100:
		p.canary.state = conditions.Progressing(v1beta1.ReasonPromoting, fmt.Sprintf("revision %s gets all traffic once it has %d ready pods: %s", a.Revision, found.wanted, found.cause))
		a.Share = max(a.Share, found.tradedShare)
	default:
		p.canary.state = conditions.True(v1beta1.ReasonSplitting, "")
		p.giveShare(found, target)
	}
	if found.ready {
		if p.canary.ready = found.readyPods; p.isSampled() {
			p.canary.share = a.Share
		}
	}
	p.watchCanary(found)
	for i, m := range p.members() {
		m.record.DrainUntil, m.canary.traded = metav1.Time{}, found.parts[i].traded
		m.addCanarySteps(applying(found.parts[i].objects, m.record.Candidate, true))
	}
	return nil
}

// addCanarySteps marks steps as the canary's. After a refusal they write nothing, and only protect its objects from pruning.
func (p *planner) addCanarySteps(all []Step) {
	for _, step := range all {
		step.ForCanary = true
		if p.observed.Refusal != nil {
			step.Action = Keep
		}
		p.canary.steps = append(p.canary.steps, step)
	}
}

func (p *planner) promote() {
	r := &p.record
	message := "revision " + r.Attempt.Revision + " gets all traffic"
	p.announce(corev1.EventTypeNormal, reasonPromoted, message)
	p.addVerdict(reasonPromoted, message)
	r.Slot, p.canary = p.otherSlot(), canaryPlan{}
	p.takeCandidate()
	p.Status.Promoted = true
}

// takeCandidate makes it the stable revision.
func (p *planner) takeCandidate() {
	r := &p.record
	r.Stable, r.Candidate, r.Attempt, r.DrainUntil = *r.Candidate, nil, Attempt{}, metav1.Time{}
}

// failCanary ends the attempt if a pod has crashed, a check has failed, or the canary is still not what it
// should be at its deadline. It reports whether it did.
func (p *planner) failCanary(found candidate) bool {
	a, deadline := &p.record.Attempt, p.spec.Canary.Deadline
	waits := !found.ready || !p.isSampled() || (p.mustGrow() && !found.complete && !found.grew)
	if !waits {
		a.WaitingSince = metav1.Time{}
	} else if a.WaitingSince.IsZero() {
		a.WaitingSince = p.after(0)
	}
	reason, what := p.failedCheck()
	switch due := a.WaitingSince.Add(deadline); {
	case found.crash != nil:
		reason, what = v1beta1.ReasonCanaryFailed, "failed: "+found.crash.Message
	case reason != "":
	case !waits:
		return false
	case p.now.Before(due):
		p.recheckAt(due)
		return false
	case found.ready && !p.isSampled():
		reason, what = v1beta1.ReasonCanaryDeadline, fmt.Sprintf("did not pass its samples within %s: %s", deadline, p.samples().Message)
	default:
		reason, what = v1beta1.ReasonCanaryDeadline, fmt.Sprintf("was not ready within %s: %s", deadline, found.cause)
	}
	message := failedMessage(a.Revision, what)
	p.Log, p.canary.ready = found.logSource(), found.readyPods
	p.addVerdict(reason, message)
	*a = Attempt{Attempt: a.Attempt, Message: message}
	a.Reason = reason
	p.canary = canaryPlan{state: failedState(*a)}
	p.announce(corev1.EventTypeWarning, reason, a.Message)
	return true
}

// failedState is stalled, since the spec is not served until its owner acts.
func failedState(a Attempt) conditions.State {
	return conditions.State{Status: metav1.ConditionFalse, Reason: a.Reason, Message: a.Message, Stalled: true}
}

func failedMessage(revision, what string) string {
	return conditions.Clip(fmt.Sprintf("revision %s %s; it gets no traffic until the spec or canaryTrafficPercent changes, or kubectl berth rollout retry", revision, strings.TrimSuffix(what, ".")))
}

// drain keeps the workload in the other slot until every proxy has heard that it has lost its requests.
func (p *planner) drain() {
	r := &p.record
	if len(p.spec.Slots) < 2 || p.observed.Slots[p.otherSlot()].running() == nil {
		r.DrainUntil = metav1.Time{}
		return
	}
	r.DrainUntil = cmp.Or(r.DrainUntil, p.after(drainTime))
	if p.isDraining() {
		p.recheckAt(r.DrainUntil.Time)
		p.Steps = append(p.Steps, steps(Keep, p.observed.Slots[p.otherSlot()].running(), &corev1.Service{})...)
	}
}

func (p *planner) isDraining() bool { return p.now.Before(p.record.DrainUntil.Time) }

func (p *planner) announce(kind, reason, note string) {
	p.Events = append(p.Events, Event{kind, reason, conditions.Note(p.spec.Title + ": " + note)})
}

// reportCanary adds the canary to the status of the stable workload.
func (p *planner) reportCanary() {
	c, a, s := &p.canary, p.record.Attempt, &p.Status
	if c.state.Status == "" {
		return
	}
	if was := p.was.Attempt; c.state.Reason == v1beta1.ReasonRolledBack && (!was.exists() || was.Asked != 0 || was.Origin != a.Origin) && p.stored != nil {
		p.announce(corev1.EventTypeNormal, "CanaryRolledBack", c.state.Message)
		p.addVerdict(v1beta1.ReasonRolledBack, c.state.Message)
	}
	s.Canary = &CanaryStatus{Revision: a.Revision, State: c.state, Ready: c.ready > 0}
	if c.runs() && len(p.split.branches) > 0 {
		own := p.split.branches[0]
		if s.Canary.Percent = p.realShare(own); c.state.Reason == v1beta1.ReasonSplitting {
			s.Canary.State.Message = "revision " + a.Revision + " " + p.describeShare(own) + p.describeStep()
		}
	}
	s.Canary.Rollout = p.rolloutStatus(s.Canary.Percent)
	s.Canary.State.Progressing = c.state.Progressing || (c.state.IsTrue() && p.isUnderWay())
	s.Copies += c.ready
	if s.State.IsSettled() && (c.state.Status == metav1.ConditionUnknown || s.Canary.State.Progressing) {
		s.State = conditions.Progressing(c.state.Reason, s.Canary.State.Message)
	}
}
