package activation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// patientReasons are faults that clear when a node is added or another pod ends, so requests wait.
var patientReasons = []string{podhealth.Unschedulable, podhealth.PodFailed, workload.ReasonQuotaExceeded, workload.ReasonDeadline}

// wakeDeadline is how long a workload counts as ready while it wakes, unless its requests wait longer.
// It is a Deployment's own deadline, which Kubernetes applies only to a rollout.
const wakeDeadline = 10 * time.Minute

// A Front is one pass over one Service: Link.Open, then Observe once the workload is applied, then Apply.
type Front struct {
	link  *Link
	scope loop.Scope
	wish  Wish

	was        ServiceConfig
	wasOffered bool
	replicas   Addresses
	entries    []discoveryv1.EndpointSlice
	// defaultWakeTimeout is the activator's, or zero if that does not tell.
	defaultWakeTimeout time.Duration
	// leadsToPod is true if the Service has a ready endpoint that is no entry.
	leadsToPod bool

	offered, diverted bool
	// leaving keeps the activator in the path until the Service leads to a pod by itself.
	leaving bool
	terms   ServiceConfig
	recheck time.Time
}

// isCurrent reports whether an entry leads to a pod of the activator.
func (f *Front) isCurrent(entry *discoveryv1.EndpointSlice) bool {
	_, known := f.replicas[EntryAddress(entry)]
	return known
}

// Diverts reports whether all requests to the Service pass the activator.
func (f *Front) Diverts() bool { return f.diverted }

// Scales reports whether the activator has a say in the replica count, and so must see all requests.
func (f *Front) Scales() bool { return f.diverted && f.wish.Scales() }

// OwnsCount reports whether the workload must have no other autoscaler. That lasts until the pass
// after the one that takes the count from the activator.
func (f *Front) OwnsCount() bool {
	return (f.diverted && f.wish.Metric != "") || f.was.Scale.Metric != ""
}

// Abandons reports whether the activator may have left the workload at zero, and will not wake it.
func (f *Front) Abandons() bool { return f.wasOffered && !f.Scales() }

// WakeTimeout returns the longest that a request may wait for the workload to wake, or zero.
func (f *Front) WakeTimeout() time.Duration {
	if !f.offered {
		return 0
	}
	return f.wish.WakeTimeout(f.defaultWakeTimeout)
}

// Recheck returns when Observe's answer changes although nothing else has, or zero.
func (f *Front) Recheck() time.Time { return f.recheck }

// A Workload is what a pass has found behind a Service.
type Workload struct {
	// Target is what the activator would scale.
	Target autoscalingv2.CrossVersionObjectReference
	// Wanted is the replica count.
	Wanted int32
	// Revision names the pod template, and Ready counts the pods of it that serve.
	Revision string
	Ready    int32
	State    conditions.State
	// PodLabels are the template's.
	PodLabels map[string]string
	// DownSince is zero, or when it began to wait for a pod.
	DownSince time.Time
}

// Observe returns the workload's state as its callers have it: one that sleeps or wakes is ready.
// Sleeping is the value of that condition, and has no Status if the condition does not apply.
func (f *Front) Observe(w Workload) (state, sleeping conditions.State) {
	f.leaving = f.wasOffered && !f.offered && !f.leadsToPod && w.Wanted > 0
	f.terms = ServiceConfig{WakeTimeout: duration(f.wish.wakeTimeout), PodLabels: w.PodLabels}
	// A start that says nothing more is not worth a write.
	if !w.State.IsTrue() && w.State != workload.PodState(podhealth.Summary{}) {
		f.terms.Fault = conditions.Clip(w.State.Message)
		f.terms.Permanent = w.State.Status == metav1.ConditionFalse && !slices.Contains(patientReasons, w.State.Reason)
	}
	// A new revision runs once before it may sleep, so that Ready is more than a hope. KEDA starts none for that.
	proven := w.Ready > 0 || f.was.Proven == w.Revision || w.Target.Kind == ScaledObject
	if proven && f.wish.Sleeps {
		f.terms.Proven = w.Revision
	}
	if f.Scales() {
		f.terms.Scale = f.wish.scale()
		if f.terms.Scale.Target = w.Target; !proven || f.wish.Splits {
			f.terms.Scale.Min = max(f.terms.Scale.Min, 1)
		}
	}
	if !f.wish.Sleeps {
		return w.State, sleeping
	}
	return f.describeSleep(w, proven)
}

func (f *Front) describeSleep(w Workload, proven bool) (state, sleeping conditions.State) {
	ready, faultless := conditions.True(workload.ReasonAvailable, ""), w.State.Status != metav1.ConditionFalse
	switch {
	case !f.diverted && w.Target.Kind == ScaledObject:
		return w.State, sleeping // KEDA scales it as if there were no activator
	case f.wish.Obstacle != "":
		return w.State, conditions.False(serving.ReasonUnsupported, "one pod stays, since "+f.wish.Obstacle)
	case !f.offered:
		return w.State, conditions.False(serving.ReasonNoActivator, "one pod stays, since "+Absent)
	case !f.diverted:
		return w.State, conditions.False(serving.ReasonNoActivator, "one pod stays until the activator serves this namespace and has a port to spare for it")
	case w.Wanted == 0 && !proven && faultless:
		return workload.PodState(podhealth.Summary{}), conditions.False(serving.ReasonWaking, "a new revision starts once before it may sleep")
	case w.Wanted == 0 && faultless:
		return ready, conditions.True(serving.ReasonIdle, "no pod runs; the next request starts one")
	case proven && w.State.Status == metav1.ConditionUnknown:
		if f.isOverdue(w) {
			ready = w.State
		}
		return ready, conditions.False(serving.ReasonWaking, "requests are held: "+w.State.Message)
	}
	return w.State, conditions.False(serving.ReasonAwake, "")
}

// isOverdue keeps a server that hangs from passing for one that wakes.
func (f *Front) isOverdue(w Workload) bool {
	if w.DownSince.IsZero() {
		return false
	}
	if due := w.DownSince.Add(max(f.WakeTimeout(), wakeDeadline)); time.Now().Before(due) {
		f.recheck = due
	}
	return f.recheck.IsZero()
}

// PodsService returns a Service that always leads straight to the pods that s selects.
func PodsService(s *corev1.Service, workloadName string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: PodsName(workloadName), Labels: labels.Merge(s.Labels, labels.Set{Label: RolePods})},
		Spec:       corev1.ServiceSpec{Selector: s.Spec.Selector, Ports: s.Spec.Ports},
	}
}

// PodsName is the name of that Service.
func PodsName(workloadName string) string { return names.Label(workloadName, "-pods") }

// Apply writes the Service, with the activator in its path or out of it. Pods is what PodsService
// made of it. A Service that has nothing to do with the activator is written as it is.
func (f *Front) Apply(ctx context.Context, desired, pods *corev1.Service, canary Canary) error {
	delete(desired.Annotations, ConfigAnnotation)
	if f.offered || f.leaving {
		if _, err := apply.Child(ctx, f.scope.Pass, pods.DeepCopy()); err != nil {
			return err
		}
		if f.terms.Installation, f.terms.Pods, f.terms.Canary = f.link.namespace, pods.Name, canary; !f.Scales() {
			f.terms.Scale = Scale{}
		}
		if f.terms.TargetPorts = nil; f.diverted {
			f.terms.TargetPorts = f.targetActivator(desired)
		}
		terms, err := json.Marshal(f.terms)
		if err != nil {
			return err
		}
		desired.Labels = labels.Merge(desired.Labels, labels.Set{Label: RoleFront})
		desired.Annotations = labels.Merge(desired.Annotations, labels.Set{ConfigAnnotation: string(terms)})
	}
	if f.diverted {
		// Without any selector, Kubernetes would leave the last pods in the Service for ever.
		desired.Spec.Selector = labels.Merge(desired.Spec.Selector, labels.Set{Label: "diverted"})
	}
	if _, err := apply.Child(ctx, f.scope.Pass, desired); err != nil {
		return err
	}
	return f.pruneEntries(ctx)
}

// pruneEntries deletes the entries that no replica of the activator will.
func (f *Front) pruneEntries(ctx context.Context) error {
	if f.diverted || f.leaving {
		return nil
	}
	for _, entry := range f.entries {
		if f.offered && f.isCurrent(&entry) {
			continue
		}
		if err := f.link.client.Delete(ctx, &entry, client.Preconditions{UID: &entry.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting EndpointSlice %s: %w", entry.Name, err)
		}
	}
	return nil
}
