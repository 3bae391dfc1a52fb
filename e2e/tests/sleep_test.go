//go:build e2e

package tests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// putToSleep creates the model, and returns once it sleeps and its address leads to the activator.
func (d *trafficFixture) putToSleep(idle time.Duration) {
	d.t.Helper()
	d.serve(stack.LetSleep(d.model, idle))
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")
	d.waitUntilAsleep()
}

func TestACycleOfSleepAndWakeLosesNoRequest(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.putToSleep(time.Second)
	first := d.deployment().Generation
	for cycle := range 20 {
		require.Equal(t, map[string]int{"v1": 1}, d.send(d.inside(traffic.Order{})), "cycle %d", cycle)
		// The next request comes as soon as the count is zero, while the pod may still be stopping.
		stored := d.deployment()
		require.NoError(t, env.WaitFor(t.Context(), stored, "to go to zero", func() error {
			if *stored.Spec.Replicas > 0 {
				return fmt.Errorf("it wants %d pods", *stored.Spec.Replicas)
			}
			return nil
		}))
	}
	require.Equal(t, first+40, d.deployment().Generation)
}

func TestAnyRequestWakesAModel(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	server := &d.model.Spec.Predictor.Containers[0]
	server.Env = append(server.Env, corev1.EnvVar{Name: traffic.FaultVariable, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: "fault"}, Key: "fault", Optional: new(true),
	}}})
	d.putToSleep(2 * time.Second)

	for _, tc := range []struct {
		name  string
		order traffic.Order
		want  map[string]int
	}{
		{"200 at once", d.inside(traffic.Order{Callers: 200}), map[string]int{"v1": 200}},
		{"gRPC", d.inside(traffic.Order{Kind: traffic.GRPC}), map[string]int{"grpc": 1}},
		{"a stream through the Ingress that outlasts the idle time", d.outside(traffic.Order{Kind: traffic.Stream, Hold: 5 * time.Second}), map[string]int{"stream": 1}},
	} {
		asleep := d.deployment().Generation
		require.Equal(t, tc.want, d.send(tc.order), tc.name)
		require.Equal(t, asleep+1, d.deployment().Generation, "%s: one wake-up, and no sleep yet", tc.name)
		d.waitUntilAsleep()
	}

	d.create(&corev1.ConfigMap{ObjectMeta: d.meta("fault"), Data: map[string]string{"fault": "the weights are corrupt"}})
	refusal := fmt.Sprint(d.send(d.inside(traffic.Order{})))
	require.Regexp(t, `503, Retry-After \d+: .*the model cannot start: .*the weights are corrupt`, refusal)
	require.Regexp(t, `Unavailable.*the weights are corrupt`, fmt.Sprint(d.send(d.inside(traffic.Order{Kind: traffic.GRPC}))))
}

func TestAGraphWakesATransformerThatWakesItsPredictor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.needActivator()
	service := stack.LetSleep(f.service(f.uploadModel()), time.Second)
	service.Spec.Transformer = &v1beta1.TransformerSpec{PodSpec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "kserve-container", Image: f.load(image.ExampleTransformer), ReadinessProbe: &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 10},
		Resources: corev1.ResourceRequirements{Requests: smallRequests()},
	}}}}
	service.Spec.Transformer.MinReplicas = new(int32(0))
	graph := &v1alpha1.InferenceGraph{ObjectMeta: f.meta("chain")}
	graph.Spec.Nodes = map[string]v1alpha1.InferenceRouter{"root": {RouterType: v1alpha1.Sequence, Steps: []v1alpha1.InferenceStep{{}}}}
	graph.Spec.Nodes["root"].Steps[0].ServiceName = service.Name
	f.create(graph)
	f.serve(service)
	f.awaitCount(graph.Name, 1)
	f.awaitCount(service.Name+"-transformer", 0)
	f.awaitCount(predictorName(service), 0)

	cm := quiz.Flowers[0]
	flower := map[string]float64{"sepal_length_mm": cm[0] * 10, "sepal_width_mm": cm[1] * 10, "petal_length_mm": cm[2] * 10, "petal_width_mm": cm[3] * 10}
	answer, err := postOnce[predictions](t.Context(), f, graph.Name, "/", map[string]any{"instances": []any{flower}})
	require.NoError(t, err)
	require.Equal(t, []string{"Iris " + quiz.Species[0]}, answer.Predictions)
}

func TestConcurrencySetsTheCount(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	p := &d.model.Spec.Predictor
	p.ScaleMetric, p.ScaleTarget, p.MaxReplicas = new(v1beta1.MetricConcurrency), new(int32(4)), 5
	d.serve(d.model)
	d.waitUntilGone(&autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: d.meta(predictorName(d.model))})
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")

	d.ask(traffic.StartPath, d.inside(traffic.Order{Kind: traffic.Stream, Callers: 11, Hold: time.Second}))
	d.awaitCount(predictorName(d.model), 3)
	require.Equal(t, []string{"stream"}, slices.Collect(maps.Keys(d.ask(traffic.StopPath, traffic.Order{}))))
	d.awaitCount(predictorName(d.model), 1)
}

// TestWithoutTheActivator removes it and changes a setting, so no other test runs meanwhile.
func TestWithoutTheActivator(t *testing.T) {
	f := newFixture(t)
	f.needActivator()
	f.configure(stack.Settings{Routing: stack.ByHTTPRoute})
	t.Cleanup(func() { require.NoError(t, env.InstallActivator(context.WithoutCancel(t.Context()))) })

	t.Run("an HTTPRoute splits a canary's traffic", func(t *testing.T) {
		t.Parallel()
		d := newTrafficFixture(t)
		d.model.Annotations = map[string]string{serving.UseActivatorAnnotation: "false"}
		d.serve(d.model)
		d.requireATenthThenPromotion(d.outside)
	})
	t.Run("it loses a replica and is uninstalled", func(t *testing.T) {
		t.Parallel()
		d := newTrafficFixture(t)
		d.putToSleep(time.Second)
		loseAReplica(d)
		d.waitUntilAsleep()
		d.helm("uninstall", stack.ActivatorRelease)
		require.EqualValues(t, 1, *d.deployment().Spec.Replicas)
		d.awaitAnswers(d.inside(traffic.Order{}), "v1")
		d.waitFor(d.model, "to miss the activator", func() bool {
			return d.model.Status.Condition(serving.Sleeping).Reason == serving.ReasonNoActivator
		})
	})
}

// loseAReplica makes the one that leads crash during streams, and then deletes it under load.
func loseAReplica(d *trafficFixture) {
	require.NoError(d.t, env.WaitForRollout(d.t.Context(), stack.BerthNamespace, "berth-activator"))
	var pods corev1.PodList
	require.NoError(d.t, env.List(d.t.Context(), &pods, client.InNamespace(stack.BerthNamespace), client.MatchingLabels{"app.kubernetes.io/name": stack.ActivatorRelease}))
	ready := slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return !kube.PodReady(p) })
	require.Len(d.t, ready, 2)
	leader := slices.MinFunc(ready, func(a, b corev1.Pod) int { return strings.Compare(a.Status.PodIP, b.Status.PodIP) })

	const streams = 32
	crash, ended := d.crashable(leader.Name, stack.ActivatorRelease), make(chan traffic.Tally, 1)
	go func() {
		tally, err := d.caller.Ask(d.t.Context(), traffic.SendPath, d.inside(traffic.Order{Kind: traffic.Stream, Callers: streams, Hold: 5 * time.Second}))
		assert.NoError(d.t, err)
		ended <- tally
	}()
	d.awaitCount(predictorName(d.model), 1)
	crash()
	outcomes := (<-ended).Outcomes
	require.True(d.t, 0 < outcomes["stream"] && outcomes["stream"] < streams, "the other replica's streams go on: %v", outcomes)
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")

	require.Equal(d.t, []string{"v1"}, d.under(d.inside(traffic.Order{}), func() {
		require.NoError(d.t, env.Delete(d.t.Context(), &leader))
		d.waitUntilGone(&leader)
	}))
}
