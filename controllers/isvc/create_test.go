package isvc_test

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/testenv/harness"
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
	h.Apply(base, "metadata: {labels: {team: a}, annotations: {note: a}}", predictor("autoScaling: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}"))
	require.NotNil(t, harness.Await[hpa](h, "m-predictor").Spec.Behavior)
	before := h.createdChildren()
	for _, child := range before {
		require.Contains(t, child.GetAnnotations(), "note")
		// Most controllers have the same field manager as KServe.
		patch := client.RawPatch(types.MergePatchType, h.JSON("metadata: {annotations: {theirs: a}}"))
		require.NoError(t, h.Admin.Patch(h.Ctx, child, patch, client.FieldOwner("manager")))
	}

	h.Restart() // so that nothing but the objects themselves can tell how they were made
	h.Apply(base)
	harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) { assert.NotContains(c, i.Annotations, "note") })
	for i, child := range h.createdChildren() {
		assert.Equal(t, before[i].GetUID(), child.GetUID())
		assert.NotContains(t, child.GetLabels(), "team", "%T", child)
		assert.NotContains(t, child.GetAnnotations(), "note", "%T", child)
		assert.NotContains(t, child.GetAnnotations(), "berth.serving.kserve.io/created-hash", "%T", child)
		assert.Contains(t, child.GetAnnotations(), "theirs", "%T", child)
	}
	assert.Nil(t, harness.Await[hpa](h, "m-predictor").Spec.Behavior)
	assert.Equal(t, before[0].(*corev1.Service).Spec, harness.Await[corev1.Service](h, "m-predictor").Spec)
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
