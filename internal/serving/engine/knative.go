package engine

import (
	"cmp"
	"time"
)

// KnativeRollout is what Knative reports of a Service whose rollouts it runs itself.
type KnativeRollout struct {
	// HasStable is true if one of its revisions has had all the requests, and LatestIsStable if that is its newest.
	HasStable, LatestIsStable bool
}

// PlanKnative is Plan for a Knative Service, which needs only the template to run. Its steps store
// the history, and come after the Service has been applied.
//
// Knative's revisions go with their Service. So the record keeps the newest template as its candidate,
// and the last one that had all requests as its stable revision. A Service that is made anew during
// a canary or a rollback gets the stable template first.
func PlanKnative(spec *Spec, observed *Observed, rollout KnativeRollout, now time.Time) (Result, error) {
	p, known, err := newPlanner(spec, observed, now)
	switch {
	case err != nil:
		return Result{}, err
	case spec.Stopped:
		return p.stop(known), nil
	case !known:
		if err := p.begin(); err != nil {
			return Result{}, err
		}
	case p.desired != nil:
		p.advanceKnative(rollout)
	}
	r, asked := &p.record, spec.Canary.asked()
	if p.desired != nil || asked < r.Attempt.Asked {
		r.Attempt.Asked = asked
	}
	p.Status.Revision.Revision = *cmp.Or(r.Candidate, &r.Stable)
	if r.Attempt.Asked < 100 && !rollout.HasStable {
		p.Status.Revision.Revision = r.Stable
	}
	p.Steps, p.Noted = p.store(), p.note()
	p.Live, p.Successions = r.live(), p.successions()
	if live := observed.Slots[0].Workload; r.Attempt.Asked == 100 && rollout.LatestIsStable && live != nil && p.Live[0].RunsOn(live) {
		p.Live = p.Live[:1] // Knative sends the earlier revision no more requests.
	}
	return p.Result, nil
}

func (p *planner) advanceKnative(rollout KnativeRollout) {
	r, live := &p.record, p.observed.Slots[0].Workload
	latest := *cmp.Or(r.Candidate, &r.Stable)
	newest := p.desired.Choose(&latest, p.isBroken(0))
	p.Status.Revision.Waiting = newest.Waiting
	if r.Candidate == nil && (newest.Is(&latest) || !p.spec.Canary.Possible || (!rollout.HasStable && !p.hasServed())) {
		r.Stable = newest.Revision
		return
	}
	hadAll := r.Attempt.Asked == 100
	if live != nil && latest.RunsOn(live) {
		hadAll = rollout.LatestIsStable
	}
	if hadAll && !newest.Is(&latest) {
		r.Stable = latest
	}
	r.Candidate = &newest.Revision
}
