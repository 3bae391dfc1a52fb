package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/internal/testing/testenv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// split takes the service to a canary of version 2 that has half the requests, and returns its pod.
func (h *fixture) split(canaryPatches ...string) *corev1.Pod {
	h.T.Helper()
	h.Apply(base, append(canaryPatches, version("2"), percent(50))...)
	canary := harness.Await(h, alt, image("sklearn:2"))
	pod := h.RunPod(canary.Spec.Template, harness.ReadyPod)
	h.RollOut(canary)
	h.awaitCondition(v1beta1.CanaryReady, "True", v1beta1.ReasonSplitting)
	return pod
}

func (h *fixture) crash(pod *corev1.Pod) {
	h.T.Helper()
	h.Report(pod, crashedPod)
	h.Report(pod, `{conditions: [{type: Ready, status: "False"}]}`)
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonCanaryFailed)
}

func (h *fixture) stopAndResume(deployment string) {
	h.T.Helper()
	svc := harness.Await[v1beta1.InferenceService](h, "m")
	h.Patch(svc, annotate(serving.StopAnnotation, "true"))
	harness.AwaitGone[appsv1.Deployment](h, deployment)
	h.Restart()
	h.Patch(svc, annotate(serving.StopAnnotation, "false"))
}

// awaitStable waits until the Service selects only the pods of one Deployment, which has the given version.
func (h *fixture) awaitStable(deployment, tag string) *appsv1.Deployment {
	h.T.Helper()
	harness.Await(h, "m-predictor", selects("isvc."+deployment))
	return harness.Await(h, deployment, image("sklearn:"+tag))
}

func TestARolledBackRevisionStaysAway(t *testing.T) {
	h := start(t)
	stable := h.run(h.serve())
	h.split()
	h.Apply(base, version("2"), percent(0))
	h.awaitStable("m-predictor", "1")

	h.stopAndResume("m-predictor")
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonRolledBack)
	require.NoError(t, h.Admin.Delete(h.Ctx, h.awaitStable("m-predictor", "1")))
	assert.Equal(t, stable.Spec.Template, h.awaitStable("m-predictor", "1").Spec.Template)

	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &appsv1.ControllerRevision{}, client.InNamespace(h.Namespace)))
	h.Settle()
	h.stopAndResume("m-predictor")
	h.awaitStable("m-predictor", "1")
	harness.AwaitGone[appsv1.Deployment](h, alt)
}

func TestAnAbortNeedsNoRuntime(t *testing.T) {
	h := start(t)
	h.run(h.serve())
	h.split()
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, object("ClusterServingRuntime")))
	h.Patch(harness.Await[v1beta1.InferenceService](h, "m"), percent(0))
	h.awaitStable("m-predictor", "1")
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonRolledBack)
}

func TestARolledBackServiceFitsThePodsThatServe(t *testing.T) {
	h := start(t)
	h.run(h.serve())
	ports := harness.Await[corev1.Service](h, "m-predictor").Spec.Ports
	h.Apply(base, logged, percent(0))
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonRolledBack)
	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[corev1.Service](h, "m-predictor")))
	assert.Equal(t, ports, harness.Await[corev1.Service](h, "m-predictor").Spec.Ports)
}

func TestCallersFollowTheProtocolThatServes(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(sklearnRuntime, "spec: {protocolVersions: [v1, v2]}"))
	h.run(h.serve())
	h.Apply(baseGraph, private, steps("{serviceName: m}"))
	v1 := routes("http://m-predictor." + h.Namespace + ".svc.cluster.local/v1/models/m:predict")
	harness.Await(h, "g", v1)
	v2 := predictor("model: {protocolVersion: v2}")
	h.crash(h.split(v2))
	h.Settle()
	harness.Await(h, "g", v1)

	h.Apply(base, withTransformer, version("1"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	front := h.run(harness.Await[appsv1.Deployment](h, "m-transformer"))
	h.Apply(base, withTransformer, v2, version("3"), percent(0))
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonRolledBack)
	h.Settle()
	assert.Equal(t, front.Spec.Template, harness.Await[appsv1.Deployment](h, "m-transformer").Spec.Template)
}

func TestARefusedCanaryLeavesTheServiceReady(t *testing.T) {
	h := start(t)
	h.run(h.serve())
	quota := h.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {count/deployments.apps: 1}}}")
	h.Report(quota, "{hard: {count/deployments.apps: 1}, used: {count/deployments.apps: 1}}")
	testenv.Eventually(t, func(c *assert.CollectT) {
		probe := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: "probe"}, Spec: harness.Await[appsv1.Deployment](h, "m-predictor").Spec}
		assert.ErrorContains(c, h.Admin.Create(h.Ctx, probe, client.DryRunAll), "exceeded quota")
	})
	h.Apply(base, version("2"), percent(50))
	svc := h.awaitCondition(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting, "exceeded quota: few")
	assert.True(t, svc.Status.IsTrue(serving.Ready))
}

func TestALargeTemplateRunsOrIsRefusedAtAdmission(t *testing.T) {
	h := start(t)
	h.serve(annotate("note", strings.Repeat("x", 135_000)))
	assert.Len(t, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Annotations["note"], 135_000)
	huge := h.Parse(base, named("huge"), predictor("model: {args: ["+strings.Repeat("x", 270_000)+"]}"))
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, huge), "262144")
}

func TestToolsLabelsRestartNothing(t *testing.T) {
	h := start(t)
	stamps := func(release string) string {
		return fmt.Sprintf("metadata: {labels: {helm.sh/chart: m-%s, app.kubernetes.io/version: '%[1]s'}, annotations: {argocd.argoproj.io/tracking-id: '%[1]s'}}", release)
	}
	stable := h.run(h.serve(stamps("1")))
	h.AwaitCached(h.Apply(base, stamps("2")))
	h.Settle()
	assert.Equal(t, stable.Spec.Template, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template)

	h.crash(h.split(stamps("2")))
	h.AwaitCached(h.Apply(base, stamps("3"), version("2"), percent(50)))
	h.Settle()
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonCanaryFailed)
}

func TestANewServiceStartsWithItsMinimum(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("minReplicas: 3, maxReplicas: 5"))
	d := harness.Await(h, "m-predictor", replicas(3))
	h.Settle()
	h.Patch(d, "spec: {replicas: 5}") // as the HPA would
	h.Restart()
	h.Settle()
	harness.Await(h, "m-predictor", replicas(5))
}

func TestTheHistoryGoesWithItsService(t *testing.T) {
	h := start(t)
	h.serve()
	require.NoError(t, h.Admin.Delete(h.Ctx, h.awaitReady("True", "")))
	testenv.Eventually(t, func(c *assert.CollectT) {
		var records appsv1.ControllerRevisionList
		require.NoError(c, h.Admin.List(h.Ctx, &records, client.InNamespace(h.Namespace)))
		assert.Empty(c, records.Items)
	})
}
