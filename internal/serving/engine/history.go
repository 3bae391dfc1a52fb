package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// Labels of the ControllerRevisions that hold records. None is a label of pods, so no StatefulSet adopts them.
const (
	// KindLabel has the kind of the resource, and nameLabel its name.
	KindLabel = "berth.serving.kserve.io/history-of"
	nameLabel = "berth.serving.kserve.io/history-for"
)

// A Record is all that one pass must tell the next about a workload. It outlives the workload, so
// a rolled-back revision stays rolled back through a stop, a deletion or a restore.
//
// It is the data of a ControllerRevision. That cannot be edited, so a change stores a new one and
// deletes the last. It has no owner reference, since the garbage collector would delete it after a
// restore has given its resource a new UID. Fields are only ever added.
type Record struct {
	Workload string    `json:"workload"`
	OwnerUID types.UID `json:"ownerUID"`
	// Namespace is the one that the templates were rendered for.
	Namespace string `json:"namespace"`

	// Stable is the revision that gets all requests which no canary gets, and Slot is where it runs.
	Stable revision.Revision `json:"stable"`
	Slot   int               `json:"slot,omitempty"`
	// Served is set at a stop or a restore if Stable has answered, since status forgets that.
	Served bool `json:"served,omitempty"`
	// Previous is what Stable replaced in an ordinary update. Its pods go on serving if Stable never starts.
	Previous *revision.Revision `json:"previous,omitempty"`
	// RestoredUntil is set while the runtime and the credentials of a restored resource may still be on their way.
	RestoredUntil metav1.Time `json:"restoredUntil,omitzero"`

	// Attempt is set while Stable is older than the spec. Candidate is set while the newer revision should run.
	Attempt   Attempt            `json:"attempt,omitzero"`
	Candidate *revision.Revision `json:"candidate,omitempty"`
	// DrainUntil is when the workload in the other slot, which has lost its requests, is deleted.
	DrainUntil metav1.Time `json:"drainUntil,omitzero"`

	// Attempts is the number of the last one.
	Attempts int `json:"attempts,omitempty"`
	// Verdicts say how the last attempts ended, oldest first.
	Verdicts []Verdict `json:"verdicts,omitempty"`
}

// An Attempt is one try of a revision at one percentage.
type Attempt struct {
	restore.Attempt
	// Message says why it failed.
	Message string `json:"message,omitempty"`
	// Share is the percentage that it has had, and keeps while it grows to take everything.
	Share int64 `json:"share,omitempty"`
	// WaitingSince starts its deadline.
	WaitingSince metav1.Time `json:"waitingSince,omitzero"`
	// Sampled is set once it has passed its samples.
	Sampled bool `json:"sampled,omitempty"`
	// Step is the index of its present step, and StepSince is when it got that step's share.
	Step      int         `json:"step,omitempty"`
	StepSince metav1.Time `json:"stepSince,omitzero"`
	// Watched is set once its requests have passed through Berth. A proxy that goes away then holds its steps.
	Watched bool `json:"watched,omitempty"`
}

func (a Attempt) exists() bool { return a.Revision != "" }
func (a Attempt) failed() bool { return a.Reason != "" }

// interrupt is for a time in which no pod runs, which must not count against a deadline or towards a step.
func (r *Record) interrupt() {
	r.Attempt.WaitingSince, r.Attempt.StepSince, r.DrainUntil = metav1.Time{}, metav1.Time{}, metav1.Time{}
}

// equals compares templates by their IDs. Those that were read back may differ from fresh ones in form.
func (r Record) equals(other Record) bool {
	return equality.Semantic.DeepEqual(r.withoutPods(), other.withoutPods())
}

// name is what the owner's annotations call it. An earlier try of the same revision has another.
func (a Attempt) name() string { return fmt.Sprint(a.Revision, ".", a.Number) }

func (r Record) withoutPods() Record {
	strip := func(rev *revision.Revision) *revision.Revision {
		if rev == nil {
			return nil
		}
		stripped := *rev
		stripped.Templates = nil
		for _, id := range rev.IDs() {
			stripped.Templates = append(stripped.Templates, revision.Template{ID: id})
		}
		return &stripped
	}
	r.Stable, r.Previous, r.Candidate = *strip(&r.Stable), strip(r.Previous), strip(r.Candidate)
	return r
}

// live returns the candidate, if there is one, and the stable revision.
func (r *Record) live() []*revision.Revision {
	if r.Candidate == nil {
		return []*revision.Revision{&r.Stable}
	}
	return []*revision.Revision{r.Candidate, &r.Stable}
}

func (r Record) isWhole() bool {
	return !slices.ContainsFunc([]*revision.Revision{&r.Stable, r.Previous, r.Candidate}, func(rev *revision.Revision) bool { return rev != nil && len(rev.Templates) == 0 })
}

// HistoryOf selects the records of a resource.
func HistoryOf(kind, name string) client.MatchingLabels {
	return client.MatchingLabels{KindLabel: kind, nameLabel: name}
}

// Stored is a record with the object that holds it.
type Stored struct {
	Object *appsv1.ControllerRevision
	Record Record
}

// Decode returns the records in objects, newest first. One that cannot be read names no workload.
func Decode(objects []appsv1.ControllerRevision) (history []Stored) {
	for i := range objects {
		s := Stored{Object: &objects[i]}
		if json.Unmarshal(s.Object.Data.Raw, &s.Record) != nil || !s.Record.isWhole() {
			s.Record = Record{}
		}
		history = append(history, s)
	}
	slices.SortFunc(history, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(b.Object.Revision, a.Object.Revision), cmp.Compare(b.Object.Name, a.Object.Name))
	})
	return history
}

// encode returns the object for a record. Its number follows the clock, so that an old record which
// a restore brings back never passes for the newest.
func encode(r Record, owner Owner, history []Stored, now time.Time) *appsv1.ControllerRevision {
	data, _ := json.Marshal(r) // API types always marshal.
	number := now.Unix()
	if len(history) > 0 {
		number = max(number, history[0].Object.Revision+1)
	}
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Namespace, Name: r.Workload + "-" + digest.Bytes(strconv.AppendInt(slices.Clip(data), number, 10)),
			Labels: HistoryOf(owner.Kind, owner.Name),
		},
		Data: runtime.RawExtension{Raw: data}, Revision: number,
	}
}

// store returns the steps that leave the planner's record as the workload's only one.
func (p *planner) store() (all []Step) {
	p.record.Workload, p.record.OwnerUID, p.record.Namespace = p.spec.Name, p.spec.Owner.UID, p.spec.Owner.Namespace
	var current *appsv1.ControllerRevision
	if p.stored != nil && p.record.equals(p.stored.Record) {
		current = p.stored.Object
	} else {
		all = steps(Create, encode(p.record, p.spec.Owner, p.observed.History, p.now))
	}
	for _, s := range p.observed.History {
		if s.Object != current {
			all = append(all, Step{Action: Delete, Object: s.Object})
		}
	}
	return all
}

// note returns what a restored resource must know so that it does not simply run its spec.
func (p *planner) note() restore.Rollout {
	r, canary := &p.record, p.spec.Canary
	noted := restore.Rollout{Stable: r.Stable.Name(p.spec.Name)}
	switch {
	case r.Attempt.exists() || p.spec.Frozen:
		noted.Attempt = r.Attempt.Attempt
	case p.Status.Revision.Waiting != nil && p.Status.Revision.Waiting.Policy.Pinned:
		noted.Pinned = r.Stable.Hashes.Owner
	case p.desired == nil && p.spec.Noted.Pinned != "" && p.isNoted(&r.Stable):
		return p.spec.Noted
	case !r.DrainUntil.IsZero() || (canary.Possible && (canary.IsWanted() || p.spec.Stopped)):
		// A backup could hold two workloads now. It could also hold the next edit, a canary, before any pass has seen that.
		noted.Origin = r.Stable.Hashes.Origin()
	default:
		return restore.Rollout{}
	}
	return noted
}
