//go:build e2e

package tests

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// besideNeighbours skips a slow test unless it was asked for. Otherwise it installs the neighbours,
// whose logs are printed if the test fails.
func besideNeighbours(t *testing.T, neighbours ...stack.Neighbour) {
	t.Helper()
	if wanted, _ := strconv.ParseBool(os.Getenv("BERTH_TEST_NEIGHBOURS")); !wanted {
		t.Skip("this is slow: run `make neighbours`, or set BERTH_TEST_NEIGHBOURS=1")
	}
	for _, n := range neighbours {
		t.Cleanup(func() {
			if t.Failed() {
				env.Diagnose(t.Context(), t.Output(), n.Namespace)
			}
		})
		require.NoError(t, env.EnsureNeighbour(context.WithoutCancel(t.Context()), n))
	}
}

// childOfKind names the predictor's object of a neighbour's kind.
func (f *fixture) childOfKind(service *v1beta1.InferenceService, apiVersion, kind string) *unstructured.Unstructured {
	child := &unstructured.Unstructured{}
	child.SetAPIVersion(apiVersion)
	child.SetKind(kind)
	child.SetNamespace(f.namespace)
	child.SetName(predictorName(service))
	return child
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

// awaitPods waits until the model has this many pods, all of them ready, whatever runs them.
func (d *trafficFixture) awaitPods(want int) {
	d.t.Helper()
	d.eventually(fmt.Sprint(want, " ready pods"), func(context.Context) error {
		pods := d.pods(d.model)
		all := len(pods)
		if ready := len(slices.DeleteFunc(pods, func(p corev1.Pod) bool { return !kube.PodReady(p) })); all != want || ready != want {
			return fmt.Errorf("%d of %d are ready", ready, all)
		}
		return nil
	})
}

// scaleOnCPU gives the model up to three pods, a target that a few callers exceed, and no wait before it shrinks.
func (d *trafficFixture) scaleOnCPU() {
	d.model.Spec.Predictor.MaxReplicas = 3
	d.model.Spec.Predictor.ScaleTarget = new(int32(50))
	d.model.Spec.Predictor.AutoScaling = &v1beta1.AutoScalingSpec{Behavior: shrinkAtOnce()}
}

func shrinkAtOnce() *autoscalingv2.HorizontalPodAutoscalerBehavior {
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(0))}}
}

// requireAutoscalerHappy waits until the status reports no fault of the autoscaler.
func (d *trafficFixture) requireAutoscalerHappy() {
	d.t.Helper()
	d.waitFor(d.model, "to have a working autoscaler", func() bool {
		return isSettled(d.model) && d.model.Status.Condition(v1beta1.AutoscalerReady) == nil
	})
}
