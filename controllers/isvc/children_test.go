package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

type hpa = autoscalingv2.HorizontalPodAutoscaler

func TestASettledServiceCostsNoRequest(t *testing.T) {
	h := start(t)
	h.Apply(s3Secret)
	h.Apply(accountWithSecret)
	h.Apply(base, withTransformer, predictor("serviceAccountName: models"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-transformer"))
	h.awaitReady("True", "")

	assert.Empty(t, h.During(h.Settle), "another reconcile")
	assert.Empty(t, harness.Writes(h.During(h.Restart)), "a restart")
	assert.Empty(t, h.During(h.Settle), "a reconcile after the restart")
}

func TestOtherControllersFieldsCauseNoWrite(t *testing.T) {
	h := start(t)
	d := h.serve()
	children := []client.Object{harness.Await[corev1.Service](h, "m-predictor"), harness.Await[hpa](h, "m-predictor"), harness.Await[networkingv1.Ingress](h, "m")}
	assert.Empty(t, h.During(func() {
		for _, child := range children {
			h.Patch(child, "metadata: {annotations: {other.example/seen: 'yes'}, labels: {other: 'yes'}}")
		}
	}))

	// An edit of a Deployment starts a rollout, which status reports; the Deployment stays as it is.
	requests := h.During(func() {
		h.Patch(d, "{metadata: {annotations: {other.example/seen: 'yes'}}, spec: {replicas: 3, template: {metadata: {annotations: {restartedAt: now}}}}}")
		h.awaitCondition(serving.Reconciling, "True", "RollingOut")
	})
	assert.NotContains(t, strings.Join(requests, "\n"), "/deployments/")

	h.Apply(base, predictor("model: {runtimeVersion: '2'}"))
	d = harness.Await(h, "m-predictor", image("sklearn:2"))
	assert.EqualValues(t, 3, *d.Spec.Replicas)
	assert.Equal(t, "now", d.Spec.Template.Annotations["restartedAt"])
}

func TestDriftIsRepaired(t *testing.T) {
	h := start(t)
	d := h.serve()
	service, scaler := harness.Await[corev1.Service](h, "m-predictor"), harness.Await[hpa](h, "m-predictor")

	h.Stop() // so that nothing but the objects themselves can tell
	d.Spec.Template.Spec.Containers[0].Image = "tampered"
	require.NoError(t, h.Admin.Update(h.Ctx, d))
	h.Patch(service, "spec: {selector: {extra: label}}")
	h.Patch(harness.Await[networkingv1.Ingress](h, "m"), "metadata: {labels: null}")
	require.NoError(t, h.Admin.Delete(h.Ctx, scaler))
	h.StartManager()

	harness.Await(h, "m-predictor", image("sklearn:1"))
	harness.Await(h, "m-predictor", func(c *assert.CollectT, s *corev1.Service) {
		assert.Equal(c, map[string]string{"app": "isvc.m-predictor"}, s.Spec.Selector)
	})
	harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) { assert.Contains(c, i.Labels, v1beta1.ServiceLabel) })
	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[hpa](h, "m-predictor")))
	harness.Await[hpa](h, "m-predictor")
}

func TestAForeignObjectIsNeverOverwritten(t *testing.T) {
	for name, labels := range map[string]string{"unseen by the cache": "{}", "labelled like ours": "{serving.kserve.io/inferenceservice: m}"} {
		t.Run(name, func(t *testing.T) {
			h := start(t)
			foreign := h.Apply("{apiVersion: v1, kind: Service, metadata: {name: m-predictor, labels: " + labels + "}, spec: {ports: [{port: 5432}]}}")
			h.Apply(base)
			h.awaitReady("False", "NameTaken", "Service m-predictor already exists")
			assert.Equal(t, foreign.GetResourceVersion(), harness.Await[corev1.Service](h, "m-predictor").ResourceVersion)

			require.NoError(t, h.Admin.Delete(h.Ctx, foreign))
			h.Settle()
			h.awaitReady("Unknown", "Starting")
		})
	}
}

// No garbage collector runs here, which is as if it had missed the deletion.
func TestAnEarlierNamesakesChildrenGiveWay(t *testing.T) {
	h := start(t)
	earlier := h.Apply(base, withTransformer)
	harness.Await[networkingv1.Ingress](h, "m")
	require.NoError(t, h.Admin.Delete(h.Ctx, earlier))

	svc := h.Apply(base)
	h.awaitReady("Unknown", "Starting")
	harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, svc.GetUID(), d.OwnerReferences[0].UID)
	})
	harness.AwaitGone[appsv1.Deployment](h, "m-transformer")
	harness.AwaitGone[corev1.Service](h, "m-transformer")
}

func TestWhatIsNoLongerRenderedIsPruned(t *testing.T) {
	h := start(t)
	h.Apply(base, withTransformer)
	harness.Await[hpa](h, "m-transformer")
	harness.Await[networkingv1.Ingress](h, "m")

	h.Apply(base, "metadata: {labels: {networking.kserve.io/visibility: cluster-local}}")
	harness.AwaitGone[appsv1.Deployment](h, "m-transformer")
	harness.AwaitGone[corev1.Service](h, "m-transformer")
	harness.AwaitGone[hpa](h, "m-transformer")
	harness.AwaitGone[networkingv1.Ingress](h, "m")
	assert.Nil(t, h.awaitReady("Unknown", "Starting").Status.Condition(v1beta1.TransformerReady))
}

func TestStopAndResume(t *testing.T) {
	h := start(t)
	h.serve()
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, object("ClusterServingRuntime")))
	h.awaitReady("False", "NoSupportingRuntime")

	h.Apply(base, annotate(serving.StopAnnotation, "True"))
	svc := h.awaitReady("False", "Stopped")
	assert.True(t, svc.Status.IsTrue(serving.Stopped))
	assert.Empty(t, svc.Status.URL)
	harness.AwaitGone[appsv1.Deployment](h, "m-predictor")
	harness.AwaitGone[networkingv1.Ingress](h, "m")

	h.Apply(sklearnRuntime)
	h.serve(annotate(serving.StopAnnotation, "false"))
}

func TestStrategyCanChangeEitherWay(t *testing.T) {
	h := start(t)
	h.Configure("deploy", `{"deploymentRolloutStrategy": {"defaultRollout": {"maxSurge": "1", "maxUnavailable": 0}}}`)
	assert.Equal(t, "1", h.serve().Spec.Strategy.RollingUpdate.MaxSurge.String())
	for _, strategy := range []appsv1.DeploymentStrategyType{"Recreate", "RollingUpdate"} {
		h.Apply(base, predictor(fmt.Sprintf("deploymentStrategy: {type: %s}", strategy)))
		harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) { assert.Equal(c, strategy, d.Spec.Strategy.Type) })
	}
}

func TestLongNamesAreShortened(t *testing.T) {
	h := start(t)
	h.Namespace = h.NewNamespace((h.Namespace + strings.Repeat("n", 30))[:30])
	names := []string{strings.Repeat("a", 40), strings.Repeat("b", 62) + "x", strings.Repeat("b", 62) + "y"}
	hosts := map[string]bool{}
	for _, name := range names {
		h.Apply(base, withTransformer, "metadata: {name: "+name+"}")
		for _, rule := range harness.Await[networkingv1.Ingress](h, name).Spec.Rules {
			label, _, _ := strings.Cut(rule.Host, ".")
			assert.LessOrEqual(t, len(label), 63)
			hosts[rule.Host] = true
			harness.Await[appsv1.Deployment](h, rule.HTTP.Paths[0].Backend.Service.Name)
		}
	}
	assert.Len(t, hosts, 9, "every service and component has a host of its own")
	harness.Await[appsv1.Deployment](h, names[0]+"-transformer")
}

func TestDeletion(t *testing.T) {
	h := start(t)
	h.serve()
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, object("ClusterServingRuntime")))
	h.Stop()
	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(base)))
	harness.AwaitGone[v1beta1.InferenceService](h, "m") // with neither a runtime nor a manager
	h.StartManager()

	const model = `{apiVersion: serving.kserve.io/v1alpha1, kind: TrainedModel, metadata: {name: t, labels: {inferenceservice: m}},
		spec: {inferenceService: m, model: {storageUri: "s3://b/t", framework: sklearn, memory: 1Gi}}}`
	svc := h.Apply(base, "metadata: {finalizers: [inferenceservice.finalizers]}")
	h.Apply(model)
	other := "metadata: {namespace: " + h.NewNamespace(h.Namespace+"-other") + "}"
	h.Apply(base, other)
	elsewhere := h.Apply(model, other)
	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	harness.AwaitGone[v1beta1.InferenceService](h, "m")
	harness.AwaitGone[v1alpha1.TrainedModel](h, "t")
	assert.NoError(t, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(elsewhere), elsewhere))
}

func TestOrphansAreAdoptedWithoutARestart(t *testing.T) {
	h := start(t)
	before := h.serve()
	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(base)))
	harness.AwaitGone[v1beta1.InferenceService](h, "m")
	h.Stop()
	// This is what garbage collection does for --cascade=orphan.
	for _, child := range []client.Object{before, harness.Await[corev1.Service](h, "m-predictor"), harness.Await[hpa](h, "m-predictor"), harness.Await[networkingv1.Ingress](h, "m")} {
		h.Patch(child, "metadata: {ownerReferences: null}")
	}
	h.StartManager()

	svc := h.Apply(base)
	after := harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		require.Len(c, d.OwnerReferences, 1)
		assert.Equal(c, svc.GetUID(), d.OwnerReferences[0].UID)
	})
	assert.Equal(t, before.Spec.Template, after.Spec.Template)
}

func TestTrafficMovesOnlyToWhatServes(t *testing.T) {
	h := start(t)
	h.RunPod(h.serve().Spec.Template, harness.ReadyPod)
	leadsTo := func(service string, port int) {
		h.Settle()
		harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) {
			assert.Equal(c, service, i.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name)
		})
		harness.Await(h, "m-predictor", func(c *assert.CollectT, s *corev1.Service) {
			assert.Equal(c, port, s.Spec.Ports[0].TargetPort.IntValue())
		})
	}

	h.Apply(base, withTransformer, predictor("model: {ports: [{containerPort: 9000}]}"))
	transformer := harness.Await[appsv1.Deployment](h, "m-transformer")
	leadsTo("m-predictor", 8080)
	h.RollOut(transformer)
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template, harness.ReadyPod)
	leadsTo("m-transformer", 9000)

	// From here on a transformer that fails is an outage, and no reason to pass it by.
	h.Report(transformer, "{readyReplicas: 0, availableReplicas: 0}")
	h.awaitReady("Unknown", "Starting")
	leadsTo("m-transformer", 9000)
}

func TestAnUnresolvedServiceCanBeMadePrivate(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, predictor("model: {runtime: absent}"), "metadata: {labels: {networking.kserve.io/visibility: cluster-local}}")
	harness.AwaitGone[networkingv1.Ingress](h, "m")
	harness.Await[appsv1.Deployment](h, "m-predictor")
}
