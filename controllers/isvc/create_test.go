package isvc_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const (
	createdHash = "berth.serving.kserve.io/created-hash"
	// exposingPolicy changes every field of a Service that the API server would default.
	exposingPolicy = `[{"op": "add", "path": "/spec/type", "value": "LoadBalancer"},
		{"op": "add", "path": "/spec/sessionAffinity", "value": "ClientIP"}, {"op": "add", "path": "/spec/internalTrafficPolicy", "value": "Local"}]`
)

// childRequests returns the methods of the requests for each kind of child, in order.
func childRequests(requests []string) map[string]string {
	methods := map[string]string{}
	for _, request := range requests {
		method, uri, _ := strings.Cut(request, " ")
		uri, _, _ = strings.Cut(uri, "?")
		for _, kind := range []string{"deployments", "horizontalpodautoscalers", "services", "ingresses"} {
			if path.Base(uri) == kind || path.Base(path.Dir(uri)) == kind {
				methods[kind] = strings.TrimSpace(methods[kind] + " " + method)
			}
		}
	}
	return methods
}

// serveAnother gives Settle a service to wait for, before the test's own exists.
func (h *fixture) serveAnother() {
	h.Apply(base, "metadata: {name: another}")
	harness.Await[networkingv1.Ingress](h, "another")
}

func (h *fixture) createdChildren() []client.Object {
	return []client.Object{harness.Await[corev1.Service](h, "m-predictor"), harness.Await[hpa](h, "m-predictor"), harness.Await[networkingv1.Ingress](h, "m")}
}

func TestACreatedChildCostsMoreOnlyAtItsFirstChange(t *testing.T) {
	h := start(t)
	h.serveAnother()
	edit := func(value string) map[string]string {
		return childRequests(h.During(func() {
			h.Apply(base, annotate("team", value))
			harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) { assert.Equal(c, value, i.Annotations["team"]) })
		}))
	}
	each := func(methods string) map[string]string {
		return map[string]string{"deployments": "PATCH", "horizontalpodautoscalers": methods, "services": methods, "ingresses": methods}
	}
	assert.Equal(t, each("POST"), edit("a"))
	assert.Equal(t, each("GET PATCH PATCH"), edit("b"))
	assert.Equal(t, each("PATCH"), edit("c"))
}

func TestACreatedChildLosesOnlyWhatBerthNoLongerWants(t *testing.T) {
	h := start(t)
	h.Apply(base, annotate("note", "a"))
	before := h.createdChildren()
	for _, child := range before {
		require.Contains(t, child.GetAnnotations(), "note")
		require.Contains(t, child.GetAnnotations(), createdHash)
		// Most controllers have the same field manager as KServe.
		patch := client.RawPatch(types.MergePatchType, h.JSON("metadata: {annotations: {theirs: a}}"))
		require.NoError(t, h.Admin.Patch(h.Ctx, child, patch, client.FieldOwner("manager")))
	}

	h.Restart() // so that nothing but the objects themselves can tell how they were made
	h.Apply(base)
	harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) { assert.NotContains(c, i.Annotations, "note") })
	for i, child := range h.createdChildren() {
		assert.Equal(t, before[i].GetUID(), child.GetUID())
		assert.NotContains(t, child.GetAnnotations(), "note", "%T", child)
		assert.NotContains(t, child.GetAnnotations(), createdHash, "%T", child)
		assert.Contains(t, child.GetAnnotations(), "theirs", "%T", child)
	}
}

func TestWhatAdmissionGaveACreatedServiceStays(t *testing.T) {
	h := start(t)
	h.mutateNewServices(exposingPolicy)
	h.Apply(base)
	before := harness.Await[corev1.Service](h, "m-predictor")
	require.Contains(t, before.Annotations, createdHash)
	require.Equal(t, corev1.ServiceTypeLoadBalancer, before.Spec.Type)

	h.Apply(base, annotate("note", "a"))
	after := harness.Await(h, "m-predictor", func(c *assert.CollectT, s *corev1.Service) { assert.Contains(c, s.Annotations, "note") })
	assert.Equal(t, before.Spec, after.Spec)
}

// mutateNewServices installs a webhook that patches this namespace's Services at their creation alone.
func (h *fixture) mutateNewServices(patch string) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		response := admission.Allowed("")
		assert.NoError(h.T, json.Unmarshal([]byte(patch), &response.Patches))
		return response
	})})
	h.T.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	hook := h.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
		name: policy.berth.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %[2]q, caBundle: %[3]q},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}]}]}`, h.Namespace, server.URL, authority))
	h.T.Cleanup(func() { assert.NoError(h.T, h.Admin.Delete(h.Ctx, hook)) })
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		probe := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: "probe"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
		require.NoError(c, h.Admin.Create(h.Ctx, probe, client.DryRunAll))
		assert.NotEqual(c, corev1.ServiceTypeClusterIP, probe.Spec.Type)
	})
}

func TestAnHPAWithABehaviorIsApplied(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("autoScaling: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}"))
	scaler := harness.Await[hpa](h, "m-predictor")
	require.NotNil(t, scaler.Spec.Behavior)
	assert.Equal(t, metav1.ManagedFieldsOperationApply, scaler.ManagedFields[0].Operation)
}

func TestATakenNameIsToldFromAFullQuota(t *testing.T) {
	h := start(t)
	h.Apply("{apiVersion: v1, kind: Service, metadata: {name: m-predictor}, spec: {ports: [{port: 5432}]}}")
	h.serveAnother()
	quota := h.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {services: 1}}}")
	h.Report(quota, "{hard: {services: 1}, used: {services: 1}}")

	requests := h.During(func() {
		h.Apply(base)
		h.awaitReady("False", "NameTaken", "Service m-predictor already exists")
		h.Settle()
	})
	assert.Equal(t, 1, strings.Count(childRequests(requests)["services"], "POST"), "a failed create counts against a quota, so it is not repeated")
}
