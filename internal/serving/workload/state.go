// Package workload reads the state of a Deployment or its like, in the terms of a model's owner.
package workload

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// Reasons of a workload's condition, beside those of podhealth.
const (
	ReasonAvailable     = "NewReplicaSetAvailable"
	ReasonStarting      = "Starting"
	reasonDownloading   = "DownloadingModel"
	ReasonRollingOut    = "RollingOut"
	reasonPodRejected   = "PodRejected"
	ReasonQuotaExceeded = "QuotaExceeded"
	reasonDegraded      = "RolloutDegraded"
	reasonPaused        = "RolloutPaused"
	ReasonDeadline      = "ProgressDeadlineExceeded"
)

// FixedReplicasAnnotation is on a workload while Berth, rather than an autoscaler, owns its replica count.
const FixedReplicasAnnotation = "berth.serving.kserve.io/fixed-replicas"

// Replicated is a Deployment, a Rollout or a LeaderWorkerSet, in the terms that they share.
type Replicated struct {
	Object client.Object
	// Target is how an autoscaler names it.
	Target autoscalingv2.CrossVersionObjectReference
	Wanted int32

	status appsv1.DeploymentStatus
	// verdict is the controller's own, if it has one that the counts do not show.
	verdict conditions.State
	// changing is true if the status describes a spec that is about to be replaced.
	changing bool
}

// From describes a workload of any of the three kinds. It returns nil for nil.
func From(obj client.Object) *Replicated {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return fromDeployment(obj)
	case *thirdparty.Rollout:
		return fromRollout(obj)
	case *lwsv1.LeaderWorkerSet:
		return fromLeaderWorkerSet(obj)
	}
	return nil
}

func fromDeployment(d *appsv1.Deployment) *Replicated {
	return &Replicated{
		Object: d, Wanted: ptr.Deref(d.Spec.Replicas, 1), status: d.Status,
		Target: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: d.Name},
	}
}

func fromRollout(r *thirdparty.Rollout) *Replicated {
	s := r.Status
	observed, _ := strconv.ParseInt(s.ObservedGeneration, 10, 64)
	w := &Replicated{
		Object: r, Wanted: ptr.Deref(r.Spec.Replicas, 1),
		Target: autoscalingv2.CrossVersionObjectReference{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: r.Name},
		status: appsv1.DeploymentStatus{
			ObservedGeneration: observed, Conditions: s.Conditions,
			Replicas: s.Replicas, UpdatedReplicas: s.UpdatedReplicas, AvailableReplicas: s.AvailableReplicas,
		},
	}
	switch s.Phase {
	case "Degraded":
		w.verdict = conditions.False(reasonDegraded, "Argo Rollouts reports: "+s.Message)
	case "Paused":
		w.verdict = conditions.Progressing(reasonPaused, "Argo Rollouts has paused the rollout: "+s.Message)
	}
	return w
}

// fromLeaderWorkerSet counts groups.
func fromLeaderWorkerSet(l *lwsv1.LeaderWorkerSet) *Replicated {
	s := l.Status
	return &Replicated{
		Object: l, Wanted: ptr.Deref(l.Spec.Replicas, 1),
		Target: autoscalingv2.CrossVersionObjectReference{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Name: l.Name},
		status: appsv1.DeploymentStatus{
			ObservedGeneration: cmp.Or(s.ObservedGeneration, l.Generation), // older controllers report none
			Replicas:           s.Replicas, UpdatedReplicas: s.UpdatedReplicas, AvailableReplicas: s.ReadyReplicas,
		},
	}
}

// Changing returns the workload as it will be once a new template or count has been applied.
func (w *Replicated) Changing(wanted int32) *Replicated {
	next := *w
	next.Wanted, next.changing = wanted, true
	return &next
}

// ExpectOne is for pods that elect a leader, which alone is ready. With one available, all count as available.
func (w *Replicated) ExpectOne() {
	if w.Serves() {
		w.status.AvailableReplicas = max(w.status.AvailableReplicas, w.Wanted)
	}
}

// Serves reports whether any replica is available.
func (w *Replicated) Serves() bool { return w.status.AvailableReplicas > 0 }

// Available returns the number of replicas that are.
func (w *Replicated) Available() int32 { return w.status.AvailableReplicas }

// IsRefused reports whether nothing serves, and admission or a quota lets no pod be created.
func (w *Replicated) IsRefused() bool {
	return !w.Serves() && w.condition(appsv1.DeploymentReplicaFailure).Status == corev1.ConditionTrue
}

// DownSince returns when the workload ceased to have the pods that it needs, or zero if it has them.
func (w *Replicated) DownSince() time.Time {
	if c := w.condition(appsv1.DeploymentAvailable); c.Status == corev1.ConditionFalse {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

func (w *Replicated) isObserved() bool {
	return !w.changing && w.status.ObservedGeneration >= w.Object.GetGeneration()
}

// IsRolledOut reports whether all the wanted pods, and no others, are of the newest template and serve.
func (w *Replicated) IsRolledOut() bool {
	s := w.status
	return w.isObserved() && w.verdict.Status == "" && s.UpdatedReplicas == w.Wanted && s.Replicas == w.Wanted && s.AvailableReplicas >= w.Wanted
}

// HasOldPods reports whether the workload's controller counts pods of an earlier template. It may
// not have caught up with the pods themselves.
func (w *Replicated) HasOldPods() bool { return w.status.Replicas > w.status.UpdatedReplicas }

// AddOldPods counts the pods of the workload that w replaces as old pods of its own.
func (w *Replicated) AddOldPods(outgoing *Replicated) {
	w.status.Replicas += outgoing.status.Replicas
	w.status.AvailableReplicas += outgoing.status.AvailableReplicas
}

// State is True for as long as some pod serves and the rollout has time left. Pods are those of
// the newest template. Remedy says how to free the resources of older pods, and is empty if there are none.
func (w *Replicated) State(pods podhealth.Summary, remedy string) conditions.State {
	if w.IsRolledOut() {
		return conditions.True(ReasonAvailable, "")
	}
	state, serving := w.cause(pods), w.Serves()
	faulty := state.Status == metav1.ConditionFalse
	if serving && faulty {
		state.Message += "; other pods keep serving"
		// The usual case is a GPU that the old pod holds. For any other cause, Recreate would only end the service.
		crowded := state.Reason == ReasonQuotaExceeded || (state.Reason == podhealth.Unschedulable && strings.Contains(state.Message, "Insufficient"))
		if crowded && remedy != "" {
			state.Message += ", and to free their resources first, " + remedy
		}
	}

	overdue := w.isObserved() && w.condition(appsv1.DeploymentProgressing).Reason == ReasonDeadline
	switch {
	case overdue && faulty:
		state.Stalled = true
	case overdue:
		// A large model may simply need longer, so this is not final.
		return conditions.False(ReasonDeadline, "the rollout is past its deadline: "+state.Message)
	case serving && faulty:
		return conditions.Progressing(state.Reason, state.Message)
	case w.isObserved() && w.verdict.Status != "" && (serving || !w.verdict.IsTrue()):
		return w.verdict
	case serving:
		return conditions.Progressing(ReasonRollingOut, "pods are being added or replaced")
	}
	return state
}

// cause says what the newest pods are waiting for, or what is wrong with them.
func (w *Replicated) cause(pods podhealth.Summary) conditions.State {
	refusal := w.condition(appsv1.DeploymentReplicaFailure)
	if pods.Fault != nil || refusal.Status != corev1.ConditionTrue {
		return PodState(pods)
	}
	// What precedes the cause is the name of a pod that never existed.
	cause := refusal.Message
	if _, after, cut := strings.Cut(cause, " is forbidden: "); cut {
		cause = after
	}
	if strings.Contains(cause, "exceeded quota") {
		return conditions.False(ReasonQuotaExceeded, "the pod was refused: "+cause)
	}
	return conditions.False(reasonPodRejected, "the pod was refused: "+cause)
}

// PodState describes pods of which none is known to serve.
func PodState(pods podhealth.Summary) conditions.State {
	switch {
	case pods.Fault != nil:
		return conditions.False(pods.Fault.Reason, pods.Fault.Message)
	case pods.Downloading:
		return conditions.Pending(reasonDownloading, "the model is being downloaded")
	}
	return conditions.Pending(ReasonStarting, cmp.Or(pods.Waiting, "waiting for the pod to start"))
}

func (w *Replicated) condition(t appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, c := range w.status.Conditions {
		if c.Type == t {
			return c
		}
	}
	return appsv1.DeploymentCondition{}
}
