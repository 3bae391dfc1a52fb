//go:build e2e

package tests

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// release edits the model to answer with a name, or with a fault to crash, and to give that revision a share.
func (d *trafficFixture) release(name, fault string, percent *int64) {
	d.t.Helper()
	d.edit(d.model, func() {
		p := &d.model.Spec.Predictor
		p.Containers[0].Env = []corev1.EnvVar{{Name: traffic.NameVariable, Value: name}, {Name: traffic.FaultVariable, Value: fault}}
		p.CanaryTrafficPercent = percent
	})
}

func (d *trafficFixture) awaitCanary(reason string, share int64) {
	d.t.Helper()
	d.waitFor(d.model, "to have a canary that is "+reason, func() bool {
		c, targets := d.model.Status.Condition(v1beta1.CanaryReady), d.model.Status.Components[v1beta1.PredictorComponent].Traffic
		return c != nil && c.Reason == reason && *targets[0].Percent == share
	})
	require.True(d.t, d.model.Status.IsTrue(serving.Ready))
}

// podOf returns the pod that answers with a name.
func (d *trafficFixture) podOf(name string) *corev1.Pod {
	d.t.Helper()
	pods := slices.DeleteFunc(d.pods(d.model), func(p corev1.Pod) bool { return p.Spec.Containers[0].Env[0].Value != name })
	require.Len(d.t, pods, 1)
	return &pods[0]
}

func (d *trafficFixture) requireATenthThenPromotion(way func(traffic.Order) traffic.Order) {
	d.t.Helper()
	d.awaitAnswers(way(traffic.Order{}), "v1")
	d.release("v2", "", new(int64(10)))
	d.awaitCanary(v1beta1.ReasonSplitting, 10)
	d.awaitAnswers(way(traffic.Order{}), "v1", "v2")
	got := d.send(way(traffic.Order{Callers: 8, Each: 250}))
	d.t.Log(got)
	require.Equal(d.t, 2000, got["v1"]+got["v2"])
	require.InDelta(d.t, 200, got["v2"], 60)

	old, canary := d.podOf("v1"), d.podOf("v2")
	require.Equal(d.t, []string{"v1", "v2"}, d.under(way(traffic.Order{}), func() {
		d.berth(0, "rollout", "promote", d.model.Name)
		d.waitUntilGone(old)
	}))
	d.waitUntilSettled(d.model)
	require.Equal(d.t, map[string]int{"v2": 100}, d.send(way(traffic.Order{Each: 100})))
	require.Equal(d.t, canary.UID, d.onlyPod(d.model).UID)
}

func TestACanaryGetsItsShareAndIsPromoted(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.serve(d.model)
	d.requireATenthThenPromotion(d.inside)
}

func TestNamedCanariesGetTheirSharesAndOneIsPromoted(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	// Named canaries need a predictor with a model, so trafficgen takes the place of the runtime's server.
	image, uri := d.model.Spec.Predictor.Containers[0].Image, d.uploadModel()
	answering := func(name string) *v1beta1.ModelSpec {
		model := d.service(uri).Spec.Predictor.Model
		model.Image, model.Env = image, []corev1.EnvVar{{Name: traffic.NameVariable, Value: name}}
		return model
	}
	d.model = d.service(uri)
	spec := &d.model.Spec
	spec.Predictor.Model = answering("stable")
	spec.Canary = []v1beta1.CanarySpec{
		{TrafficPercent: 20, Predictor: v1beta1.PredictorSpec{Name: "blue", Model: answering("blue")}},
		{TrafficPercent: 10, Predictor: v1beta1.PredictorSpec{Name: "green", Model: answering("green")}},
	}
	d.serve(d.model)
	d.awaitNamedShares(map[string]int32{"blue": 20, "green": 10})
	// Promotion renames the predictor's Service, so only the public address lasts through it.
	public := d.outside(traffic.Order{})
	d.awaitAnswers(public, "blue", "green", "stable")
	d.requireShares(public, 2000, map[string]int{"stable": 70, "blue": 20, "green": 10}, 2)

	old, blue, green := d.podOf("stable"), d.podOf("blue"), d.podOf("green")
	require.Equal(t, []string{"blue", "green", "stable"}, d.under(public, func() {
		d.edit(d.model, func() {
			spec.Predictor.Name, spec.Predictor.Model, spec.Canary = "blue", answering("blue"), spec.Canary[1:]
		})
		d.waitUntilGone(old)
	}))
	d.waitUntilSettled(d.model)
	d.awaitNamedShares(map[string]int32{"green": 10})
	d.requireShares(public, 500, map[string]int{"blue": 90, "green": 10}, 2)
	require.Equal(t, blue.UID, d.podOf("blue").UID)
	require.Equal(t, green.UID, d.podOf("green").UID)
}

func (d *trafficFixture) awaitNamedShares(want map[string]int32) {
	d.t.Helper()
	d.waitFor(d.model, fmt.Sprint("to give its canaries ", want), func() bool {
		got := map[string]int32{}
		for _, canary := range d.model.Status.CanaryStatuses {
			got[canary.Name] = canary.TrafficPercent
		}
		return d.model.Status.IsTrue(v1beta1.CanaryPredictorReady) && maps.Equal(want, got)
	})
}

func TestACanaryIsRolledBackOrCrashes(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.serve(d.model)
	d.awaitAnswers(d.outside(traffic.Order{}), "v1")
	stable := d.podOf("v1")

	require.Equal(t, []string{"v1", "v2"}, d.under(d.outside(traffic.Order{}), func() {
		d.release("v2", "", new(int64(50)))
		d.awaitCanary(v1beta1.ReasonSplitting, 50)
		d.awaitAnswers(d.outside(traffic.Order{}), "v1", "v2")
		canary := d.podOf("v2")
		require.Contains(t, d.berth(0, "rollout", "list"), "has 50% of the traffic")
		d.berth(0, "rollout", "abort", d.model.Name)
		d.awaitCanary(v1beta1.ReasonRolledBack, 0)
		d.waitUntilGone(canary)
	}))

	require.Equal(t, []string{"v1"}, d.under(d.outside(traffic.Order{}), func() {
		d.release("v3", "the weights are corrupt", new(int64(50)))
		d.awaitCanary(v1beta1.ReasonCanaryFailed, 0)
	}))
	require.Contains(t, d.model.Status.Condition(v1beta1.CanaryReady).Message, "the weights are corrupt")
	require.Contains(t, d.berth(1, "status", d.model.Name), "Cause:  CanaryFailed")
	require.Contains(t, d.berth(2, "rollout", "promote", d.model.Name), "is not ready")
	d.eventually("the Event of the failure", func(context.Context) error {
		if len(d.events(d.model, corev1.EventTypeWarning, v1beta1.ReasonCanaryFailed)) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	require.Equal(t, stable.UID, d.podOf("v1").UID)

	d.annotate(d.model, serving.StopAnnotation, "true")
	d.waitUntilGone(stable)
	d.annotate(d.model, serving.StopAnnotation, "false")
	d.awaitAnswers(d.inside(traffic.Order{}), "v1")
	d.waitUntilReady(d.model)
	d.awaitCanary(v1beta1.ReasonCanaryFailed, 0)
}
