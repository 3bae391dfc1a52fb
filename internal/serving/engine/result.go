package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// A Result is what Plan has decided.
type Result struct {
	// Steps bring the workloads and their history in line, in this order. They come before those of Traffic.
	Steps   []Step
	Traffic Traffic
	Status  Status
	// Events are raised once Steps are done.
	Events []Event
	// Noted is what the resource's annotation should say of this workload.
	Noted restore.Rollout
	// Live are the revisions that have pods or may get some. It is nil for a stopped workload.
	Live []*revision.Revision
	// Successions are the new revisions that keep an earlier one's weights.
	Successions []Succession
	// Watch is what to ask about the workload until the next pass.
	Watch monitor.Watch
	// Log, if set, is the container whose last lines belong in a verdict. The plan is then made again with them.
	Log *LogSource
	// RecheckAt is when the plan changes although nothing else has, or zero.
	RecheckAt time.Time
}

// A Succession has the keys of two revisions' held versions.
type Succession struct{ From, To string }

// An Action is what a step does with its object.
type Action int

// The actions.
const (
	// Apply writes a child.
	Apply Action = iota
	// HandOver sets a stored workload's count, and leaves it to an autoscaler from then on.
	HandOver
	// Create stores a record of the history.
	Create
	// Delete removes a stored object.
	Delete
	// Keep exempts the object from pruning, or with no name all children of its kind.
	Keep
)

// A Step is one change to the cluster.
type Step struct {
	Action Action
	Object client.Object
	// Replicas is the count of a HandOver.
	Replicas int32
	// ForCanary is true if only the canary needs the step, so that a refusal does not concern the stable revision.
	ForCanary bool
}

func steps(action Action, objects ...client.Object) (all []Step) {
	for _, obj := range objects {
		if obj != nil {
			all = append(all, Step{Action: action, Object: obj})
		}
	}
	return all
}

// Traffic is how requests reach the pods.
type Traffic struct {
	Steps []Step
	// Service is the one that callers use, or nil.
	Service *corev1.Service
	// Direct leads straight to the stable pods. It exists only if the steps apply it.
	Direct *corev1.Service
	// Split, if set, has the routes that know weights go past Service, and Mixed the others.
	Split []Backend
	Mixed *corev1.Service
	// WakeTimeout is how long the activator may hold a request while the workload wakes.
	WakeTimeout time.Duration
}

// A Backend is one of the Services between which a route divides requests. The stable one is first.
type Backend struct {
	Service *corev1.Service
	Percent int64
}

// Status describes a workload as it is once the steps are done.
type Status struct {
	// Revision is the stable one, and Slot is where it runs.
	Revision revision.Choice
	Slot     int
	State    conditions.State
	// Pods describes those of Revision, and Copies counts the ready pods of any revision.
	Pods   podhealth.Summary
	Copies int32
	// Available is the number of replicas that the workload's controller counts as available.
	Available int32
	// RolledOut is true once all wanted pods of Revision serve.
	RolledOut bool
	// Replacing is true while pods of a workload of another kind still serve.
	Replacing bool
	// Promoted is true in the pass that makes a canary the stable revision.
	Promoted bool
	// Canary is set while the stable revision is older than the spec.
	Canary *CanaryStatus
	// UsesBothSlots is true while a canary runs, or a revision that has lost its requests still does.
	UsesBothSlots bool
	// Named has an entry for each of Canary.Named.
	Named []Share
	// Sleeping and Autoscaler have no Status unless there is something to say.
	Sleeping, Autoscaler conditions.State
	// Unscaled says why the autoscaler cannot be set up, or is nil. State then repeats it.
	Unscaled error
}

// CanaryStatus describes the revision that is newer than the stable one.
type CanaryStatus struct {
	Revision string
	State    conditions.State
	Ready    bool
	// Percent is its share of the resource's requests.
	Percent int64
	// Rollout has its steps, figures and checks.
	Rollout serving.RolloutStatus
}

// A Share is what a canary really gets of the resource's requests.
type Share struct {
	Percent int64
	// Note says which ways to the resource give it another share than it should have, or is empty.
	Note string
}

// An Event tells the owner of a step in a rollout.
type Event struct{ Type, Reason, Note string }
