package isvc_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const (
	failedDownload = `initContainerStatuses: [{name: storage-initializer, state: {waiting: {reason: CrashLoopBackOff}},
		lastState: {terminated: {exitCode: 1, reason: Error, message: "s3://b/m holds no files"}}}]`
	noGPU = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}]`
)

func TestStatusOnTheWayToReady(t *testing.T) {
	h := start(t)
	waits := harness.Metric("berth_inferenceservice_time_to_ready_seconds")
	created := h.Apply(base)
	fresh, err := kstatus.Compute(created)
	require.NoError(t, err)
	assert.Equal(t, kstatus.InProgressStatus, fresh.Status, "before the controller has seen it")

	d := harness.Await[appsv1.Deployment](h, "m-predictor")
	pod := h.RunPod(d.Spec.Template, "initContainerStatuses: [{name: storage-initializer, state: {running: {}}}]")
	svc := h.awaitReady("Unknown", "DownloadingModel")
	assert.Equal(t, kstatus.InProgressStatus, h.Verdict(svc))
	assert.Equal(t, v1beta1.Loading, svc.Status.ModelStatus.States.Target)
	assert.Nil(t, svc.Status.Address, "nothing answers yet")

	h.Report(pod, harness.ReadyPod)
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.EqualValues(c, 1, svc.Status.ModelStatus.Copies.Total)
	})
	h.RollOut(d)
	svc = h.awaitReady("True", "")
	assert.Equal(t, kstatus.CurrentStatus, h.Verdict(svc))
	assert.Equal(t, "http://m-"+h.Namespace+".example.com", svc.Status.URL)
	assert.Equal(t, "http://m-predictor."+h.Namespace+".svc.cluster.local", svc.Status.Address.URL)
	assert.Equal(t, "sklearn", svc.Status.ClusterServingRuntimeName)
	assert.Equal(t, v1beta1.ModelStatus{
		TransitionStatus: v1beta1.UpToDate,
		States:           &v1beta1.ModelStates{Active: v1beta1.Loaded, Target: v1beta1.Loaded},
		Copies:           &v1beta1.ModelCopies{Total: 1},
	}, svc.Status.ModelStatus)
	h.AwaitEvents("InferenceServiceReady", "The service is ready")
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.EqualValues(c, 1, harness.Metric("berth_inferenceservices", h.Namespace, "True"))
		assert.Equal(c, waits+1, harness.Metric("berth_inferenceservice_time_to_ready_seconds"))
	})
}

func TestEachFaultHasItsOwnReasonAndClears(t *testing.T) {
	for reason, tc := range map[string]struct{ pod, deployment, message string }{
		"ModelDownloadFailed": {pod: failedDownload, message: "s3://b/m holds no files"},
		"Unschedulable":       {pod: noGPU, message: "Insufficient nvidia.com/gpu"},
		"OutOfMemory": {
			pod:     "containerStatuses: [{name: kserve-container, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]",
			message: "resources.limits.memory",
		},
		"QuotaExceeded": {
			deployment: `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: 'pods "m-1" is forbidden: exceeded quota: gpus'}]`,
			message:    "exceeded quota: gpus",
		},
	} {
		t.Run(reason, func(t *testing.T) {
			h := start(t)
			h.Apply(base)
			d := harness.Await[appsv1.Deployment](h, "m-predictor")
			pod := h.RunPod(d.Spec.Template, cmp.Or(tc.pod, "{}"))
			h.Report(d, cmp.Or(tc.deployment, "{}"))

			svc := h.awaitReady("False", reason, tc.message)
			assert.Equal(t, v1beta1.BlockedByFailedLoad, svc.Status.ModelStatus.TransitionStatus)
			assert.Contains(t, svc.Status.ModelStatus.LastFailureInfo.Message, tc.message)
			assert.Empty(t, h.During(h.Settle), "a fault is no loop")
			assert.EqualValues(t, 1, harness.Metric("berth_inferenceservices", h.Namespace, "False", reason))

			h.Report(pod, harness.ReadyPod)
			h.RollOut(d)
			assert.Nil(t, h.awaitReady("True", "").Status.ModelStatus.LastFailureInfo)
			h.AwaitEvents("InferenceServiceNotReady", reason+": ")
		})
	}
}

func TestAMissingRuntimeIsNamedUntilItArrives(t *testing.T) {
	h := start(t)
	failures := harness.Metric("controller_runtime_reconcile_errors_total")
	h.Apply(base, predictor("model: {runtime: absent}"))
	svc := h.awaitReady("False", "RuntimeNotRecognized", `"absent"`)
	assert.Equal(t, kstatus.FailedStatus, h.Verdict(svc))
	assert.Equal(t, v1beta1.RuntimeNotRecognized, svc.Status.ModelStatus.LastFailureInfo.Reason)
	assert.Equal(t, failures, harness.Metric("controller_runtime_reconcile_errors_total"), "a user's mistake is not the controller's error")

	h.Apply(sklearnRuntime, "{kind: ServingRuntime, metadata: {name: absent}}")
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	assert.Equal(t, "absent", h.awaitReady("True", "").Status.ServingRuntimeName)
	h.AwaitEvents("InferenceServiceNotReady", "RuntimeNotRecognized: ")
}

func TestARuntimeWakesOnlyItsUsers(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, "metadata: {name: other}", predictor("model: {modelFormat: {name: onnx}}"))
	for i := range 20 {
		h.Apply(base, fmt.Sprintf("metadata: {name: bystander%d}", i))
		harness.Await[networkingv1.Ingress](h, fmt.Sprintf("bystander%d", i))
	}
	h.Settle()
	h.Settle()

	before := harness.Metric("controller_runtime_reconcile_total")
	h.Apply(sklearnRuntime, "{metadata: {name: onnx}, spec: {supportedModelFormats: [{name: onnx, autoSelect: true}]}}")
	harness.Await[networkingv1.Ingress](h, "other")
	assert.Less(t, harness.Metric("controller_runtime_reconcile_total")-before, 20.0)
}

func TestABrokenTransformerIsNotReady(t *testing.T) {
	h := start(t)
	h.Apply(base, withTransformer)
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-transformer").Spec.Template,
		"containerStatuses: [{name: kserve-container, state: {waiting: {reason: ErrImagePull, message: 'pre:1 not found'}}}]")
	h.awaitReady("False", "ImagePullFailed", "transformer: ", "pre:1 not found")
}

func TestAChildThatTheAPIServerRefusesIsReported(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("model: {volumeMounts: [{name: nowhere, mountPath: /x}]}"))
	h.awaitReady("False", "InvalidSpec", "volumeMounts[0].name", "nowhere")
}

func TestReadyStaysTrueThroughARollingUpdate(t *testing.T) {
	h := start(t)
	h.serve()
	seen, err := h.Admin.Watch(h.Ctx, &v1beta1.InferenceServiceList{}, client.InNamespace(h.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: h.awaitReady("True", "").ResourceVersion}})
	require.NoError(t, err)
	defer seen.Stop()

	h.Apply(base, predictor("model: {runtimeVersion: '2'}"))
	d := harness.Await(h, "m-predictor", image("sklearn:2"))
	h.Surge(d)
	assert.Equal(t, kstatus.InProgressStatus, h.Verdict(h.awaitCondition(serving.Reconciling, "True", "RollingOut")))
	h.RollOut(d)
	last := h.awaitCondition(v1beta1.PredictorReady, "True", "NewReplicaSetAvailable")
	assert.Equal(t, kstatus.CurrentStatus, h.Verdict(last))

	for event := range seen.ResultChan() {
		require.NotEqual(t, watch.Error, event.Type)
		svc := event.Object.(*v1beta1.InferenceService)
		require.True(t, svc.Status.IsTrue(serving.Ready), "%+v", svc.Status.Conditions)
		if svc.ResourceVersion == last.ResourceVersion {
			break
		}
	}
}

func TestARolloutThatFindsNoGPU(t *testing.T) {
	h := start(t)
	h.RunPod(h.serve().Spec.Template, harness.ReadyPod)
	h.Apply(base, predictor("model: {runtimeVersion: '2'}"))
	d := harness.Await(h, "m-predictor", image("sklearn:2"))
	h.Surge(d)
	pod := h.RunPod(d.Spec.Template, `conditions: [{type: PodScheduled, status: "False", message: "no node matches the selector"}]`)
	svc := h.awaitCondition(serving.Reconciling, "True", "Unschedulable", "other pods keep serving")
	assert.NotContains(t, svc.Status.Condition(serving.Reconciling).Message, "Recreate", "which would not help")

	h.Report(pod, noGPU)
	svc = h.awaitCondition(serving.Reconciling, "True", "Unschedulable", "other pods keep serving", "spec.predictor.deploymentStrategy.type to Recreate")
	assert.True(t, svc.Status.IsTrue(serving.Ready))
	assert.Equal(t, &v1beta1.ModelStates{Active: v1beta1.Loaded, Target: v1beta1.FailedToLoad}, svc.Status.ModelStatus.States)

	h.Report(d, `conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]`)
	assert.Equal(t, kstatus.FailedStatus, h.Verdict(h.awaitReady("False", "Unschedulable", "other pods keep serving")))
}

const gateway = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: g},
	spec: {gatewayClassName: c, listeners: [{name: web, protocol: HTTP, port: 80}]}}`

func (h *fixture) useGateway(more string) {
	h.Configure("ingress", fmt.Sprintf(`{"enableGatewayApi": true, "kserveIngressGateway": "%s/g"%s}`, h.Namespace, more))
}

func (h *fixture) judgeRoutes(status, reason string, names ...string) {
	for _, name := range names {
		h.Report(harness.Await[gatewayv1.HTTPRoute](h, name), fmt.Sprintf(`parents: [{parentRef: {name: g}, controllerName: test.example/c,
			conditions: [{type: Accepted, status: %q, reason: %s, message: "as the Gateway says", lastTransitionTime: "2026-01-01T00:00:00Z"}]}]`, status, reason))
	}
}

func TestMovingToGatewayAPI(t *testing.T) {
	h := start(t)
	h.serve()
	h.useGateway(`, "pathTemplate": "/serving/{{ .Namespace }}/{{ .Name }}/"`)
	svc := h.awaitReady("False", "GatewayNotFound", h.Namespace+"/g")
	assert.NotEmpty(t, svc.Status.Address.URL)

	g := h.Apply(gateway)
	h.awaitReady("Unknown", "ParentStatusNotAvailable")
	h.judgeRoutes("False", "NotAllowedByListeners", "m")
	h.awaitReady("False", "NotAllowedByListeners", "as the Gateway says")
	harness.Await[networkingv1.Ingress](h, "m") // which still carries the traffic

	h.judgeRoutes("True", "Accepted", "m", "m-predictor", "m-path")
	h.awaitReady("True", "")
	harness.AwaitGone[networkingv1.Ingress](h, "m")
	assert.Empty(t, h.During(func() { h.Report(g, "addresses: [{value: 192.0.2.1}]") }), "a Gateway's status concerns no service")

	require.NoError(t, h.Admin.Delete(h.Ctx, g))
	h.awaitReady("False", "GatewayNotFound")
}

func TestTheClusterAddressIsPublishedWithoutAGateway(t *testing.T) {
	h := start(t)
	h.useGateway("")
	h.Apply(base)
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitCondition(v1beta1.PredictorReady, "True", "NewReplicaSetAvailable")
	assert.Contains(t, h.awaitReady("False", "GatewayNotFound").Status.Address.URL, "m-predictor.")
}
