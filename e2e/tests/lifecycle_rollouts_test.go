//go:build e2e

package tests

import (
	"context"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// upgradeInEveryState has the old version take a service into each state, and then upgrades the managers and the activator.
func upgradeInEveryState(t *testing.T, installOld installer) {
	f := newBareFixture(t)
	f.prepare()
	require.NoError(t, installOld(t.Context(), stack.ActivatorRelease, "--set", "scaleDownDelay=2"))
	services := f.startEveryState()
	inherited, group := f.inherit(), f.serveGroup()
	canary, failed, promoted, asleep := services["canary"], services["failed"], services["promoted"], services["asleep"]
	canary.awaitCanary(v1beta1.ReasonSplitting, 10)
	failed.awaitCanary(v1beta1.ReasonCanaryFailed, 0)
	asleep.waitUntilAsleep()
	for _, s := range []*trafficFixture{failed, promoted} {
		s.waitFor(s.model, "to have one pod", func() bool { return len(s.pods(s.model)) == 1 })
	}
	canary.awaitAnswers(canary.inside(traffic.Order{}), "v1", "v2")

	pods := f.ownPodRuns()
	require.Equal(t, []string{"v1", "v2"}, canary.under(canary.inside(traffic.Order{}), func() {
		for _, component := range []string{stack.ManagerRelease, stack.LLMRelease} {
			require.NoError(t, env.InstallComponent(t.Context(), component, valuesOf(component)...))
		}
		require.NoError(t, env.InstallActivator(t.Context()))
		f.awaitRecords(len(services) + 2)
	}))
	require.Equal(t, pods, f.ownPodRuns())

	require.InDelta(t, 200, canary.send(canary.inside(traffic.Order{Callers: 8, Each: 250}))["v2"], 40)
	failed.awaitCanary(v1beta1.ReasonCanaryFailed, 0)
	f.waitUntilLLMSettles(group)
	f.waitFor(inherited, "to keep KServe's template", func() bool {
		return inherited.Status.IsTrue(v1beta1.TemplatePending) && inherited.Status.IsTrue(serving.Ready)
	})
	for name, want := range map[string]string{"plain": "v1", "failed": "v1", "promoted": "v2", "asleep": "v1"} {
		s := services[name]
		require.Equal(t, map[string]int{want: 20}, s.send(s.inside(traffic.Order{Each: 20})), name)
	}
}

// startEveryState returns services that are on their way to the state that each is named after.
func (f *fixture) startEveryState() map[string]*trafficFixture {
	program, err := trafficgenImage()
	require.NoError(f.t, err)
	caller, err := env.StartCaller(f.t.Context(), f.namespace, program)
	require.NoError(f.t, err)
	services := map[string]*trafficFixture{}
	for _, name := range []string{"plain", "canary", "failed", "promoted", "asleep"} {
		model := stack.TrafficgenService(f.meta(name), program)
		if services[name] = (&trafficFixture{f, model, caller}); name == "asleep" {
			stack.LetSleep(model, time.Second)
		}
		f.create(model)
	}
	for _, s := range services {
		f.waitUntilReady(s.model)
	}
	services["canary"].release("v2", "", new(int64(10)))
	services["failed"].release("v2", "the weights are corrupt", new(int64(50)))
	promoted := services["promoted"]
	promoted.release("v2", "", new(int64(50)))
	promoted.awaitCanary(v1beta1.ReasonSplitting, 50)
	promoted.release("v2", "", nil)
	return services
}

// inherit gives a running manager a service with KServe's children. It leaves them alone until they have their owner.
func (f *fixture) inherit() *v1beta1.InferenceService {
	values := f.llmValues()
	values["Peer"], values["Initializer"], values["Router"], values["File"] = f.load(image.Peer), "", "", ""
	objects, err := kube.Render(f.testdata("kserve-running.yaml"), values)
	require.NoError(f.t, err)
	owner, deployment, service := objects[0], objects[1], objects[2]
	for _, obj := range []client.Object{deployment, service, owner} {
		obj.SetNamespace(f.namespace)
		require.NoError(f.t, env.Create(f.t.Context(), obj, client.FieldOwner("manager")))
	}
	for _, child := range []client.Object{service, deployment} {
		f.edit(child, func() {
			child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		})
	}
	inherited := &v1beta1.InferenceService{ObjectMeta: f.meta(owner.GetName())}
	f.waitUntilSettled(inherited)
	return inherited
}

// awaitRecords waits until the managers have a record of that many workloads.
func (f *fixture) awaitRecords(count int) {
	f.eventually("the workloads' records", func(ctx context.Context) error {
		var records appsv1.ControllerRevisionList
		err := env.List(ctx, &records, client.InNamespace(f.namespace), client.HasLabels{"berth.serving.kserve.io/history-of"})
		if err == nil && len(records.Items) < count {
			return fmt.Errorf("there are %d", len(records.Items))
		}
		return err
	})
}
