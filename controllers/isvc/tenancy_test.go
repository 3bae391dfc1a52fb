package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// stored has an object skip admission, as one that an earlier version admitted did.
var stored = "metadata: {labels: {" + testenv.SkipAdmission + ": 'true'}}"

func variables(n int, value string) string {
	var env strings.Builder
	for i := range n {
		fmt.Fprintf(&env, "{name: V%d, value: %q},", i, value)
	}
	return predictor("model: {env: [" + env.String() + "]}")
}

func TestAnObjectPastALimitIsRefusedOrGetsACondition(t *testing.T) {
	for name, c := range map[string]struct {
		patches     []string
		field, want string
	}{
		"output":     {[]string{annotate("big", strings.Repeat("x", 100_000)), variables(900, "{{.Annotations.big}}")}, "env[10].value", "1048576 bytes together"},
		"a list":     {[]string{variables(2000, "x")}, "spec.predictor.model.env", "at most 1000 items"},
		"a quantity": {[]string{predictor("model: {resources: {limits: {cpu: '1e-999999999'}}}")}, "resources.limits[cpu]", "must be a quantity"},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t)
			err := h.Admin.Create(h.Ctx, h.Parse(base, c.patches...))
			assert.ErrorContains(t, err, c.field)
			assert.ErrorContains(t, err, c.want)

			svc := h.Apply(base, append(c.patches, stored)...)
			h.Restart()
			// The test's own typed client could not read that quantity either.
			testenv.Eventually(t, func(ct *assert.CollectT) {
				require.NoError(ct, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(svc), svc))
				conditions, _, _ := unstructured.NestedSlice(svc.Object, "status", "conditions")
				assert.Regexp(ct, "InvalidSpec", fmt.Sprint(conditions))
				assert.Contains(ct, fmt.Sprint(conditions), c.want)
			})
			h.Apply(base, "metadata: {name: other}")
			harness.Await[appsv1.Deployment](h, "other-predictor")
		})
	}
}

func hosts(want ...string) func(*assert.CollectT, *networkingv1.Ingress) {
	return func(c *assert.CollectT, ingress *networkingv1.Ingress) {
		var got []string
		for _, rule := range ingress.Spec.Rules {
			got = append(got, strings.TrimSuffix(rule.Host, "-"+ingress.Namespace+".example.com"))
		}
		assert.Equal(c, want, got)
	}
}

func TestTheFirstServiceKeepsAHost(t *testing.T) {
	h := start(t)
	first := "metadata: {name: m-eu}" // It has the hosts of m in the namespace eu-….
	h.Apply(base, first)
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-eu-predictor"))
	harness.Await(h, "m-eu", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.True(c, svc.Status.IsTrue(serving.Ready))
	})

	second := &fixture{h.In(h.NewNamespace("eu-" + h.Namespace))}
	second.Apply(base)
	second.RollOut(harness.Await[appsv1.Deployment](second, "m-predictor"))
	second.awaitReady("False", "HostTaken", "m-eu-"+h.Namespace+".example.com", "InferenceService "+h.Namespace+"/m-eu")
	harness.Await(second, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.Equal(c, "http://m-predictor."+second.Namespace+".svc.cluster.local", svc.Status.URL, "its callers are not sent to the other service")
	})
	harness.Await(second, "m", hosts("m-predictor"))

	h.Apply(base, first, annotate(serving.StopAnnotation, "true"))
	harness.AwaitGone[networkingv1.Ingress](h, "m-eu")
	h.Restart()
	h.Settle()
	harness.Await(second, "m", hosts("m-predictor"))

	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(base, first)))
	harness.Await(second, "m", hosts("m", "m-predictor"))
	second.awaitReady("True", "")
}

func TestComponentsAndLanguageModelsHoldHostsToo(t *testing.T) {
	h := start(t)
	h.Configure("ingress", `{"enableGatewayApi": true}`)
	h.serveAs("m", withTransformer)
	harness.Await[gatewayv1.HTTPRoute](h, "m-transformer")
	h.serveAs("m-transformer")
	harness.Await(h, "m-transformer", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		harness.HasCondition(c, svc, &svc.Status.Status, v1beta1.IngressReady, "False", "HostTaken", h.Namespace+"/m;")
	})

	// A language model's Ingress, which the other manager wrote, counts too.
	h.Configure("ingress", "{}")
	h.Apply(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: llm,
		labels: {app.kubernetes.io/part-of: llminferenceservice, app.kubernetes.io/name: llm}}, spec: {rules: [{host: z-%s.example.com}]}}`, h.Namespace))
	h.serveAs("z")
	harness.Await(h, "z", hosts("z-predictor"))
}

// serveAs creates the base service under another name, and rolls its predictor out.
func (h *fixture) serveAs(name string, patches ...string) {
	h.Apply(base, append(patches, "metadata: {name: "+name+"}")...)
	h.RollOut(harness.Await[appsv1.Deployment](h, name+"-predictor"))
}

func TestTheDenyListHoldsForEveryAnnotation(t *testing.T) {
	h := start(t)
	h.Configure("inferenceService", `{"serviceAnnotationDisallowedList": ["iam.example.com/role"]}`)
	d := h.serve(predictor("annotations: {iam.example.com/role: admin, note: kept}, labels: {berth.serving.kserve.io/activator: front}"))
	assert.Equal(t, "kept", d.Spec.Template.Annotations["note"])
	assert.NotContains(t, d.Spec.Template.Annotations, "iam.example.com/role")
	assert.NotContains(t, harness.Await[corev1.Service](h, "m-predictor").Labels, "berth.serving.kserve.io/activator")
}

func TestACredentialAmongAStoragesParametersIsRefused(t *testing.T) {
	h := start(t)
	err := h.Admin.Create(h.Ctx, h.Parse(base, predictor("model: {storageUri: null, storage: {path: m, parameters: {secret_access_key: hunter2}}}")))
	require.ErrorContains(t, err, "spec.predictor.model.storage.parameters[secret_access_key]: Forbidden")
	assert.NotContains(t, err.Error(), "hunter2")
}
