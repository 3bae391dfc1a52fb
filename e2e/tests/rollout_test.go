//go:build e2e

package tests

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berth-serving/berth/e2e/internal/traffic"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

func TestKubectlWaitsUntilReady(t *testing.T) {
	t.Parallel()
	kubectl, err := env.Cluster.Kubectl()
	if err != nil {
		t.Skip(err)
	}
	f := newFixture(t)
	service := f.service(f.uploadModel())
	f.create(service)

	require.NoError(t, command.Run(exec.CommandContext(t.Context(), kubectl,
		"--kubeconfig", env.Cluster.Kubeconfig(), "--cache-dir", t.TempDir(), "--namespace", f.namespace,
		"wait", "--for=condition=Ready", "--timeout", kube.Patience.String(), "isvc/"+service.Name)))
	require.True(t, kube.PodReady(f.onlyPod(service)), "kubectl returned before the pod was ready")
}

func TestReadyStaysTrueThroughARollingUpdate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.serve(f.service(f.uploadModel()))
	old := f.readyPod(service)

	f.changePod(service)
	history := f.watchUntilSettled(service)
	for _, status := range history {
		require.True(t, status.IsTrue(serving.Ready), "%+v", status.Conditions)
	}
	require.True(t, slices.ContainsFunc(history, func(s serving.Status) bool { return s.IsTrue(serving.Reconciling) }), "no status showed the rollout")
	require.NotEqual(t, old.UID, f.readyPod(service).UID)
	f.requireRightAnswers(service)
}

// Trafficgen does not handle SIGTERM, so it exits at once.
func TestRollingUpdateLosesNothingWithNoSetting(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.model.Spec.Predictor.MinReplicas = new(int32(2))
	d.waitUntilSettled(d.serve(d.model))
	// A connection straight to a pod lasts until that exits, and only the server could close it safely.
	for i, load := range []traffic.Order{d.inside(traffic.Order{Reconnect: true}), d.outside(traffic.Order{})} {
		before, after := fmt.Sprint("v", i+1), fmt.Sprint("v", i+2)
		d.awaitAnswers(load, before)
		old := d.pods(d.model)
		require.Equal(t, []string{before, after}, d.under(load, func() {
			d.release(after, "", nil)
			for _, pod := range old {
				d.waitUntilGone(&pod)
			}
		}))
	}
}

func TestRolloutThatFindsNoFreeGPU(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addGPU()
	service := f.serve(f.serviceOnGPU())
	old := f.readyPod(service)

	f.changePod(service)
	f.waitFor(service, "to report the blocked rollout", func() bool {
		c := service.Status.Condition(serving.Reconciling)
		return c != nil && c.Reason == "Unschedulable" && strings.Contains(c.Message, "Insufficient "+string(f.gpu())) &&
			strings.Contains(c.Message, "predictor.deploymentStrategy.type to Recreate")
	})
	t.Log(service.Status.Condition(serving.Reconciling).Message)
	require.True(t, service.Status.IsTrue(serving.Ready))
	f.requireRightAnswers(service)
	require.Equal(t, old.UID, f.readyPod(service).UID)

	f.edit(service, func() {
		service.Spec.Predictor.DeploymentStrategy = &appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	})
	f.waitUntilSettled(service)
	require.NotEqual(t, old.UID, f.readyPod(service).UID)
	f.requireRightAnswers(service)
}

// changePod makes a harmless edit that needs a new pod.
func (f *fixture) changePod(service *v1beta1.InferenceService) {
	f.t.Helper()
	f.edit(service, func() { service.Spec.Predictor.Model.Env = []corev1.EnvVar{{Name: "EDITED", Value: "true"}} })
}

// watchUntilSettled returns every status since the given version of the service. Polling could miss one.
func (f *fixture) watchUntilSettled(service *v1beta1.InferenceService) (history []serving.Status) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), kube.Patience)
	defer cancel()
	watcher, err := env.Watch(ctx, &v1beta1.InferenceServiceList{}, client.InNamespace(f.namespace),
		client.MatchingFields{"metadata.name": service.Name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: service.ResourceVersion}})
	require.NoError(f.t, err)
	defer watcher.Stop()

	for event := range watcher.ResultChan() {
		version, ok := event.Object.(*v1beta1.InferenceService)
		require.True(f.t, ok, "the watch ended with %v, after %+v", event.Object, history)
		history = append(history, version.Status.Status)
		if isSettled(version) {
			return history
		}
	}
	require.FailNow(f.t, "the service did not settle", "%+v", history)
	return nil
}
