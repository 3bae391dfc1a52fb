package isvc_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/rand"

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

// exposingPolicy changes every field of a Service that the API server would default.
const exposingPolicy = `[{"op": "add", "path": "/spec/type", "value": "LoadBalancer"},
	{"op": "add", "path": "/spec/sessionAffinity", "value": "ClientIP"}, {"op": "add", "path": "/spec/internalTrafficPolicy", "value": "Local"}]`

func (h *fixture) besideWorkload() []client.Object {
	return []client.Object{harness.Await[corev1.Service](h, "m-predictor"), harness.Await[hpa](h, "m-predictor"), harness.Await[networkingv1.Ingress](h, "m")}
}

func TestAChildLosesOnlyWhatBerthNoLongerWants(t *testing.T) {
	h := start(t)
	h.Apply(base, annotate("note", "a"))
	before := h.besideWorkload()
	for _, child := range before {
		require.Contains(t, child.GetAnnotations(), "note")
		// Most controllers have the same field manager as KServe.
		patch := client.RawPatch(types.MergePatchType, h.JSON("metadata: {annotations: {theirs: a}}"))
		require.NoError(t, h.Admin.Patch(h.Ctx, child, patch, client.FieldOwner("manager")))
	}

	h.Restart() // so that nothing but the objects themselves can tell what was applied
	h.Apply(base)
	harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) { assert.NotContains(c, i.Annotations, "note") })
	for i, child := range h.besideWorkload() {
		assert.Equal(t, before[i].GetUID(), child.GetUID())
		assert.NotContains(t, child.GetAnnotations(), "note", "%T", child)
		assert.Contains(t, child.GetAnnotations(), "theirs", "%T", child)
	}
}

func TestWhatAdmissionGaveANewServiceStays(t *testing.T) {
	h := start(t)
	h.mutateNewServices(exposingPolicy)
	h.Apply(base)
	before := harness.Await[corev1.Service](h, "m-predictor")
	require.Equal(t, corev1.ServiceTypeLoadBalancer, before.Spec.Type)

	h.Apply(base, annotate("note", "a"))
	after := harness.Await(h, "m-predictor", func(c *assert.CollectT, s *corev1.Service) { assert.Contains(c, s.Annotations, "note") })
	assert.Equal(t, before.Spec, after.Spec)
}

// mutate installs a webhook that patches this namespace's objects, as far as a rule selects them.
func (h *fixture) mutate(rule string, patch func() string) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		response := admission.Allowed("")
		assert.NoError(h.T, json.Unmarshal([]byte(patch()), &response.Patches))
		return response
	})})
	h.T.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	hook := h.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
		name: policy.berth.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %[2]q, caBundle: %[3]q},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [%[4]s]}]}`, h.Namespace, server.URL, authority, rule))
	h.T.Cleanup(func() { assert.NoError(h.T, h.Admin.Delete(h.Ctx, hook)) })
}

// mutateNewServices patches Services at their creation alone.
func (h *fixture) mutateNewServices(patch string) {
	h.mutate(`{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}`, func() string { return patch })
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		probe := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: "probe"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
		require.NoError(c, h.Admin.Create(h.Ctx, probe, client.DryRunAll))
		assert.NotEqual(c, corev1.ServiceTypeClusterIP, probe.Spec.Type)
	})
}

func TestATakenNameIsToldFromAFullQuota(t *testing.T) {
	h := start(t)
	h.Apply("{apiVersion: v1, kind: Service, metadata: {name: m-predictor}, spec: {ports: [{port: 5432}]}}")
	quota := h.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {services: 1}}}")
	h.Report(quota, "{hard: {services: 1}, used: {services: 1}}")

	h.Apply(base)
	h.awaitReady("False", "NameTaken", "Service m-predictor already exists")
}

func TestTwoManagersAndAPolicyComeToRest(t *testing.T) {
	h := start(t)
	var calls atomic.Int64
	h.mutate("{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}", func() string {
		return fmt.Sprintf(`[{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "mirror/sklearn:1"},
			{"op": "add", "path": "/metadata/annotations/checked", "value": "%d"}]`, calls.Add(1))
	})
	d := h.serve()
	testenv.Eventually(t, func(c *assert.CollectT) { // The API server takes a moment to call a new webhook.
		h.Patch(d, annotate("poke", rand.String(8)))
		assert.Equal(c, "mirror/sklearn:1", d.Spec.Template.Spec.Containers[0].Image)
	})
	// Each manager registers these metrics, and the two share a process.
	counts := prometheus.NewRegistry()
	for _, name := range []string{"berth_inferenceservices", "berth_inferenceservice_problem"} {
		counts.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: name}))
	}
	metrics.Registry.Unregister(counts)
	h.StartSecondManager()
	h.Settle()
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitReady("True", "")
	assert.Empty(t, harness.Writes(h.During(h.Settle)))
}
