package llmisvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestAnUpgradeFromStoredObjectsChangesNothing(t *testing.T) {
	for _, stored := range harness.ReadStored(t, "testdata/v0.2") {
		t.Run(stored.Name, func(t *testing.T) {
			h := startOn(t, full, stored.UseNamespace)
			h.Upgrade(stored)
			var before v1alpha2.LLMInferenceService
			require.NoError(t, h.Admin.Scheme().Convert(stored.Objects[0], &before, nil))
			for _, was := range before.Status.Conditions {
				h.awaitCondition(was.Type, was.Status, was.Reason)
			}
		})
	}
}

func TestARestoreKeepsThePresetsAndTLS(t *testing.T) {
	h := start(t)
	running := h.serve()
	pins := h.awaitReady("True", "").Status.Annotations
	h.Configure("ingress", `{"enableLLMInferenceServiceTLS": true}`)
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "enableLLMInferenceServiceTLS")

	t.Setenv("LLM_INFERENCE_SERVICE_CONFIG_PREFIX", "next-")
	backup := h.LoseCluster("serving.kserve.io/v1alpha2 LLMInferenceService", "apps/v1 Deployment", "apps/v1 ControllerRevision", "v1 Service", "v1 Secret")
	h.Restore(backup, false, "LLMInferenceService")
	assert.Equal(t, running.Spec.Template.Spec, harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template.Spec)
	assert.Equal(t, pins, h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged").Status.Annotations)
}
