package harness

import (
	"fmt"

	"github.com/berth-serving/berth/apis/serving/v1beta1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// This file plays the parts of Kubernetes that envtest lacks, and reads status as users' tools do.

// RollOut reports a Deployment's present generation as complete.
func (h *Harness) RollOut(d *appsv1.Deployment) *appsv1.Deployment {
	h.T.Helper()
	h.Report(d, fmt.Sprintf("{observedGeneration: %d, replicas: %[2]d, updatedReplicas: %[2]d, readyReplicas: %[2]d, availableReplicas: %[2]d, conditions: []}",
		d.Generation, *d.Spec.Replicas))
	return d
}

// Surge reports one old pod that serves and one new pod that does not yet.
func (h *Harness) Surge(d *appsv1.Deployment) {
	h.T.Helper()
	h.Report(d, fmt.Sprintf("{observedGeneration: %d, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}", d.Generation))
}

// RunPod creates a pod from a template, through admission, with the given status.
func (h *Harness) RunPod(template corev1.PodTemplateSpec, status string) *corev1.Pod {
	h.T.Helper()
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Namespace, pod.GenerateName = h.Namespace, "pod-"
	require.NoError(h.T, h.Admin.Create(h.Ctx, pod))
	h.Report(pod, status)
	return pod
}

// ReadyPod is the status of a pod that serves.
const ReadyPod = `{conditions: [{type: Ready, status: "True"}]}`

// CheckInvariants checks what must hold of any status.
func (h *Harness) CheckInvariants(s *serving.Status) {
	h.T.Helper()
	if ready := s.Condition(serving.Ready); ready.Status != metav1.ConditionTrue {
		assert.NotEmpty(h.T, ready.Reason, "a service that is not ready says why")
		assert.NotEmpty(h.T, ready.Message, "a service that is not ready says why")
	}
	assert.False(h.T, s.IsTrue(serving.Stalled) && s.IsTrue(serving.Reconciling), "a stalled service does not go on")
	if s.IsTrue(serving.Stalled) && s.IsTrue(serving.Ready) {
		assert.NotNil(h.T, s.Condition(v1beta1.CanaryReady), "only a canary stalls a service that is ready")
	}
}

// Verdict is what Flux, or anything else built on kstatus, makes of a service.
func (h *Harness) Verdict(svc client.Object) kstatus.Status {
	h.T.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(svc)
	require.NoError(h.T, err)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: fields})
	require.NoError(h.T, err)
	return result.Status
}

// AwaitEvents waits until the Events with the given reason have exactly these notes' beginnings.
func (h *Harness) AwaitEvents(reason string, prefixes ...string) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var events eventsv1.EventList
		require.NoError(c, h.Admin.List(h.Ctx, &events, client.InNamespace(h.Namespace), client.MatchingFields{"reason": reason}))
		require.Len(c, events.Items, len(prefixes))
		for i, event := range events.Items {
			assert.Regexp(c, "^"+prefixes[i], event.Note)
			assert.Nil(c, event.Series, "the Event is raised once")
		}
	})
}

// HasCondition checks a condition of obj at its present generation. Stored is obj's status.
func HasCondition(c *assert.CollectT, obj client.Object, stored *serving.Status, t serving.ConditionType, status metav1.ConditionStatus, reason string, inMessage ...string) {
	require.Equal(c, obj.GetGeneration(), stored.ObservedGeneration)
	got := stored.Condition(t)
	require.NotNil(c, got, "%+v", stored.Conditions)
	assert.Equal(c, string(status)+" "+reason, string(got.Status)+" "+got.Reason, got.Message)
	for _, part := range inMessage {
		assert.Contains(c, got.Message, part)
	}
}

// EnforceRestricted has the API server admit only pods of the restricted Pod Security level in the test's namespace.
func (h *Harness) EnforceRestricted() {
	h.T.Helper()
	h.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: h.Namespace}}, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		plain := h.Parse("{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: c, image: i}]}}")
		assert.ErrorContains(c, h.Admin.Create(h.Ctx, plain, client.DryRunAll), "violates PodSecurity")
	})
}
