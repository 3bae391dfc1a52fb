package llmisvc_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	llmadmission "github.com/berth-serving/berth/controllers/llmisvc/admission"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func (h *fixture) awaitUse(name string, status metav1.ConditionStatus, reason string) *v1alpha2.LLMInferenceServiceConfig {
	h.T.Helper()
	return harness.Await(h, name, func(c *assert.CollectT, config *v1alpha2.LLMInferenceServiceConfig) {
		harness.HasCondition(c, config, &config.Status.Status, v1alpha2.ConfigInUse, status, reason)
	})
}

func TestAConfigStaysWhileItIsUsed(t *testing.T) {
	h := start(t)
	h.Apply(config)
	assert.Empty(t, h.awaitUse("team", "False", "NotInUse").Finalizers)
	h.serve(spec("baseRefs: [{name: team}]"))
	team := h.awaitUse("team", "True", "InUse")
	assert.Equal(t, []v1alpha2.ObjectReference{{Name: "m", Namespace: gatewayv1.Namespace(h.Namespace)}}, team.Status.ReferencedBy)

	require.NoError(t, h.Admin.Delete(h.Ctx, team))
	h.awaitUse("team", "True", "DeletionBlocked")
	h.Apply(base)
	harness.AwaitGone[v1alpha2.LLMInferenceServiceConfig](h, "team")
}

func TestOnlyAPresetInUseIsProtected(t *testing.T) {
	h := start(t)
	h.serve()
	h.AwaitCached(h.awaitReady("True", ""))
	review := func(preset string) admission.Response {
		stored, err := json.Marshal(harness.Await[v1alpha2.LLMInferenceServiceConfig](h, "kserve-config-llm-"+preset))
		require.NoError(t, err)
		hooks := llmadmission.Webhooks(h.Manager.GetClient(), nil, h.Manager.Settings, llminferenceservice.Options{ProtectPresets: true})
		return hooks["/validate-serving-kserve-io-v1alpha2-llminferenceserviceconfig"].Handle(h.Ctx, admission.Request{
			AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Delete, OldObject: runtime.RawExtension{Raw: stored}},
		})
	}
	assert.True(t, review("tracing").Allowed)
	if refusal := review("template"); assert.False(t, refusal.Allowed) {
		assert.Contains(t, refusal.Result.Message, h.Namespace+"/m uses")
	}
}

func TestAZeroOverridesAConfig(t *testing.T) {
	h := start(t)
	const container = "template: {hostIPC: %t, containers: [{name: main, args: %s, workingDir: %q}]}, parallelism: {expert: %[1]t}"
	h.AwaitCached(h.Apply(config, spec(fmt.Sprintf(container, true, "[--seed=1]", "/work"))))
	inherited := h.serve(spec("baseRefs: [{name: team}]")).Spec.Template.Spec
	require.Equal(t, []string{"--enable-expert-parallel", "--seed=1"}, inherited.Containers[0].Args)

	h.Apply(base, spec("baseRefs: [{name: team}], "+fmt.Sprintf(container, false, "[]", "")))
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		pod := d.Spec.Template.Spec
		assert.Equal(c, []any{false, 0, ""}, []any{pod.HostIPC, len(pod.Containers[0].Args), pod.Containers[0].WorkingDir})
	})
}

func TestTheServicesScalingWinsOverAConfigsReplicas(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(config, spec("replicas: 2")))
	h.serve(spec("baseRefs: [{name: team}], scaling: {maxReplicas: 3, wva: {hpa: {}}}"))
	assert.EqualValues(t, 3, harness.Await[autoscalingv2.HorizontalPodAutoscaler](h, "m-kserve-hpa").Spec.MaxReplicas)
}

func TestAConfigNamesTheModelOverItsDefault(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(config, spec("model: {name: shared, uri: 'hf://acme/shared'}")))
	assert.Contains(t, h.serve(spec("baseRefs: [{name: team}]")).Spec.Template.Spec.Containers[0].Command, "shared")
	assert.Equal(t, "m", *h.awaitReady("True", "").Spec.Model.Name)
}
