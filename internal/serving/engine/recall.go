package engine

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// ReasonWaitingForRevision is the reason of the error for a workload whose stable revision is not to be found.
const ReasonWaitingForRevision = "WaitingForRevision"

// inputsTime is how long after a restore a different runtime or credential may still be one that is not back yet.
const inputsTime = 15 * time.Minute

// recall finds what the workload last ran, and sets the planner's record to it. It reports false for
// a new workload. It looks in the workload's own history, then in a restored one, and then in the
// workloads themselves, which is also how it takes over from KServe and from Berth 0.2.
func (p *planner) recall() (found bool, _ error) {
	history := slices.DeleteFunc(slices.Clone(p.observed.History), p.isOutdated)
	if i := slices.IndexFunc(history, func(s Stored) bool { return s.Record.OwnerUID == p.spec.Owner.UID }); i >= 0 {
		p.stored, p.record = &history[i], history[i].Record
		return true, nil
	}
	desired, err := p.render(0)
	if err != nil {
		return false, err
	}
	for _, s := range history {
		if r := s.Record; p.isNoted(&r.Stable) || p.fitsWithoutNote(r, desired) {
			p.record = p.restored(r)
			return true, nil
		}
	}
	found = p.readWorkloads(desired)
	if found && p.isNoted(&p.record.Stable) {
		return true, nil
	}
	if desired != nil && desired.HasOrigin(p.spec.Noted.Origin) {
		// The spec is the stable revision, so a workload that runs another must make way for it.
		if found = found && desired.HasOrigin(p.record.Stable.Hashes.Origin()); !found {
			p.record = Record{}
		}
	} else if p.mustWait(desired) {
		return false, failure.Stall(ReasonWaitingForRevision,
			"revision %s should serve, but this namespace has neither its own ControllerRevision nor its own workload for that; restore one of them, or remove the annotation %s to run the spec as it is",
			p.spec.Noted.Stable, serving.RestoreAnnotation)
	}
	return found, nil
}

// restored returns a record of an earlier resource as the present one's.
func (p *planner) restored(r Record) Record {
	r.interrupt()
	r.Served, r.RestoredUntil, r.Stable = true, p.after(inputsTime), p.asRunning(r.Slot, r.Stable)
	p.takeNotedFailure(&r)
	if r.Candidate != nil && len(p.spec.Slots) > 1 {
		r.Candidate = new(p.asRunning(1-r.Slot, *r.Candidate))
	}
	return r
}

// asRunning gives a revision the templates of the workload that runs it. Pods that have started since
// the backup may have other stamps than the record, which must not restart them.
func (p *planner) asRunning(slot int, r revision.Revision) revision.Revision {
	if stored := p.observed.Slots[slot]; stored.Workload != nil && !revision.IsCopy(stored.Workload) {
		if live := revision.Of(stored.Workload, stored.Workers); live.Is(&r) {
			r.Templates = live.Templates
		}
	}
	return r
}

// isOutdated reports whether a record says nothing of the present, since it is another namespace's,
// or another program has run the workload since.
func (p *planner) isOutdated(s Stored) bool {
	slots := p.observed.Slots
	if s.Record.Namespace != p.spec.Owner.Namespace || s.Record.Slot < 0 || s.Record.Slot >= len(slots) {
		return true
	}
	live := cmp.Or(slots[s.Record.Slot].running(), slots[len(slots)-1-s.Record.Slot].running())
	return live != nil && revision.IsForeign(live)
}

// fitsWithoutNote reports whether a restored record describes this workload, although the resource's
// annotation does not name it, as when the resource comes back from Git. This may also be a new
// resource with an old name, so the record must agree with the spec or with what runs.
func (p *planner) fitsWithoutNote(r Record, desired *revision.Desired) bool {
	live, asked := p.observed.Slots[r.Slot].running(), p.spec.Canary.asked()
	switch {
	case live != nil && !r.Stable.RunsOn(live):
		return false
	case r.Attempt.exists():
		return desired != nil && desired.HasOwner(r.Attempt.Owner) && (asked < 100 || asked == r.Attempt.Asked)
	case r.Candidate != nil:
		return false
	}
	return live != nil || (desired != nil && desired.HasOwner(r.Stable.Hashes.Owner))
}

func (p *planner) isNoted(r *revision.Revision) bool {
	return r.Name(p.spec.Name) == p.spec.Noted.Stable
}

// takeNotedFailure is for a record that may be older than the annotation, since a backup is not made in one instant.
func (p *planner) takeNotedFailure(r *Record) {
	if failed := p.spec.Noted.Attempt; failed.Reason != "" && r.Attempt.Attempt != failed {
		r.Attempt, r.Candidate = Attempt{Attempt: failed, Message: failedMessage(failed.Revision, "has failed before")}, nil
	}
}

// mustWait reports whether running the spec would give all requests to a revision that has not been promoted.
func (p *planner) mustWait(desired *revision.Desired) bool {
	noted, asked := p.spec.Noted, p.spec.Canary.asked()
	switch {
	case noted.Stable == "":
		return false
	case desired == nil:
		return true
	}
	sameAttempt := noted.Attempt.Asked == asked && desired.HasOwner(noted.Attempt.Owner)
	return p.spec.Canary.IsWanted() || sameAttempt || desired.HasOwner(noted.Pinned) || p.spec.Frozen
}

// formerAnnotation held a formerRecord on the workload's Service in Berth 0.2.
const formerAnnotation = "berth.serving.kserve.io/canary"

type formerRecord struct {
	Attempt
	Alternate  bool        `json:"alternate"`
	DrainUntil metav1.Time `json:"drainUntil"`
}

// readWorkloads builds the planner's record from the stored workloads, and reports whether there are any.
func (p *planner) readWorkloads(desired *revision.Desired) bool {
	var former *formerRecord
	_ = json.Unmarshal([]byte(p.observed.Service.Annotations[formerAnnotation]), &former) // Most Services have none.
	running := make([]*revision.Revision, len(p.observed.Slots))
	for i, slot := range p.observed.Slots {
		if live := slot.running(); live != nil && !revision.IsCopy(live) {
			running[i] = revision.Of(live, slot.Workers)
		}
	}
	slot, found := p.stableSlot(running, former, desired)
	if !found {
		return false
	}
	r, noted := Record{Stable: *running[slot], Slot: slot}, p.spec.Noted
	r.Served = noted.Stable != ""
	if metav1.GetControllerOfNoCopy(p.observed.Slots[slot].running()) == nil {
		r.Served, r.RestoredUntil = true, p.after(inputsTime)
	}
	if former != nil {
		r.Attempt, r.DrainUntil = former.Attempt, former.DrainUntil
	}
	p.takeNotedFailure(&r)
	if len(running) > 1 && r.DrainUntil.IsZero() && !r.Attempt.failed() {
		r.Candidate = running[1-slot]
	}
	if c := r.Candidate; c != nil && !r.Attempt.exists() && noted.Stable != "" {
		r.Attempt.Attempt = restore.Attempt{Revision: c.Name(p.spec.Name), Owner: c.Hashes.Owner, Origin: c.Hashes.Origin(), Asked: p.spec.Canary.asked()}
	}
	p.record = r
	return true
}

// stableSlot picks, of the slots that run a revision, the one with the best evidence of being stable.
func (p *planner) stableSlot(running []*revision.Revision, former *formerRecord, desired *revision.Desired) (slot int, found bool) {
	for _, isStable := range []func(slot int) bool{
		func(slot int) bool { return p.isNoted(running[slot]) },
		func(slot int) bool { return former != nil && former.Alternate == (slot == 1) },
		func(slot int) bool {
			return p.spec.Slots[slot].Pods.Matches(labels.Set(p.observed.Service.Spec.Selector))
		},
		func(slot int) bool { return desired != nil && !desired.HasOrigin(running[slot].Hashes.Origin()) },
		func(int) bool { return true },
	} {
		for slot := range running {
			if running[slot] != nil && isStable(slot) {
				return slot, true
			}
		}
	}
	return 0, false
}

// awaitsInputs reports whether the spec's revision differs from the recorded one only because its
// runtime or its credentials are missing for now. It must not count as a new revision then, or a
// failed canary would be tried again.
func (p *planner) awaitsInputs(desired *revision.Desired) bool {
	r := &p.record
	newest := cmp.Or(r.Candidate, &r.Stable).Hashes
	owner, origin := newest.Owner, newest.Origin()
	if r.Attempt.exists() && r.Candidate == nil {
		owner, origin = r.Attempt.Owner, r.Attempt.Origin
	}
	awaits := (p.now.Before(r.RestoredUntil.Time) || desired.Policy.Incomplete) && desired.HasOwner(owner) && !desired.HasOrigin(origin)
	if r.Attempt.exists() {
		return awaits && p.spec.Canary.asked() <= r.Attempt.Asked
	}
	return awaits && !p.isBroken(r.Slot)
}
