package llmisvc_test

import (
	"strings"
	"testing"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/workload"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestScaling(t *testing.T) {
	h := start(t)
	running := h.serve(spec("replicas: 3"))
	h.Apply(base, spec("scaling: {maxReplicas: 6, wva: {hpa: {behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}}}"))
	hpa := harness.Await[autoscalingv2.HorizontalPodAutoscaler](h, "m-kserve-hpa")
	assert.Equal(t, "1", hpa.Spec.Metrics[0].External.Target.AverageValue.String())
	assert.Equal(t, "m", harness.Await[thirdparty.VariantAutoscaling](h, "m-kserve-va").Spec.ModelID)

	h.awaitCondition(v1alpha2.ScalingReady, "False", "HPAProgressing")
	h.Report(hpa, `{desiredReplicas: 3, conditions: [{type: ScalingActive, status: "False", reason: FailedGetExternalMetric}]}`)
	h.awaitCondition(v1alpha2.ScalingReady, "False", "FailedGetExternalMetric")
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.awaitReady("True", "") // Pods serve without their metrics.

	h.Apply(base, spec(`scaling: {minReplicas: 2, maxReplicas: 6, wva: {keda: {
  pollingInterval: 5, idleReplicaCount: 1, fallback: {failureThreshold: 3, replicas: 2}, advanced: {restoreToOriginalReplicaCount: true}}}}`))
	h.awaitReady("False", "ReconcileScalingError", "autoscaling-wva-controller-config.prometheus.url")
	harness.Await[autoscalingv2.HorizontalPodAutoscaler](h, "m-kserve-hpa")

	h.Configure("autoscaling-wva-controller-config",
		`{"prometheus": {"url": "http://prometheus", "authModes": "bearer", "triggerAuthName": "token", "triggerAuthKind": "ClusterTriggerAuthentication"}}`)
	scaled := harness.Await[kedav1.ScaledObject](h, "m-kserve-keda")
	assert.Equal(t, `max(wva_desired_replicas{variant_name=~"m-kserve-va|m-kserve-keda",exported_namespace="`+h.Namespace+`"})`, scaled.Spec.Triggers[0].Metadata["query"])
	assert.Equal(t, "ClusterTriggerAuthentication", scaled.Spec.Triggers[0].AuthenticationRef.Kind)
	harness.AwaitGone[autoscalingv2.HorizontalPodAutoscaler](h, "m-kserve-hpa")
	h.Report(scaled, `conditions: [{type: Ready, status: "False", reason: TriggerError, message: unreachable}]`)
	h.awaitCondition(v1beta1.AutoscalerReady, "False", "TriggerError", "unreachable")

	h.Apply(base, spec("scaling: {maxReplicas: 6, keda: {triggers: [{type: cron, metadata: {timezone: UTC}}]}}"))
	harness.Await(h, "m-kserve-keda", func(c *assert.CollectT, s *kedav1.ScaledObject) {
		assert.Equal(c, []kedav1.ScaleTriggers{{Type: "cron", Metadata: map[string]string{"timezone": "UTC"}}}, s.Spec.Triggers)
		assert.NotContains(c, s.Annotations, "llm-d.ai/managed")
	})

	h.Apply(base)
	harness.AwaitGone[kedav1.ScaledObject](h, "m-kserve-keda")
	harness.AwaitGone[thirdparty.VariantAutoscaling](h, "m-kserve-va")
	now := harness.Await[appsv1.Deployment](h, "m-kserve")
	assert.Equal(t, running.Spec, now.Spec, "neither the count nor the pods have changed")
}

func TestSleep(t *testing.T) {
	h := start(t)
	sleepy := spec("scaling: {minReplicas: 0, maxReplicas: 3, scaleTarget: 4}")
	d := h.serve(sleepy)
	h.awaitCondition(serving.Sleeping, "False", serving.ReasonNoActivator)
	pod := h.RunPod(d.Spec.Template, harness.ReadyPod)

	h.StartActivator()
	h.Enter("m-kserve-workload-svc")
	h.AwaitActivatorConfig("m-kserve-workload-svc", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.Equal(c, activation.Scale{Target: workload.From(d).Target, Metric: serving.Concurrency, PerPod: 4, Max: 3}, config.Scale)
	})
	h.Patch(d, "spec: {replicas: 0}")
	h.RollOut(d)
	require.NoError(t, h.Admin.Delete(h.Ctx, pod))
	assert.True(t, h.awaitCondition(serving.Sleeping, "True", serving.ReasonIdle).Status.IsTrue(serving.Ready))
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	warnings := h.Warnings(func(user client.Client) error {
		return user.Patch(h.Ctx, h.Parse(base), client.RawPatch(types.MergePatchType, h.JSON(spec("prefill: {}"))))
	})
	assert.Contains(t, strings.Join(warnings, " "), "neither worker nor prefill")
	h.awaitCondition(serving.Sleeping, "False", serving.ReasonUnsupported)
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) { assert.EqualValues(c, 1, *d.Spec.Replicas) })
}
