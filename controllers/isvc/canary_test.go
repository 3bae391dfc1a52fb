package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/serving/workload"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const alt = "m-predictor-alt"

func version(tag string) string { return predictor("model: {image: 'sklearn:" + tag + "'}") }

func percent(n int) string { return predictor(fmt.Sprint("canaryTrafficPercent: ", n)) }

func selects(app string) func(*assert.CollectT, *corev1.Service) {
	return func(c *assert.CollectT, s *corev1.Service) {
		assert.Equal(c, map[string]string{"app": app}, s.Spec.Selector)
	}
}

// run gives a Deployment its pods.
func (h *fixture) run(d *appsv1.Deployment) *appsv1.Deployment {
	h.T.Helper()
	for range *d.Spec.Replicas {
		h.RunPod(d.Spec.Template, harness.ReadyPod)
	}
	return h.RollOut(d)
}

// awaitCanary also requires that the service is Ready, and returns the predictor's status.
func (h *fixture) awaitCanary(status metav1.ConditionStatus, reason string, share int64, inMessage ...string) v1beta1.ComponentStatus {
	h.T.Helper()
	return harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		harness.HasCondition(c, svc, &svc.Status.Status, v1beta1.CanaryReady, status, reason, inMessage...)
		assert.True(c, svc.Status.IsTrue(v1beta1.PredictorReady))
		p := svc.Status.Components[v1beta1.PredictorComponent]
		assert.Equal(c, []v1beta1.TrafficTarget{
			{RevisionName: p.LatestCreatedRevision, LatestRevision: new(true), Percent: &share},
			{RevisionName: p.LatestRolledoutRevision, LatestRevision: new(false), Percent: new(100 - share), Tag: "prev"},
		}, p.Traffic)
	}).Status.Components[v1beta1.PredictorComponent]
}

func TestACanaryIsPromotedWithItsPods(t *testing.T) {
	h := start(t)
	three := []string{class("none"), predictor("minReplicas: 3")}
	stable := h.run(h.serve(three...))
	h.Apply(base, append(three, version("2"), percent(30))...)
	h.awaitCanary("Unknown", v1beta1.ReasonCanaryStarting, 0)
	harness.Await(h, "m-predictor", selects("isvc.m-predictor"))

	canary := h.run(harness.Await(h, alt, image("sklearn:2"), replicas(1)))
	split := h.awaitCanary("True", v1beta1.ReasonSplitting, 25, "about 25% of the connections")
	assert.NotContains(t, harness.Await[corev1.Service](h, "m-predictor").Spec.Selector, "app")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(base, append(three, version("2"), percent(5))...)
	h.awaitCanary("True", v1beta1.ReasonSplitting, 0, "none of the requests") // nearer to 5% than 25% is

	h.Apply(base, append(three, version("2"))...)
	h.awaitCanary("True", v1beta1.ReasonPromoting, 0)
	assert.Equal(t, stable.Spec, harness.Await[appsv1.Deployment](h, "m-predictor").Spec, "stable capacity stays")
	h.RollOut(harness.Await(h, alt, replicas(3)))
	harness.Await(h, "m-predictor", selects("isvc."+alt))
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		p := svc.Status.Components[v1beta1.PredictorComponent]
		assert.Nil(c, svc.Status.Condition(v1beta1.CanaryReady))
		assert.Equal(c, []string{split.LatestCreatedRevision, split.LatestRolledoutRevision}, []string{p.LatestRolledoutRevision, p.PreviousRolledoutRevision})
		assert.Len(c, p.Traffic, 1)
	})
	h.AwaitEvents("CanaryPromoted", "predictor: revision "+split.LatestCreatedRevision)
	harness.AwaitGone[appsv1.Deployment](h, "m-predictor") // after its drain
	assert.Equal(t, canary.Spec.Template, harness.Await[appsv1.Deployment](h, alt).Spec.Template)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(base, append(three, version("3"))...)
	h.run(harness.Await(h, alt, image("sklearn:3"))) // an ordinary rolling update
	h.Apply(base, append(three, version("4"), percent(30))...)
	h.awaitCanary("Unknown", v1beta1.ReasonCanaryStarting, 0, "the pods of an earlier one")
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &corev1.Pod{}, client.InNamespace(h.Namespace), client.MatchingLabels(stable.Spec.Selector.MatchLabels)))
	harness.Await(h, "m-predictor", image("sklearn:4"))

	// A Service that is made anew leads to the stable revision.
	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[corev1.Service](h, "m-predictor")))
	harness.Await(h, "m-predictor", selects("isvc."+alt))
	harness.Await(h, alt, image("sklearn:3"))
}

func TestACanaryThatFailsGoesToZero(t *testing.T) {
	t.Run("by a crash", func(t *testing.T) {
		h := start(t)
		h.run(h.serve())
		h.Apply(base, version("2"), percent(50))
		canary := harness.Await[appsv1.Deployment](h, alt)
		pod := h.RunPod(canary.Spec.Template, harness.ReadyPod)
		h.RollOut(canary)
		h.awaitCanary("True", v1beta1.ReasonSplitting, 50)
		h.Report(pod, strings.Replace(crashedPod, "bad weights", "bad weights.", 1))
		h.Report(pod, `{conditions: [{type: Ready, status: "False"}]}`)
		h.awaitCanary("False", v1beta1.ReasonCanaryFailed, 0, "bad weights; it gets no traffic")
		h.AwaitEvents(v1beta1.ReasonCanaryFailed, "predictor: revision")

		h.Report(pod, harness.ReadyPod)
		h.Configure("storageInitializer", `{"image": "initializer:2"}`)
		h.Restart()
		h.Settle()
		h.awaitCanary("False", v1beta1.ReasonCanaryFailed, 0)
		harness.Await(h, "m-predictor", selects("isvc.m-predictor"))

		h.Apply(base, version("3"), percent(50))
		h.awaitCanary("Unknown", v1beta1.ReasonCanaryStarting, 0)
	})
	t.Run("by its deadline", func(t *testing.T) {
		h := start(t)
		h.run(h.serve())
		h.Apply(base, version("2"), percent(50), annotate(v1beta1.CanaryDeadlineAnnotation, "1s"))
		h.awaitCanary("False", v1beta1.ReasonCanaryDeadline, 0, "within 1s")
		h.AwaitEvents(v1beta1.ReasonCanaryDeadline, "predictor: revision")
		harness.Await(h, "m-predictor", image("sklearn:1"))
	})
}

func TestRoutesAndTheActivatorGetExactWeights(t *testing.T) {
	h := start(t)
	h.Configure("ingress", fmt.Sprintf(`{"enableGatewayApi": true, "kserveIngressGateway": "%s/g"}`, h.Namespace))
	h.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: g}, spec: {gatewayClassName: c, listeners: [{name: http, port: 80, protocol: HTTP}]}}`)
	weights := func(want map[string]int32) func(*assert.CollectT, *gatewayv1.HTTPRoute) {
		return func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
			got := map[string]int32{}
			for _, ref := range route.Spec.Rules[0].BackendRefs {
				got[string(ref.Name)] = ptr.Deref(ref.Weight, 1)
			}
			assert.Equal(c, want, got)
		}
	}
	h.Apply(base)
	h.run(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitCondition(v1beta1.PredictorReady, "True", workload.ReasonAvailable)
	h.Apply(base, version("2"), percent(10))
	h.awaitCanary("Unknown", v1beta1.ReasonCanaryStarting, 0)
	harness.Await(h, "m", weights(map[string]int32{"m-predictor": 1}))
	h.run(harness.Await[appsv1.Deployment](h, alt))
	h.awaitCanary("True", v1beta1.ReasonSplitting, 10, "10% of the requests through the HTTPRoute, and none")
	harness.Await(h, "m", weights(map[string]int32{"m-predictor-pods": 90, alt + "-pods": 10}))

	h.StartActivator()
	h.Enter("m-predictor")
	h.awaitCanary("True", v1beta1.ReasonSplitting, 10, "10% of all requests, except on connections")
	split := func(want activation.Canary) func(*assert.CollectT, activation.ServiceConfig) {
		return func(c *assert.CollectT, config activation.ServiceConfig) {
			assert.Equal(c, want.Percent > 0, config.Canary.Trial != "", "it is judged while it has a share")
			want.Trial = config.Canary.Trial
			require.Equal(c, want, config.Canary)
		}
	}
	h.AwaitActivatorConfig("m-predictor", split(activation.Canary{Pods: alt + "-pods", Percent: 10}))

	h.Apply(base, version("2"), percent(0))
	h.awaitCanary("False", v1beta1.ReasonRolledBack, 0)
	harness.Await(h, "m", weights(map[string]int32{"m-predictor": 1}))
	h.AwaitActivatorConfig("m-predictor", split(activation.Canary{}))
	harness.Await(h, "m-predictor", image("sklearn:1"))
}

func TestACanaryWithMorePortsIsFoundUnderTheStableNames(t *testing.T) {
	h := start(t)
	h.run(h.serve())
	h.Apply(base, percent(50), predictor("model: {ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 8081}]}"))
	h.run(harness.Await[appsv1.Deployment](h, alt))
	h.awaitCanary("True", v1beta1.ReasonSplitting, 50)
	assert.Equal(t, harness.Await[corev1.Service](h, "m-predictor").Spec.Ports, harness.Await[corev1.Service](h, alt+"-pods").Spec.Ports)

	h.Apply(base, predictor("model: {ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 8081}]}"))
	harness.Await(h, "m-predictor", selects("isvc."+alt), func(c *assert.CollectT, s *corev1.Service) { assert.Len(c, s.Spec.Ports, 2) })
}
