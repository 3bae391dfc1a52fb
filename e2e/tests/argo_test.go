//go:build e2e

package tests

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func (d *trafficFixture) rollout() client.Object {
	return d.childOfKind(d.model, "argoproj.io/v1alpha1", "Rollout")
}

// tellArgo patches the Rollout's status, which is how Argo's own tools promote and abort.
func (d *trafficFixture) tellArgo(status string) {
	d.t.Helper()
	require.NoError(d.t, env.Status().Patch(d.t.Context(), d.rollout(), mergePatch(`{"status": `+status+`}`)))
}

func (d *trafficFixture) awaitReason(reason string) {
	d.t.Helper()
	d.waitFor(d.model, "to report "+reason, func() bool {
		return slices.ContainsFunc(d.model.Status.Conditions, func(c serving.Condition) bool { return c.Reason == reason })
	})
}

func TestArgoRolloutsPausesPromotesAndAborts(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.ArgoRollouts)
	d := newTrafficFixture(t)
	d.model.Annotations = map[string]string{v1beta1.WorkloadAnnotation: "Rollout", v1beta1.RolloutStepsAnnotation: `[{"setWeight": 50}, {"pause": {}}]`}
	d.model.Spec.Predictor.MinReplicas = new(int32(2))
	d.waitUntilSettled(d.serve(d.model))
	load := d.inside(traffic.Order{Reconnect: true})
	d.awaitAnswers(load, "v1")

	require.Equal(t, []string{"v1", "v2", "v3"}, d.under(load, func() {
		d.release("v2", "", nil)
		d.awaitReason("RolloutPaused")
		require.True(t, d.model.Status.IsTrue(serving.Ready))
		d.awaitAnswers(load, "v1", "v2")
		d.tellArgo(`{"pauseConditions": null}`)
		d.waitUntilSettled(d.model)
		d.awaitAnswers(load, "v2")

		d.release("v3", "", nil)
		d.awaitReason("RolloutPaused")
		d.awaitAnswers(load, "v2", "v3")
		d.tellArgo(`{"abort": true}`)
		d.awaitReason("RolloutDegraded")
		d.awaitAnswers(load, "v2")
		d.release("v2", "", nil)
		d.waitUntilSettled(d.model)
	}))
}

func TestArgoRolloutsTakesOverFromADeploymentAndBack(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.MetricsServer, stack.ArgoRollouts)
	d := newTrafficFixture(t)
	d.scaleOnCPU()
	d.serve(d.model)
	load := d.inside(traffic.Order{Reconnect: true})
	d.awaitAnswers(load, "v1")

	require.Equal(t, []string{"v1"}, d.under(load, func() {
		deployment := d.deployment()
		d.annotate(d.model, v1beta1.WorkloadAnnotation, "Rollout")
		d.waitUntilGone(deployment)
		d.awaitPods(3)
		d.requireAutoscalerHappy()

		d.annotate(d.model, v1beta1.WorkloadAnnotation, "")
		d.waitUntilGone(d.rollout())
		d.awaitCount(predictorName(d.model), 3)
	}))
}

func TestArgoRolloutsSleepsAndWakes(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.ArgoRollouts)
	d := newTrafficFixture(t)
	d.model.Annotations = map[string]string{v1beta1.WorkloadAnnotation: "Rollout"}
	d.serve(stack.LetSleep(d.model, 5*time.Second))
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")
	for range 2 {
		d.awaitPods(0)
		require.NoError(t, env.WaitUntilAsleep(t.Context(), d.model))
		require.Equal(t, map[string]int{"v1": 20}, d.send(d.inside(traffic.Order{Callers: 20})))
	}
}
