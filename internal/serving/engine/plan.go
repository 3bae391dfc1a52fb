package engine

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// ErrUnresolved is Plan's error for a new workload whose spec cannot be resolved, so that there is nothing to run.
var ErrUnresolved = errors.New("there is no revision to run")

// A planner holds one call of Plan.
type planner struct {
	spec     *Spec
	observed *Observed
	now      time.Time

	// stored is the workload's own newest record, or nil.
	stored *Stored
	// was is the record as the pass found it, and record as it will be.
	was, record Record
	rendered    map[int]*revision.Desired
	// desired is the spec's revision in the stable slot. It is nil while the recorded revisions must stay as they are.
	desired *revision.Desired

	// followers are the workloads that are tried together with this one.
	followers []*planner

	canary    canaryPlan
	split     splitPlan
	activator activatorPlan
	Result
}

// Plan decides what to do about a workload. It is a pure function, and changes none of its arguments.
func Plan(spec *Spec, observed *Observed, now time.Time) (Result, error) {
	outcome := PlanTogether([]*Spec{spec}, []*Observed{observed}, now)[0]
	return outcome.Result, outcome.Err
}

func newPlanner(spec *Spec, observed *Observed, now time.Time) (p *planner, known bool, err error) {
	if spec.Fault != nil {
		return nil, false, spec.Fault
	}
	p = &planner{spec: spec, observed: observed, now: now, rendered: map[int]*revision.Desired{}}
	if known, err = p.recall(); err != nil {
		return nil, false, err
	}
	p.was = p.record
	if known && spec.Frozen {
		return p, true, nil
	}
	p.desired, err = p.render(p.record.Slot)
	if known && p.desired != nil {
		p.holdForInputs()
	}
	return p, known, err
}

// holdForInputs keeps the recorded revisions for as long as awaitsInputs.
func (p *planner) holdForInputs() {
	r := &p.record
	if !p.awaitsInputs(p.desired) {
		r.RestoredUntil = metav1.Time{}
		return
	}
	if p.now.Before(r.RestoredUntil.Time) {
		p.recheckAt(r.RestoredUntil.Time)
	}
	if !r.Attempt.exists() {
		p.Status.Revision.Waiting = p.desired
	}
	p.desired = nil
}

func (p *planner) render(slot int) (desired *revision.Desired, err error) {
	desired, done := p.rendered[slot]
	if !done && !p.spec.Stopped {
		desired, err = p.spec.Renderer.Desired(slot)
		p.rendered[slot] = desired
	}
	return desired, err
}

// stop only keeps the history. The controller prunes the children.
func (p *planner) stop(known bool) Result {
	if !known {
		return Result{}
	}
	p.record.Served = p.hasServed()
	p.record.interrupt()
	return Result{Steps: p.store(), Noted: p.note()}
}

func (p *planner) begin() error {
	if p.desired == nil {
		return ErrUnresolved
	}
	p.record.Stable = p.desired.Revision
	return nil
}

// advance decides which revision is the stable one, and what runs beside it.
func (p *planner) advance() (err error) {
	r, hasCanary := &p.record, p.was.Attempt.exists()
	// Status may forget that, as during an outage, and the next edit must still be a canary.
	r.Served = r.Served || (p.spec.Canary.Possible && len(p.spec.Canary.Rollout.Steps)+len(p.spec.Canary.Rollout.Samples) > 0 && p.hasServed())
	if p.desired != nil {
		newest := p.choose(p.desired, r.Slot, &r.Stable)
		hasCanary = (!newest.Is(&r.Stable) || p.followersDiffer()) && p.keepsStable()
		if hasCanary, err = p.checkShape(hasCanary); err != nil {
			return err
		} else if !hasCanary {
			p.replaceStable(newest)
		}
	}
	if hasCanary {
		p.holdStable()
		err = p.attempt()
	}
	if !p.canary.runs() {
		r.Candidate = nil
		p.drain()
	}
	return err
}

// holdStable is for a stable revision that a canary will be measured against. That should be the last one that worked.
func (p *planner) holdStable() {
	r := &p.record
	if p.desired != nil && r.Previous != nil && p.servesNow(r.Previous) && !p.servesNow(&r.Stable) {
		r.Stable = *r.Previous
	}
	r.Previous = nil
}

// replaceStable is an ordinary update, or no change at all.
func (p *planner) replaceStable(newest revision.Choice) {
	r := &p.record
	if len(p.spec.Slots) > 1 && !newest.Is(&r.Stable) && p.servesNow(&r.Stable) {
		r.Previous = new(r.Stable)
	}
	r.Stable, r.Attempt, p.Status.Revision.Waiting = newest.Revision, Attempt{}, newest.Waiting
}

// servesNow reports whether a revision has a ready pod in the stable slot.
func (p *planner) servesNow(r *revision.Revision) bool {
	return p.summarize(podsOf(r, p.podsIn(p.record.Slot))).Ready > 0
}

// choose decides between the spec's revision and the one that is recorded for a slot, which may be
// nil. A manager may have stopped after it applied the spec and before it stored the record. Then
// the workload is right, and newer defaults must not restart it.
func (p *planner) choose(desired *revision.Desired, slot int, recorded *revision.Revision) revision.Choice {
	stored := p.observed.Slots[slot]
	if stored.Workload != nil && !revision.IsCopy(stored.Workload) && (recorded == nil || (!recorded.RunsOn(stored.Workload) && !desired.HasOrigin(recorded.Hashes.Origin()))) {
		if live := revision.Of(stored.Workload, stored.Workers); desired.HasOrigin(live.Hashes.Origin()) {
			recorded = live
		}
	}
	return desired.Choose(recorded, p.isBroken(slot))
}

// run adds the steps for what advance has decided. A workload is applied before the record names
// its revision, so a template that the API server refuses never becomes the stable one. The record
// is stored before any request takes another way, so no crash can undo a promotion or a rollback.
func (p *planner) run() error {
	p.planActivator()
	stable, err := p.runStable()
	if err != nil {
		return err
	}
	scaling := p.autoscale(stable.Target)
	p.describeSleep(stable)
	p.planTraffic()
	p.reportCanary()
	p.watchLoad(stable)
	p.Status.UsesBothSlots = p.canary.runs() || p.isDraining()
	p.Steps, p.Noted = slices.Concat(p.Steps, p.canary.steps, p.store(), scaling), p.note()
	p.Live, p.Successions = p.record.live(), p.successions()
	return nil
}

// successions pairs each new revision with the last one of the same edit. Only the owner may change
// the weights, so a new default, runtime, credential or policy must not.
func (p *planner) successions() (all []Succession) {
	if len(p.was.Stable.Templates) == 0 {
		return nil
	}
	earlier := p.was.live()
	for _, next := range p.record.live() {
		isNew := !slices.ContainsFunc(earlier, next.Is) && (p.was.Previous == nil || !next.Is(p.was.Previous))
		if i := slices.IndexFunc(earlier, next.IsSameEdit); isNew && i >= 0 {
			all = append(all, Succession{From: earlier[i].IDs()[0], To: next.IDs()[0]})
		}
	}
	return all
}

func (p *planner) hasServed() bool {
	live := workload.From(p.observed.Slots[p.record.Slot].running())
	return p.record.Served || p.spec.Canary.HasServed || (live != nil && live.Serves())
}

func (p *planner) podsIn(slot int) []corev1.Pod {
	return Selected(p.observed.Pods, p.spec.Slots[slot].Pods)
}

func (p *planner) summarize(pods []corev1.Pod) podhealth.Summary {
	return podhealth.Summarize(pods, p.spec.Downloaders...)
}

// isBroken reports whether nothing in a slot serves and something is wrong, so that a restart loses nothing.
func (p *planner) isBroken(slot int) bool {
	stored := p.observed.Slots[slot].running()
	live, pods := workload.From(stored), p.podsIn(slot)
	found := p.summarize(pods)
	if _, isGroup := stored.(*lwsv1.LeaderWorkerSet); isGroup {
		// A LeaderWorkerSet does not report that its pods are refused. It only has none.
		return !live.Serves() && (found.Fault != nil || (live.Wanted > 0 && len(pods) == 0))
	}
	return stored != nil && ((found.Ready == 0 && found.Fault != nil) || (live != nil && live.IsRefused()))
}

// after returns a time in the form that a record keeps.
func (p *planner) after(wait time.Duration) metav1.Time {
	return metav1.NewTime(p.now.Add(wait)).Rfc3339Copy()
}

func (p *planner) recheckAt(at time.Time) {
	if p.RecheckAt.IsZero() || at.Before(p.RecheckAt) {
		p.RecheckAt = at
	}
}
