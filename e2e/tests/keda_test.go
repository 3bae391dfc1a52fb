//go:build e2e

package tests

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func TestKEDAScalesFromZeroAndBack(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.KEDA)
	d := newTrafficFixture(t)
	d.scaleOnQueue()
	d.model.Annotations[serving.UseActivatorAnnotation] = "false"
	d.serve(d.model)
	scaledObject := d.hurryKEDA()
	d.awaitCount(predictorName(d.model), 0)
	d.waitUntilSettled(d.model)

	d.setQueueDepth(12)
	d.awaitCount(predictorName(d.model), 3)
	d.requireAutoscalerHappy()
	d.awaitAnswers(d.outside(traffic.Order{}), "v1")

	d.setQueueDepth(0)
	d.awaitCount(predictorName(d.model), 0)
	d.waitUntilSettled(d.model)

	require.NoError(t, env.Delete(t.Context(), d.model))
	d.waitUntilGone(scaledObject)
	d.waitUntilGone(&appsv1.Deployment{ObjectMeta: d.meta(predictorName(d.model))})
}

func TestKEDAWakesAModelForTheActivator(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.KEDA)
	d := newTrafficFixture(t)
	d.scaleOnQueue()
	d.serve(stack.LetSleep(d.model, 5*time.Second))
	d.hurryKEDA()
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")

	for range 2 {
		d.waitUntilAsleep()
		require.Equal(t, map[string]int{"v1": 20}, d.send(d.inside(traffic.Order{Callers: 20})))
	}

	t.Log("KEDA's trigger wakes it too, with no request")
	d.waitUntilAsleep()
	d.setQueueDepth(8)
	d.awaitCount(predictorName(d.model), 2)
	d.requireAutoscalerHappy()
	require.Equal(t, map[string]int{"v1": 20}, d.send(d.inside(traffic.Order{Callers: 20})))
	d.setQueueDepth(0)
	d.waitUntilAsleep()
}

// KEDA's webhook refuses a ScaledObject whose workload has an HPA, or has no request for a resource that a trigger names.
func TestKEDAAdmitsASwitchOfAutoscaler(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.MetricsServer, stack.KEDA)
	d := newTrafficFixture(t)
	d.scaleOnCPU()
	d.model.Annotations = map[string]string{serving.AutoscalerClassAnnotation: string(v1beta1.AutoscalerKEDA)}
	d.serve(d.model)
	load := d.inside(traffic.Order{Reconnect: true})
	d.awaitAnswers(load, "v1")

	require.Equal(t, []string{"v1"}, d.under(load, func() {
		d.awaitCount(predictorName(d.model), 3)
		pods := d.ownPodRuns()
		for _, class := range []v1beta1.AutoscalerClass{v1beta1.AutoscalerHPA, v1beta1.AutoscalerKEDA} {
			d.annotate(d.model, serving.AutoscalerClassAnnotation, string(class))
			d.awaitOneHPA(class)
			d.requireAutoscalerHappy()
		}
		require.Equal(t, pods, d.ownPodRuns())
	}))
	require.Empty(t, d.events(d.model, corev1.EventTypeWarning, "InferenceServiceNotReady"))
}

// awaitOneHPA waits until the namespace's only HPA is the one that the class leads to.
func (d *trafficFixture) awaitOneHPA(class v1beta1.AutoscalerClass) {
	d.t.Helper()
	want := map[v1beta1.AutoscalerClass]string{v1beta1.AutoscalerHPA: "InferenceService", v1beta1.AutoscalerKEDA: "ScaledObject"}[class]
	d.eventually("the HPA of a "+want, func(ctx context.Context) error {
		var hpas autoscalingv2.HorizontalPodAutoscalerList
		if err := env.List(ctx, &hpas, client.InNamespace(d.namespace)); err != nil {
			return err
		}
		var owners []string
		for _, hpa := range hpas.Items {
			owners = append(owners, metav1.GetControllerOf(&hpa).Kind)
		}
		if !slices.Equal(owners, []string{want}) {
			return fmt.Errorf("the HPAs belong to %q", owners)
		}
		return nil
	})
}

// setQueueDepth stands in for Prometheus with a file, which answers every query alike.
func (f *fixture) setQueueDepth(depth int) {
	f.t.Helper()
	f.upload(f.key("prometheus/api/v1/query"),
		fmt.Appendf(nil, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [0, "%d"]}]}}`, depth))
}

// scaleOnQueue has KEDA run a pod for every five in a queue, which starts empty.
func (d *trafficFixture) scaleOnQueue() {
	d.t.Helper()
	d.setQueueDepth(0)
	d.model.Annotations = map[string]string{serving.AutoscalerClassAnnotation: string(v1beta1.AutoscalerKEDA)}
	p := &d.model.Spec.Predictor
	p.MinReplicas, p.MaxReplicas = new(int32(0)), 3
	p.AutoScaling = &v1beta1.AutoScalingSpec{Behavior: shrinkAtOnce(), Metrics: []v1beta1.MetricSpec{{
		Type: v1beta1.ExternalMetric,
		External: &v1beta1.ExternalMetricSource{
			Metric: v1beta1.ExternalMetricQuery{Backend: "prometheus", ServerAddress: stack.HTTPURL(d.key("prometheus")), Query: "sum(queue_depth)"},
			Target: v1beta1.MetricTarget{Type: v1beta1.ValueTarget, Value: new(v1beta1.MetricQuantity("5"))},
		},
	}}}
}

// hurryKEDA returns the model's ScaledObject, having cut KEDA's waits of 30 s and 5 minutes. Berth
// sets neither field, so it must leave them.
func (d *trafficFixture) hurryKEDA() client.Object {
	d.t.Helper()
	scaledObject := d.childOfKind(d.model, "keda.sh/v1alpha1", "ScaledObject")
	require.NoError(d.t, env.Patch(d.t.Context(), scaledObject, mergePatch(`{"spec": {"pollingInterval": 1, "cooldownPeriod": 1}}`)))
	return scaledObject
}
