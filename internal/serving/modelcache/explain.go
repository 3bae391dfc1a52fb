package modelcache

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// Explain takes the state of a service's workload, its pods, and the Mount of its template, which may be
// nil. If a pod cannot start for want of a whole copy, it returns what the cache waits for.
func Explain(ctx context.Context, s *loop.Scope, m *Mount, pods []corev1.Pod, state conditions.State) conditions.State {
	if m == nil || state.IsSettled() || (state.Status == metav1.ConditionFalse && state.Reason != podhealth.Unschedulable) {
		return state
	}
	caches, err := visible(ctx, s)
	i := slices.IndexFunc(caches, func(c Cache) bool { return c.Key() == m.Key(s.Owner.Namespace) })
	if err != nil || (i < 0 && state.IsTrue()) {
		return state // The workload's own state will do.
	} else if i < 0 {
		return conditions.False(ReasonWaiting, fmt.Sprintf("new pods wait for the cache %s, which is gone; restore it, or give the annotation %s a new value to do without it",
			m.Cache, v1beta1.ReleaseAnnotation))
	}
	c := caches[i]
	unschedulable := state.Reason == podhealth.Unschedulable
	cause := c.holdsUp(m, pods, unschedulable)
	if cause.IsTrue() {
		return state
	}
	if unschedulable { // The pod may also lack something that the copy will not bring.
		cause.Message += "; " + state.Message
	}
	cause.Reason, cause.Message = ReasonWaiting, fmt.Sprintf("new pods wait for %s: %s", c, cause.Message)
	if state.IsTrue() { // the old pods serve
		return conditions.Progressing(cause.Reason, cause.Message)
	}
	return cause
}

// holdsUp says why pods cannot mount the cache. It returns a True state if nothing is known to stop them.
func (c Cache) holdsUp(m *Mount, pods []corev1.Pod, unschedulable bool) conditions.State {
	ready := conditions.FromCondition(c.Status.Condition(serving.Ready), conditions.Pending("", "it has no status yet"))
	version, known := c.History().Find(m.Version)
	share := c.Share(m.Group)
	noCopy := version.State == v1alpha1.VersionCurrent && (share == nil || share.Available == 0)
	// A cache without space gets some as soon as a pod has a node, so until then nothing is wrong.
	onDemand := ready.Reason == ReasonEvicted || ready.Reason == ReasonOverLimit
	switch wait, waiting := c.waitOf(pods); {
	case !known:
		return conditions.False("", "it no longer has the version that they name; to move to its current one, give the annotation "+v1beta1.ReleaseAnnotation+" a new value")
	case waiting && (!noCopy || onDemand || !ready.IsWorseThan(wait)):
		return wait
	case onDemand && !unschedulable:
	case noCopy || !c.Status.IsTrue(v1alpha1.VolumesReady):
		return ready
	}
	return conditions.True("", "")
}

// waitOf returns the cache's account of a node on which one of the pods waits.
func (c Cache) waitOf(pods []corev1.Pod) (_ conditions.State, found bool) {
	for _, wait := range c.Status.Waits {
		id := c.Copy(wait.Version).ID()
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.NodeName == wait.Node && pod.Labels[Label] == id && pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil
		}) {
			continue
		}
		state := conditions.Pending("", fmt.Sprintf("on %s, %s", wait.Node, wait.Message))
		if wait.Failing {
			state.Status = metav1.ConditionFalse
		}
		return state, true
	}
	return conditions.State{}, false
}
