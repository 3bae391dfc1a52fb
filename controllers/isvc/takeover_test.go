package isvc_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const (
	kserveFinalizer = "metadata: {finalizers: [inferenceservice.finalizers]}"
	batched         = "spec: {predictor: {minReplicas: 3, maxReplicas: 5, batcher: {maxBatchSize: 16}}}"
	kserveLabels    = "{app: isvc.m-predictor, component: predictor, serving.kserve.io/inferenceservice: m}"
	// kserveAnnotations tell KServe's pod webhook what to add, since its templates lack it.
	kserveAnnotations = `{internal.serving.kserve.io/storage-initializer-sourceuri: "s3://b/m",
		internal.serving.kserve.io/batcher: "true", internal.serving.kserve.io/batcher-max-batchsize: "16"}`
	kserveMeta   = "{name: m-predictor, labels: " + kserveLabels + ", annotations: " + kserveAnnotations + "}"
	kserveServer = `{containers: [{name: kserve-container, image: "sklearn:0", resources: {}, env: [{name: STALE, value: x}]}]}`

	kserveDeployment = "{apiVersion: apps/v1, kind: Deployment, metadata: " + kserveMeta +
		", spec: {replicas: 3, selector: {matchLabels: {app: isvc.m-predictor}}, template: {metadata: " + kserveMeta + ", spec: " + kserveServer + "}}}"
	kserveService = "{apiVersion: v1, kind: Service, metadata: " + kserveMeta +
		", spec: {selector: {app: isvc.m-predictor}, ports: [{name: m-predictor, port: 80, targetPort: 9081}]}}"
	kserveHPA = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: " + kserveMeta +
		", spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: m-predictor}}}"
	// kserveIngress has no label, so the manager's cache does not show it.
	kserveIngress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: m, annotations: {stale: x}},
		spec: {rules: [{host: old.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: m-predictor, port: {number: 80}}}}]}}]}}`
)

// takeOver stores a service and its children while the manager is down, and starts that.
func (h *fixture) takeOver(service []string, children ...string) (left []*unstructured.Unstructured) {
	h.T.Helper()
	h.Stop()
	owner := h.LeftByKServe(nil, service[0], service[1:]...)
	for _, child := range children {
		left = append(left, h.LeftByKServe(owner, child))
	}
	h.StartManager()
	h.AwaitAdopted(left...)
	return left
}

func TestATakeoverChangesNoTemplateUntilTheOwnerEdits(t *testing.T) {
	h := start(t)
	left := h.takeOver([]string{base, batched, kserveFinalizer}, kserveDeployment, kserveService, kserveHPA, kserveIngress)
	d := h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitReady("True", "")
	svc := h.awaitCondition(v1beta1.TemplatePending, "True", revision.ReasonInherited, v1beta1.ReleaseAnnotation)
	assert.NotContains(t, harness.Await[networkingv1.Ingress](h, "m").Annotations, "stale")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	pod := h.RunPod(d.Spec.Template, noGPU)
	assert.Equal(t, []string{"s3://b/m", "/mnt/models"}, podspec.Container(pod.Spec.InitContainers, "storage-initializer").Args)
	assert.Contains(t, podspec.Container(pod.Spec.Containers, "agent").Args, "--enable-batcher")

	// Neither a failing pod, a runtime, scaling nor a missing label is the owner's change to the pods.
	h.Report(d, "{availableReplicas: 0, readyReplicas: 0}")
	h.awaitReady("False", "Unschedulable")
	h.AwaitCached(h.Apply(sklearnRuntime, newRuntimeImage))
	h.Patch(svc, predictor("maxReplicas: 6"))
	h.awaitReady("False", "Unschedulable")
	h.Patch(d, "metadata: {labels: {serving.kserve.io/inferenceservice: null}}")
	harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) { assert.Contains(c, d.Labels, v1beta1.ServiceLabel) })
	h.Settle()
	h.AwaitAdopted(left...)

	h.Patch(svc, predictor("batcher: null"))
	d = harness.Await(h, "m-predictor", image("sklearn:next"))
	assert.EqualValues(t, 3, *d.Spec.Replicas)
	assert.Empty(t, d.Spec.Template.Name)
	d.ManagedFields = nil
	stored, err := json.Marshal(d)
	require.NoError(t, err)
	assert.NotRegexp(t, "STALE|batcher|inherited", string(stored))
	harness.Await(h, "m-predictor", func(c *assert.CollectT, s *corev1.Service) {
		assert.Equal(c, 8080, s.Spec.Ports[0].TargetPort.IntValue())
	})

	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	harness.AwaitGone[v1beta1.InferenceService](h, "m")
}

func TestWhatAdmissionGaveKServesServiceStays(t *testing.T) {
	h := start(t)
	h.mutateNewServices(exposingPolicy)
	h.takeOver([]string{base, batched}, kserveDeployment, kserveService)
	spec := harness.Await[corev1.Service](h, "m-predictor").Spec
	assert.Equal(t, corev1.ServiceTypeLoadBalancer, spec.Type)
	assert.Equal(t, corev1.ServiceAffinityClientIP, spec.SessionAffinity)
	assert.Equal(t, corev1.ServiceInternalTrafficPolicyLocal, *spec.InternalTrafficPolicy)
}

func TestKubectlCanStillRestartAnInheritedWorkload(t *testing.T) {
	h := start(t)
	const restart = "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: %s}}}}"
	h.Stop()
	d := h.LeftByKServe(h.LeftByKServe(nil, base, batched), kserveDeployment)
	h.Patch(d, fmt.Sprintf(restart, "first"))
	h.StartManager()
	h.AwaitAdopted(d)
	h.Patch(d, fmt.Sprintf(restart, "second"))
	h.AwaitCached(d)
	h.Settle()
	h.AwaitAdopted(d)

	h.Configure("rollout", `{"automatic": true}`)
	harness.Await(h, "m-predictor", image("sklearn:1"))
}

func TestAnInheritedPodMountsKServesCache(t *testing.T) {
	h := start(t)
	var template corev1.PodTemplateSpec
	require.NoError(t, json.Unmarshal(h.JSON(`{spec: `+kserveServer+`, metadata: {labels: {internal.serving.kserve.io/localmodel: c}, annotations: {
		internal.serving.kserve.io/storage-initializer-sourceuri: "s3://b/m/v2",
		internal.serving.kserve.io/localmodel-sourceuri: "s3://b/m", internal.serving.kserve.io/localmodel-pvc-name: c-gpu}}}`), &template))
	pod := h.RunPod(template, harness.ReadyPod)
	assert.Empty(t, pod.Spec.InitContainers)
	assert.Equal(t, "c-gpu", pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	assert.Regexp(t, "^models/[0-9a-f]{16}/v2$", podspec.Mount(&pod.Spec.Containers[0], "/mnt/models").SubPath)
}

func TestATakeoverOfAMultiNodeService(t *testing.T) {
	h := start(t)
	h.Apply(sklearnRuntime, `{metadata: {name: ray}, spec: {supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 2}],
		workerSpec: {containers: [{name: worker-container, image: "ray:1"}]}}}`)
	labels := func(app string) string {
		return fmt.Sprintf("{app: isvc.%s, component: predictor, serving.kserve.io/inferenceservice: m, isvc.generation: '7'}", app)
	}
	deployment := func(name, container string, replicas int) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, labels: %s}, spec: {replicas: %d, selector: {matchLabels: {app: isvc.%[1]s}},
			template: {metadata: {labels: %[2]s}, spec: {containers: [{name: %[4]s, image: "ray:0", env: [{name: RAY_NODE_COUNT, value: "3"}]}]}}}}`,
			name, labels(name), replicas, container)
	}
	headless := func(name, app string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, labels: %s}, spec: {clusterIP: None, selector: {app: isvc.%s, isvc.generation: '7'}}}",
			name, labels(app), app)
	}
	h.takeOver([]string{base, class("none"), predictor("model: {storageUri: 'pvc://weights'}, workerSpec: {pipelineParallelSize: 3}")},
		deployment("m-predictor", "kserve-container", 1), deployment("m-predictor-worker", "worker-container", 2),
		headless("m-head-7", "m-predictor"), headless("m-workers-7", "m-predictor-worker"))

	h.Patch(harness.Await[v1beta1.InferenceService](h, "m"), annotate(v1beta1.ReleaseAnnotation, "1"))
	harness.Await(h, "m-predictor-worker", image("ray:1"))
	harness.Await[corev1.Service](h, "m-head-8")
}

func TestATakeoverMakesNoKnativeRevision(t *testing.T) {
	const scaling = "autoscaling.knative.dev/class: kpa.autoscaling.knative.dev, autoscaling.knative.dev/min-scale: '1'"
	t.Run("of a service", func(t *testing.T) {
		h := start(t)
		h.takeOver([]string{base, knative}, `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: m-predictor, labels: `+kserveLabels+`},
			spec: {template: {metadata: {labels: `+kserveLabels+`, annotations: {`+scaling+`}}, spec: `+kserveServer+`}}}`)
		h.publish(harness.Await[thirdparty.KnativeService](h, "m-predictor"), "one")
		h.awaitReady("True", "")
	})
	t.Run("of a graph, whose Knative Service has no label", func(t *testing.T) {
		h := start(t)
		h.takeOver([]string{baseGraph, knative}, `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: g},
			spec: {template: {metadata: {labels: {serving.kserve.io/inferencegraph: g}, annotations: {`+scaling+`}}, spec: {containers: [{name: "", image: kserve/router, resources: {}}]}}}}`)
	})
}

func TestAnInheritedRouterStaysUntilItsGraphChanges(t *testing.T) {
	h := start(t)
	const meta = "{name: g, labels: {app: isvc.g, serving.kserve.io/inferencegraph: g}}"
	left := h.takeOver([]string{baseGraph, private}, `{apiVersion: apps/v1, kind: Deployment, metadata: `+meta+`,
		spec: {selector: {matchLabels: {app: isvc.g}}, template: {metadata: `+meta+`, spec: {containers: [{name: g, image: kserve/router}]}}}}`)
	h.RollOut(harness.Await[appsv1.Deployment](h, "g"))
	g := h.awaitGraph("True", "")
	h.AwaitAdopted(left...)

	h.Patch(g, steps(`{serviceUrl: "http://b"}`))
	harness.Await(h, "g", image("router:1"))
}
