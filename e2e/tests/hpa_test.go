//go:build e2e

package tests

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func TestHPAUnderLoadAddsPodsAndKeepsThemThroughAnEdit(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.MetricsServer)
	d := newTrafficFixture(t)
	d.scaleOnCPU()
	d.serve(d.model)
	load := d.inside(traffic.Order{Reconnect: true})
	d.awaitAnswers(load, "v1")

	require.Equal(t, []string{"v1", "v2"}, d.under(load, func() {
		d.awaitCount(predictorName(d.model), 3)
		d.requireAutoscalerHappy()
		d.release("v2", "", nil)
		d.waitFor(d.model, "to take the edit", func() bool { return true })
		require.EqualValues(t, 3, *d.deployment().Spec.Replicas)
		d.waitUntilSettled(d.model)
	}))
	d.awaitCount(predictorName(d.model), 1)
}

func TestHPAUnderLoadTakesOverFromTheActivator(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.MetricsServer)
	d := newTrafficFixture(t)
	d.scaleOnCPU()
	d.putToSleep(5 * time.Second)

	require.Equal(t, []string{"v1"}, d.under(d.inside(traffic.Order{}), func() {
		d.awaitCount(predictorName(d.model), 3)
		d.requireAutoscalerHappy()
	}))
	d.waitUntilAsleep()
	d.requireAutoscalerHappy()
}
