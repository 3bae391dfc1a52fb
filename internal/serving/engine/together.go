package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// ReasonNoCanary is the reason of the error for an edit that should be a canary, and cannot run beside the stable revision.
const ReasonNoCanary = "CanaryImpossible"

// An Outcome is one workload's result, or else its error.
type Outcome struct {
	Result
	Err error
}

// PlanTogether is Plan for workloads whose revisions are tried, promoted and rolled back as one, such as
// decode and prefill. The first is the leader, and decides. The others follow it from slot to slot, so the
// pods in one slot are always of one revision. Each has a record of its own, and the leader's is stored first.
func PlanTogether(specs []*Spec, observed []*Observed, now time.Time) []Outcome {
	outcomes, planners, known := make([]Outcome, len(specs)), make([]*planner, len(specs)), make([]bool, len(specs))
	for i, spec := range specs {
		if planners[i], known[i], outcomes[i].Err = newPlanner(spec, observed[i], now); spec.Stopped && outcomes[i].Err == nil {
			outcomes[i].Result, planners[i] = planners[i].stop(known[i]), nil
		}
	}
	leader := planners[0]
	if leader != nil {
		leader.gather(planners[1:], known[1:], outcomes[1:])
	}
	for i, p := range planners {
		switch {
		case p == nil || outcomes[i].Err != nil:
			continue
		case i > 0 && outcomes[0].Err == nil:
			outcomes[i].Err = p.follow(leader)
		case i > 0 && (p.record.Attempt.exists() || p.spec.Canary.IsWanted()):
			outcomes[i].Err = outcomes[0].Err
		case known[i]:
			outcomes[i].Err = p.advance()
		default:
			outcomes[i].Err = p.begin()
		}
	}
	for i, p := range planners {
		if p != nil && outcomes[i].Err == nil {
			outcomes[i].Err = p.run()
			outcomes[i].Result = p.Result
		}
	}
	return outcomes
}

// gather brings the followers into the leader's slot. While one has no revision to offer, no canary starts or is promoted.
func (p *planner) gather(followers []*planner, known []bool, outcomes []Outcome) {
	whole := true
	for i, f := range followers {
		if outcomes[i].Err == nil {
			outcomes[i].Err = f.moveTo(p.record.Slot, known[i])
		}
		if whole = whole && outcomes[i].Err == nil && f.desired != nil; outcomes[i].Err == nil {
			p.followers = append(p.followers, f)
		}
	}
	if !whole && len(p.record.Stable.Templates) > 0 && p.keepsStable() {
		p.desired = nil
	}
}

// moveTo puts a follower's stable revision in the leader's slot. If that has changed, the leader has promoted their canary.
func (p *planner) moveTo(slot int, known bool) (err error) {
	r := &p.record
	if known && r.Slot == slot {
		return nil
	}
	if r.Slot = slot; p.desired != nil {
		if p.desired, err = p.render(slot); err != nil {
			return err
		}
	}
	if r.Candidate == nil {
		return p.begin()
	}
	p.takeCandidate()
	return nil
}

// follow does to a follower what its leader has decided.
func (p *planner) follow(leader *planner) error {
	if err := p.moveTo(leader.record.Slot, true); err != nil {
		return err
	}
	r, decided := &p.record, leader.record.Attempt
	if decided.exists() {
		p.holdStable()
		own := r.Attempt
		if r.Attempt = (Attempt{Attempt: decided.Attempt}); p.desired != nil {
			own.Owner, own.Origin = p.desired.Hashes.Owner, p.desired.Hashes.Origin()
		}
		r.Attempt.Owner, r.Attempt.Origin = own.Owner, own.Origin
	} else if r.Attempt = (Attempt{}); p.desired != nil {
		p.replaceStable(p.choose(p.desired, r.Slot, &r.Stable))
	}
	if !p.canary.runs() {
		r.Candidate = nil
		p.drain()
	}
	return nil
}

// members returns the workload and its followers.
func (p *planner) members() []*planner { return append([]*planner{p}, p.followers...) }

func (p *planner) followersDiffer() bool {
	return slices.ContainsFunc(p.followers, func(f *planner) bool {
		return !f.spec.Canary.Passive && f.desired != nil && !new(f.choose(f.desired, f.record.Slot, &f.record.Stable)).Is(&f.record.Stable)
	})
}

// followersOrigin stands for the inputs of the followers' revisions. It is empty if there are none.
func (p *planner) followersOrigin() (origin string) {
	for _, f := range p.followers {
		if !f.spec.Canary.Passive {
			origin = digest.Bytes([]byte(origin + f.desired.Hashes.Origin()))
		}
	}
	return origin
}

// checkShape reports whether an edit that would be a canary is one. If it cannot run beside the stable
// revision, it waits until the owner asks for an ordinary update.
func (p *planner) checkShape(isCanary bool) (bool, error) {
	now := p.desired.Facts[ShapeFact]
	was := cmp.Or(p.record.Stable.Facts[ShapeFact], now)
	if was == now || !p.keepsStable() {
		return isCanary, nil
	}
	if !p.spec.Canary.IsWanted() {
		return false, nil
	}
	return false, failure.Stall(ReasonNoCanary, "a revision with %s cannot be a canary of one with %s; undo the edit, or remove canaryTrafficPercent and rollout to make it in place", now, was)
}
