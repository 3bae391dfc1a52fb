//go:build e2e

package tests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func (f *fixture) needActivator() {
	f.t.Helper()
	require.NoError(f.t, env.Ensure(context.WithoutCancel(f.t.Context()), stack.ActivatorRelease, env.InstallActivator))
}

var trafficgenImage = sync.OnceValues(func() (string, error) {
	tag, err := env.LoadProgram(context.Background(), stack.Trafficgen)
	return tag.String(), err
})

// A trafficFixture is a fixture with a service that runs trafficgen, not yet created, and a pod that calls it.
type trafficFixture struct {
	*fixture
	model  *v1beta1.InferenceService
	caller stack.Caller
}

func newTrafficFixture(t *testing.T) *trafficFixture {
	t.Helper()
	d := &trafficFixture{fixture: newFixture(t)}
	d.needActivator()
	image, err := trafficgenImage()
	require.NoError(t, err)
	d.model = stack.TrafficgenService(d.meta("m"), image)
	d.caller, err = env.StartCaller(t.Context(), d.namespace, image)
	require.NoError(t, err)
	return d
}

// inside and outside lead to the model's Service, and to its Ingress or HTTPRoute.
func (d *trafficFixture) inside(o traffic.Order) traffic.Order {
	if o.Address = predictorName(d.model); o.Kind == traffic.GRPC {
		o.Address += fmt.Sprint(":", traffic.GRPCPort)
	}
	return o
}

func (d *trafficFixture) outside(o traffic.Order) traffic.Order {
	o.Address, o.Host = stack.Gateway.Service+"."+stack.Gateway.Namespace, strings.TrimPrefix(d.model.Status.URL, "http://")
	return o
}

func (d *trafficFixture) ask(path string, o traffic.Order) map[string]int {
	d.t.Helper()
	tally, err := d.caller.Ask(d.t.Context(), path, o)
	require.NoError(d.t, err)
	return tally.Outcomes
}

func (d *trafficFixture) send(o traffic.Order) map[string]int {
	d.t.Helper()
	return d.ask(traffic.SendPath, o)
}

// awaitAnswers repeats an order until it has exactly these outcomes, since proxies hear of a change late.
func (d *trafficFixture) awaitAnswers(o traffic.Order, want ...string) {
	d.t.Helper()
	o.Callers, o.Each = 8, 10
	d.eventually(fmt.Sprint("the answers ", want), func(context.Context) error {
		if got := d.send(o); !slices.Equal(want, slices.Sorted(maps.Keys(got))) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

// requireShares sends a number of requests, a multiple of four. Each answer must get its percentage within the given points.
func (d *trafficFixture) requireShares(o traffic.Order, requests int, percent map[string]int, points float64) {
	d.t.Helper()
	o.Callers, o.Each = 4, requests/4
	got := d.send(o)
	d.t.Log(got)
	require.Equal(d.t, slices.Sorted(maps.Keys(percent)), slices.Sorted(maps.Keys(got)))
	for answer, want := range percent {
		require.InDelta(d.t, want, 100*float64(got[answer])/float64(requests), points, "the share of %s", answer)
	}
}

// under sends requests from before act until after it, and returns their distinct outcomes.
func (d *trafficFixture) under(load traffic.Order, act func()) []string {
	d.t.Helper()
	count := func() (n int) {
		for _, some := range d.ask(traffic.TallyPath, traffic.Order{}) {
			n += some
		}
		return n
	}
	more := func() {
		goal := count() + 100
		d.eventually("further requests", func(context.Context) error {
			if n := count(); n < goal {
				return fmt.Errorf("there have been %d", n)
			}
			return nil
		})
	}
	load.Callers, load.Pause = 4, 25*time.Millisecond
	d.ask(traffic.StartPath, load)
	more()
	act()
	more()
	outcomes := d.ask(traffic.StopPath, traffic.Order{})
	d.t.Log(outcomes)
	return slices.Sorted(maps.Keys(outcomes))
}

func (d *trafficFixture) deployment() *appsv1.Deployment {
	d.t.Helper()
	stored := &appsv1.Deployment{ObjectMeta: d.meta(predictorName(d.model))}
	require.NoError(d.t, env.Get(d.t.Context(), client.ObjectKeyFromObject(stored), stored))
	return stored
}

func (f *fixture) awaitCount(deployment string, want int32) {
	f.t.Helper()
	stored := &appsv1.Deployment{ObjectMeta: f.meta(deployment)}
	require.NoError(f.t, env.WaitFor(f.t.Context(), stored, fmt.Sprintf("to have %d ready pods", want), func() error {
		if *stored.Spec.Replicas != want || stored.Status.Replicas != want || stored.Status.ReadyReplicas != want {
			return fmt.Errorf("it wants %d, and has %+v", *stored.Spec.Replicas, stored.Status)
		}
		return nil
	}))
}

func (d *trafficFixture) waitUntilAsleep() {
	d.t.Helper()
	d.awaitCount(predictorName(d.model), 0)
	require.NoError(d.t, env.WaitUntilAsleep(d.t.Context(), d.model))
}
