package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func class(name string) string { return annotate(serving.AutoscalerClassAnnotation, name) }

func replicas(want int32) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) { assert.Equal(c, want, *d.Spec.Replicas) }
}

func TestSwitchingClassKeepsTheCountAndOneAutoscaler(t *testing.T) {
	h := start(t)
	h.Apply(base, class("none"), predictor("minReplicas: 3"))
	d := harness.Await(h, "m-predictor", replicas(3))

	h.Apply(base, class("hpa"), predictor("maxReplicas: 9, autoScaling: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}"))
	assert.EqualValues(t, 7, *harness.Await[hpa](h, "m-predictor").Spec.Behavior.ScaleDown.StabilizationWindowSeconds)
	h.Settle()
	harness.Await(h, "m-predictor", replicas(3))

	h.Patch(d, "spec: {replicas: 5}")
	h.Apply(base, class("keda"), predictor("minReplicas: 0, maxReplicas: 9"))
	harness.Await[kedav1.ScaledObject](h, "m-predictor")
	assert.Error(t, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(d), &hpa{}), "the HPA went first")
	harness.Await(h, "m-predictor", replicas(5))

	h.Patch(d, "spec: {replicas: 0}")
	h.Apply(base, class("hpa"))
	harness.Await(h, "m-predictor", replicas(1)) // or the HPA would never act
	harness.AwaitGone[kedav1.ScaledObject](h, "m-predictor")

	h.Patch(d, "spec: {replicas: 4}")
	h.Apply(base, class("external"))
	harness.AwaitGone[hpa](h, "m-predictor")
	harness.Await(h, "m-predictor", replicas(4))
}

const everyMetric = `maxReplicas: 4, autoScaling: {metrics: [
	{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}},
	{type: External, external: {metric: {backend: prometheus, serverAddress: "http://p", query: up}, target: {value: "0.5"},
		authenticationRef: {authModes: bearer, authenticationRef: {name: token}}}},
	{type: PodMetric, podmetric: {metric: {backend: opentelemetry, metricNames: [running], query: running}, target: {value: 4}}}]}`

func TestKEDAAndMonitoringChildrenFitTheirCRDs(t *testing.T) {
	h := start(t)
	h.Configure("monitoring", `{"podMonitor": true}`)
	h.serve(class("keda"), predictor(everyMetric))
	scaled := harness.Await[kedav1.ScaledObject](h, "m-predictor")
	require.Len(t, scaled.Spec.Triggers, 3)
	assert.Equal(t, "0.5", scaled.Spec.Triggers[1].Metadata["threshold"])
	assert.Contains(t, string(harness.Await[thirdparty.Collector](h, "m-predictor").Spec.Config.Raw), `"metric_names":["running"]`)
	assert.Equal(t, "/metrics", harness.Await[monitoringv1.PodMonitor](h, "m-predictor").Spec.PodMetricsEndpoints[0].Path)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Report(scaled, `conditions: [{type: Ready, status: "False", reason: ScaledObjectCheckFailed, message: no such host}]`)
	assert.True(t, h.awaitCondition(v1beta1.AutoscalerReady, "False", "ScaledObjectCheckFailed", "no such host").Status.IsTrue(serving.Ready))

	h.Apply(base, annotate(v1beta1.PodMonitorAnnotation, "false"))
	harness.AwaitGone[thirdparty.Collector](h, "m-predictor")
	harness.AwaitGone[monitoringv1.PodMonitor](h, "m-predictor")
}

func TestOptionalKindsMayBeAbsentAndArriveLate(t *testing.T) {
	bare, err := startCluster(harness.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bare.Env.Stop()) })
	h := startOn(t, bare)
	h.Configure("openshift", `{"route": true}`)
	h.serve(annotate(v1beta1.PodMonitorAnnotation, "true"))
	h.awaitCondition(v1beta1.MonitoringReady, "False", "CRDNotInstalled", "PodMonitor")
	h.awaitCondition(v1beta1.IngressReady, "True", "CRDNotInstalled", "an Ingress is used")

	h.Apply(base, class("keda"))
	h.awaitReady("False", "CRDNotInstalled", "ScaledObject", "install KEDA")
	harness.Await[hpa](h, "m-predictor") // until there is something to replace it
	require.NoError(t, bare.Install("ScaledObject"))
	harness.Await[kedav1.ScaledObject](h, "m-predictor")
	harness.AwaitGone[hpa](h, "m-predictor")

	h.useGateway("")
	h.awaitCondition(v1beta1.IngressReady, "False", "CRDNotInstalled", "HTTPRoute")
	harness.Await[networkingv1.Ingress](h, "m")

	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(base)))
	h.Apply(base, knative)
	h.awaitReady("False", "CRDNotInstalled", "Knative Serving")
	require.NoError(t, bare.Install("Service"))
	h.publish(harness.Await[thirdparty.KnativeService](h, "m-predictor"), "one")
	svc := h.awaitCondition(v1beta1.IngressReady, "True", "CRDNotInstalled", "VirtualService")
	assert.Equal(t, "http://m-predictor."+h.Namespace+".knative.example", svc.Status.URL, "without Istio, an address that works")
}

func TestSwitchingWorkloadKeepsTheOldUntilTheNewIsAvailable(t *testing.T) {
	h := start(t)
	d := h.serve(predictor("maxReplicas: 5"))
	h.Patch(d, "spec: {replicas: 3}")
	h.RollOut(d)
	scales := func(kind string) {
		harness.Await(h, "m-predictor", func(c *assert.CollectT, a *hpa) { assert.Equal(c, kind, a.Spec.ScaleTargetRef.Kind) })
	}

	asRollout := []string{annotate(v1beta1.WorkloadAnnotation, "Rollout"), annotate(v1beta1.RolloutStepsAnnotation, "[{setWeight: 20}, {pause: {}}]")}
	h.Apply(base, asRollout...)
	scales("Rollout")
	assert.True(t, h.awaitCondition(serving.Reconciling, "True", "RollingOut").Status.IsTrue(serving.Ready))
	h.Settle()
	r := harness.Await[thirdparty.Rollout](h, "m-predictor")
	assert.EqualValues(t, 3, *r.Spec.Replicas)
	assert.Len(t, r.Spec.Strategy.Canary.Steps, 2)
	assert.Equal(t, d.Spec.Template.Labels, r.Spec.Template.Labels)
	harness.Await[appsv1.Deployment](h, "m-predictor")

	h.Report(r, fmt.Sprintf("{observedGeneration: '%d', phase: Healthy, replicas: 3, updatedReplicas: 3, availableReplicas: 3}", r.Generation))
	harness.AwaitGone[appsv1.Deployment](h, "m-predictor")
	h.awaitCondition(v1beta1.PredictorReady, "True", "NewReplicaSetAvailable")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))
	h.Report(r, "{phase: Degraded, message: analysis failed}")
	h.awaitReady("False", "RolloutDegraded", "analysis failed")

	h.Apply(base)
	scales("Deployment")
	h.Settle()
	harness.Await[thirdparty.Rollout](h, "m-predictor")
	h.RollOut(harness.Await(h, "m-predictor", replicas(3)))
	harness.AwaitGone[thirdparty.Rollout](h, "m-predictor")
}

func TestMultiNode(t *testing.T) {
	h := start(t)
	h.Apply(sklearnRuntime, `{metadata: {name: ray}, spec: {supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 2}],
		workerSpec: {containers: [{name: worker-container, image: "ray:1"}]}}}`)
	service := []string{class("none"), predictor("model: {storageUri: 'pvc://weights'}, workerSpec: {pipelineParallelSize: 3}")}
	h.Apply(base, service...)
	head := h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	workers := harness.Await(h, "m-predictor-worker", replicas(2))
	pod := h.RunPod(workers.Spec.Template, noGPU)
	h.awaitReady("False", "Unschedulable", "workers: ")
	h.Report(pod, harness.ReadyPod)
	h.RollOut(workers)
	h.awaitReady("True", "")

	h.Apply(base, append(service, predictor("timeout: 30"))...)
	h.awaitReady("True", "")
	assert.Equal(t, head.Generation, harness.Await[appsv1.Deployment](h, "m-predictor").Generation, "an edit that changes no pod")

	h.Apply(base, append(service, predictor("workerSpec: {nodeSelector: {pool: big}}"))...)
	ofNextGeneration := func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, "3", d.Spec.Template.Labels["isvc.generation"])
	}
	head, workers = harness.Await(h, "m-predictor", ofNextGeneration), harness.Await(h, "m-predictor-worker", ofNextGeneration)
	h.Settle()
	harness.Await[corev1.Service](h, "m-head-1")
	h.RollOut(head)
	h.RollOut(workers)
	harness.AwaitGone[corev1.Service](h, "m-head-1")
	harness.AwaitGone[corev1.Service](h, "m-workers-1")
	harness.Await[corev1.Service](h, "m-workers-3")
}

func TestAScaledObjectIsOneThatKEDAAdmits(t *testing.T) {
	h := start(t)
	name := strings.Repeat("n", 48)
	h.Apply(base, "metadata: {name: "+name+"}", class("keda"), predictor("minReplicas: 0, maxReplicas: 3"))
	spec := harness.Await[kedav1.ScaledObject](h, name+"-predictor").Spec
	assert.EqualValues(t, 1, *spec.MinReplicaCount, "cpu alone cannot wake a workload")
	assert.Empty(t, validation.IsDNS1123Label(spec.Advanced.HorizontalPodAutoscalerConfig.Name))
}
