package command_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestRolloutReleasesAWaitingTemplate(t *testing.T) {
	h := start(t)
	h.serve()
	contains(t, h.berth(0, "rollout"), "No template or canary waits")
	contains(t, h.berth(2, "rollout release m"), "isvc/m has no waiting template")

	h.Installation.InitializerImage = "initializer:2"
	h.Restart()
	h.await(v1beta1.TemplatePending, "True", "DefaultsChanged")
	assert.Regexp(t, `isvc/m +template +DefaultsChanged`, h.berth(0, "rollout list -A"))
	contains(t, h.berth(0, "status m"), "Note:   A newer pod template waits")

	contains(t, h.berth(0, "rollout release --all --dry-run"), "released (dry run)")
	assert.NotContains(t, harness.Await[v1beta1.InferenceService](h, "m").Annotations, v1beta1.ReleaseAnnotation)
	contains(t, h.berth(0, "rollout release --all"), "isvc/m -n "+h.Namespace+" released")
	harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, "initializer:2", d.Spec.Template.Spec.InitContainers[0].Image)
	})
}

// The test writes the status, as it is in Knative mode.
func TestRolloutPromotesOnlyAReadyCanary(t *testing.T) {
	h := start(t)
	h.Stop()
	svc := h.LeftByKServe(nil, service, "spec: {predictor: {canaryTrafficPercent: 10}}")
	percent := func() *int64 {
		return harness.Await[v1beta1.InferenceService](h, "m").Spec.Predictor.CanaryTrafficPercent
	}
	contains(t, h.berth(2, "rollout abort m"), "isvc/m has no canary")

	h.Report(svc, "{observedGeneration: 1, components: {predictor: {latestCreatedRevision: r2, latestReadyRevision: r1, latestRolledoutRevision: r1}}}")
	contains(t, h.berth(2, "rollout promote m"), "is not ready (CanaryStarting)")
	h.Report(svc, "{components: {predictor: {latestReadyRevision: r2, traffic: [{latestRevision: true, percent: 10}, {tag: prev, percent: 90}]}}}")
	contains(t, h.berth(0, "rollout list"), "predictor: r2 has 10% of the traffic (10% wanted), beside r1")

	h.berth(0, "rollout abort m")
	assert.Equal(t, new(int64(0)), percent())
	contains(t, h.berth(2, "rollout promote m"), "is not ready (RolledBack)", "--force")
	contains(t, h.berth(2, "rollout promote m --force"), "does not describe its last edit yet")
	h.Report(svc, "{observedGeneration: 2}")
	h.berth(0, "rollout promote m --force")
	assert.Nil(t, percent())
}

func TestRolloutAbortsAnUnfinishedPromotion(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(service, `spec: {predictor: {canaryTrafficPercent: 10, model: {storageUri: "s3://b/next"}}}`)
	h.await(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting)
	h.Settle()
	h.berth(0, "rollout promote m --force")
	h.Settle()
	contains(t, h.berth(0, "rollout list"), "has 0% of the traffic (100% wanted)")

	// Only the canary has a ready pod.
	pod := h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor-alt").Spec.Template, `{conditions: [{type: Ready, status: "True"}]}`)
	contains(t, h.berth(1, "status m"), "Pod "+pod.Name+" (canary)", "Deployment m-predictor  Ready")
	contains(t, h.berth(2, "predict m -d []"), "m has no ready pod")

	h.berth(0, "rollout abort m")
	h.await(v1beta1.CanaryReady, "False", v1beta1.ReasonRolledBack)
}
