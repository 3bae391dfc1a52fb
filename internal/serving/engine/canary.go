package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/podhealth"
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
	return was.exists() || (asked < 100 && p.hasServed())
}

// attempt runs the newer revision, unless it has failed or is rolled back.
func (p *planner) attempt() error {
	if err := p.chooseCandidate(); err != nil {
		return err
	}
	a := p.record.Attempt
	switch {
	case a.failed():
		p.canary.state = conditions.False(a.Reason, a.Message)
	case a.Asked == 0:
		p.canary.state = conditions.False(v1beta1.ReasonRolledBack, "revision "+a.Revision+" does not run, since canaryTrafficPercent is 0")
	case p.record.Candidate == nil:
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" waits until the spec can be resolved")
	case p.isOtherSlotTaken():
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
	desired, err := p.render(p.otherSlot())
	if err != nil {
		return err
	}
	r.Candidate = new(p.choose(desired, p.otherSlot(), r.Candidate).Revision)
	name, hashes := r.Candidate.Name(p.spec.Name), r.Candidate.Hashes
	switch sameRevision := name == was.Revision; {
	case was.Asked == asked && (sameRevision || (was.failed() && desired.HasOrigin(was.Origin))):
		// New defaults do not give a failed revision another try.
	case sameRevision:
		r.Attempt = Attempt{Attempt: restore.Attempt{Revision: name, Asked: asked}, Share: was.Share}
	default:
		r.Attempt = Attempt{Attempt: restore.Attempt{Revision: name, Asked: asked}}
	}
	r.Attempt.Owner, r.Attempt.Origin = hashes.Owner, hashes.Origin()
	return nil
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
	r, a, slot := &p.record, &p.record.Attempt, p.otherSlot()
	live, replicas := p.observed.Slots[slot].Workload, canaryReplicas(p.count(r.Slot).wanted, p.spec.Scaling.Max, a.Asked)
	objects, err := p.spec.Renderer.Workload(slot, r.Candidate, &replicas, live)
	if err != nil {
		return err
	}
	w, pods := expected(live, objects.Workload, r.Candidate, replicas), p.summarize(podsOf(r.Candidate, p.podsIn(slot)))
	ready, promoting := pods.Ready > 0 && w.Serves(), a.Asked == 100
	cause := w.State(pods, "").Message
	if refusal := p.observed.Refusal; refusal != nil {
		ready, cause = false, refusal.Error()
		p.recheckAt(p.now.Add(refusalInterval))
	}
	if ready && promoting && w.IsRolledOut() && p.desired != nil {
		p.promote()
		return nil
	}
	if p.failCanary(pods, ready && (!promoting || w.IsRolledOut()), cause) {
		return nil
	}

	switch {
	case !ready:
		p.canary.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+a.Revision+" gets no traffic until it is ready: "+cause)
	case promoting:
		p.canary.state = conditions.Progressing(v1beta1.ReasonPromoting, fmt.Sprintf("revision %s gets all traffic once it has %d ready pods: %s", a.Revision, w.Wanted, cause))
	default:
		p.canary.state, a.Share = conditions.True(v1beta1.ReasonSplitting, ""), a.Asked
	}
	if ready {
		p.canary.ready, p.canary.share = pods.Ready, a.Share
	}
	r.DrainUntil = metav1.Time{}
	p.addCanarySteps(applying(objects, r.Candidate, true))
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
	p.announce(corev1.EventTypeNormal, "CanaryPromoted", "revision "+r.Attempt.Revision+" gets all traffic")
	r.Stable, r.Slot, r.Attempt, r.DrainUntil = *r.Candidate, p.otherSlot(), Attempt{}, metav1.Time{}
	p.Status.Promoted = true
}

// failCanary ends the attempt if a pod has crashed, or if the canary is still not complete at its deadline. It reports whether it did.
func (p *planner) failCanary(pods podhealth.Summary, complete bool, cause string) bool {
	a, deadline := &p.record.Attempt, p.spec.Canary.Deadline
	if complete {
		a.WaitingSince = metav1.Time{}
	} else if a.WaitingSince.IsZero() {
		a.WaitingSince = p.after(0)
	}
	reason, what, due := "", "", a.WaitingSince.Add(deadline)
	switch {
	case pods.Fault != nil && pods.Fault.Exit != nil:
		reason, what = v1beta1.ReasonCanaryFailed, "failed: "+pods.Fault.Message
	case complete:
		return false
	case p.now.Before(due):
		p.recheckAt(due)
		return false
	default:
		reason, what = v1beta1.ReasonCanaryDeadline, fmt.Sprintf("was not ready within %s: %s", deadline, cause)
	}
	*a = Attempt{Attempt: a.Attempt, Message: failedMessage(a.Revision, what)}
	a.Reason, p.canary.state = reason, conditions.False(reason, a.Message)
	p.announce(corev1.EventTypeWarning, reason, a.Message)
	return true
}

func failedMessage(revision, what string) string {
	return conditions.Clip(fmt.Sprintf("revision %s %s; it gets no traffic until the spec or canaryTrafficPercent changes", revision, strings.TrimSuffix(what, ".")))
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
	}
	s.Canary = &CanaryStatus{Revision: a.Revision, State: c.state, Ready: c.ready > 0}
	if c.runs() && len(p.split.branches) > 0 {
		own := p.split.branches[0]
		if s.Canary.Percent = p.realShare(own); c.state.Reason == v1beta1.ReasonSplitting {
			s.Canary.State.Message = "revision " + a.Revision + " " + p.describeShare(own)
		}
	}
	s.Copies += c.ready
	if s.State.IsSettled() && (c.state.Status == metav1.ConditionUnknown || c.state.Progressing) {
		s.State = conditions.Progressing(c.state.Reason, c.state.Message)
	}
}
