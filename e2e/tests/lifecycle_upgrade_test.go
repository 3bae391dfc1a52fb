//go:build e2e

package tests

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const isvcLease = "kserve-controller-manager-leader-lock"

// valuesOf keeps two replicas only where the test needs a second.
func valuesOf(component string) []string {
	switch component {
	case stack.ManagerRelease:
		return []string{"--set", "replicas=2"}
	case stack.AgentRelease:
		return stack.AgentValues("")
	case stack.LLMRelease:
		return []string{"--set", "replicas=1"}
	case stack.CacheRelease:
		return []string{"--set", "replicas=1,jobNamespace="}
	}
	return nil
}

type installer func(ctx context.Context, chart string, flags ...string) error

// installOldVersion installs each chart as a release of its own, all at once. It returns the means to add another.
func (f *fixture) installOldVersion() (install installer) {
	if commit := os.Getenv("BERTH_UPGRADE_FROM"); commit == "" {
		install = f.distribution().install
	} else {
		old := f.clone(commit)
		install = func(ctx context.Context, chart string, flags ...string) error {
			return env.InstallComponentFrom(ctx, old, chart, flags...)
		}
	}
	var installs errgroup.Group
	for _, chart := range append([]string{stack.RuntimesRelease}, components...) {
		installs.Go(func() error { return install(f.t.Context(), chart, valuesOf(chart)...) })
	}
	require.NoError(f.t, installs.Wait())
	require.NoError(f.t, env.WaitForLLMWebhooks(f.t.Context()))
	f.prepare()
	return install
}

func TestModelsOutliveTheirManagers(t *testing.T) {
	f := newEmptyCluster(t)
	install := f.installOldVersion()
	f.apply("llm-iris.yaml", f.llmValues())
	llm := &v1alpha2.LLMInferenceService{ObjectMeta: f.meta("chat")}
	service := f.servePredictions(func(s *v1beta1.InferenceService) {
		s.Annotations = map[string]string{serving.AutoscalerClassAnnotation: "none"} // an HPA would add the second pod later
		s.Spec.Predictor.MinReplicas = new(int32(2))
		// The old version may be one that adds no such hook.
		s.Spec.Predictor.Model.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3}}}
	})
	f.waitUntilLLMSettles(llm)
	f.startTraffic(llmURL(llm.Name), 1)

	// holds waits until a manager's service says whether a newer template waits.
	holds := func(f *fixture, component string, want bool) {
		switch component {
		case stack.ManagerRelease:
			f.waitFor(service, "to tell of its template", func() bool { return service.Status.IsTrue(v1beta1.TemplatePending) == want })
		case stack.LLMRelease:
			require.NoError(f.t, env.WaitFor(f.t.Context(), llm, "to tell of its template", func() error {
				if llm.Status.IsTrue(v1beta1.TemplatePending) != want {
					return fmt.Errorf("its conditions are %+v", llm.Status.Conditions)
				}
				return nil
			}))
		}
	}
	upgrade := func(f *fixture, component string) {
		require.NoError(f.t, checkManagerPermissions(f.t.Context()), "before its log goes")
		require.NoError(f.t, env.InstallComponent(f.t.Context(), component, valuesOf(component)...))
		holds(f, component, true)
	}

	for _, component := range components {
		t.Run("upgrading and rolling back "+component, func(t *testing.T) {
			f := f.in(t)
			models, own, others := f.ownPodRuns(), f.podRuns(podsOf(component)...), f.podRunsOfOthers(component)
			upgrade(f, component)
			require.NotEqual(t, own, f.podRuns(podsOf(component)...))
			f.helm("rollback", component, "--wait")
			holds(f, component, false)
			require.Equal(t, models, f.ownPodRuns())
			require.Equal(t, others, f.podRunsOfOthers(component))
			f.requireNoFailedRequest()
		})
	}

	t.Run("upgrading in every state of a rollout", func(t *testing.T) {
		upgradeInEveryState(t, install)
		f.in(t).requireNoFailedRequest()
	})

	t.Run("releasing the template rolls the model", func(t *testing.T) {
		f := f.in(t)
		old := f.pods(service)
		upgrade(f, stack.ManagerRelease)
		f.annotate(service, v1beta1.ReleaseAnnotation, "1")
		for _, pod := range old {
			f.waitUntilGone(&pod)
		}
		f.waitUntilSettled(service)
		require.Nil(t, service.Status.Condition(v1beta1.TemplatePending))
		require.Equal(t, f.load(image.StorageInitializer), f.readyPod(service).Spec.InitContainers[0].Image)
		f.requireNoFailedRequest()
	})

	t.Run("killing the leader loses no service", func(t *testing.T) {
		f := f.in(t)
		crowd := newBareFixture(t)
		crowd.prepare()
		crowd.createWhileTheLeaderDies(50)
		f.requireNoFailedRequest()
	})

	t.Run("with every manager stopped, a deleted pod is replaced", func(t *testing.T) {
		f := f.in(t)
		require.NoError(t, checkManagerPermissions(t.Context()))
		f.kubectl("scale", "deployments", "--all", "--replicas=0", "--namespace", stack.BerthNamespace)
		for _, manager := range []string{stack.ManagerRelease, stack.LLMRelease, stack.CacheRelease} {
			require.NoError(t, env.WaitForNoPods(t.Context(), podsOf(manager)...))
		}
		for _, pod := range f.pods(service) { // one at a time, so that in the end only new pods answer
			require.NoError(t, env.Delete(t.Context(), &pod))
			f.waitUntilGone(&pod)
			require.NoError(t, env.WaitForRollout(t.Context(), f.namespace, predictorName(service)))
		}
		f.requireRightAnswers(service)
		f.requireNoFailedRequest()
	})
}

func (f *fixture) podRunsOfOthers(component string) (podRuns []map[string]podRun) {
	for _, other := range components {
		if other != component {
			podRuns = append(podRuns, f.podRuns(podsOf(other)...))
		}
	}
	return podRuns
}

// createWhileTheLeaderDies makes services whose pods fit no node, so that they cost the cluster little.
func (f *fixture) createWhileTheLeaderDies(count int) {
	leader, crash := f.crashableLeader()
	for i := range count {
		if i == count/2 {
			crash()
		}
		service := f.service("s3://none/none")
		service.Name, service.Spec.Predictor.NodeSelector = fmt.Sprint("one-of-many-", i), map[string]string{"absent": "true"}
		kube.Own(service)
		// A request that the dying replica was admitting fails, and its sender is told so.
		f.eventually("admission", func(ctx context.Context) error { return env.Create(ctx, service) })
	}
	f.eventually("a Deployment and a status for each", func(ctx context.Context) error {
		var services v1beta1.InferenceServiceList
		var deployments appsv1.DeploymentList
		require.NoError(f.t, env.List(ctx, &services, client.InNamespace(f.namespace)))
		require.NoError(f.t, env.List(ctx, &deployments, client.InNamespace(f.namespace)))
		seen := slices.DeleteFunc(services.Items, func(s v1beta1.InferenceService) bool { return s.Status.ObservedGeneration != s.Generation })
		if len(seen) != count || len(deployments.Items) != count {
			return fmt.Errorf("%d have a status, and %d a Deployment", len(seen), len(deployments.Items))
		}
		return nil
	})
	require.Positive(f.t, f.podRuns(podsOf(stack.ManagerRelease)...)[leader.Name].Restarts)
	require.NoError(f.t, env.Delete(f.t.Context(), leader), "so that no later check finds its restart")
}

// crashableLeader returns isvc-manager's leader, and a function that makes it crash while it holds the lease.
func (f *fixture) crashableLeader() (leader *corev1.Pod, crash func()) {
	var lease coordinationv1.Lease
	require.NoError(f.t, env.Get(f.t.Context(), types.NamespacedName{Namespace: stack.BerthNamespace, Name: isvcLease}, &lease))
	name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: stack.BerthNamespace, Name: name}}, f.crashable(name, "manager")
}

// crashable returns a function that makes a container of one of Berth's pods crash.
func (f *fixture) crashable(name, container string) (crash func()) {
	f.kubectl("debug", name, "--namespace", stack.BerthNamespace, "--target", container, "--profile", "restricted", "--image", f.load("e2e/internal/crasher"))
	call := func(ctx context.Context, path string) error {
		_, err := env.Kubectl(ctx, "get", "--raw", "/api/v1/namespaces/"+stack.BerthNamespace+"/pods/"+name+":9000/proxy"+path)
		return err
	}
	f.eventually("the crasher", func(ctx context.Context) error { return call(ctx, "/ready") })
	return func() {
		_ = call(f.t.Context(), "/crash") // it may die before it answers
	}
}

// llmValues are for manifests in which the example server stands in for a language model's.
func (f *fixture) llmValues() map[string]string {
	return map[string]string{
		"Namespace": f.namespace, "Model": f.uploadModel(), "Server": f.load(image.ExampleServer),
	}
}

func llmURL(name string) string {
	return "http://" + name + "-kserve-workload-svc:8000/v1/models/iris:predict"
}
