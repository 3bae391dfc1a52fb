// Package enginetest shows tests of a kind's renderer what the engine makes of its spec.
package enginetest

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/serving/engine"
)

// Start returns the plan for a workload of which nothing exists yet.
func Start(t testing.TB, spec *engine.Spec) engine.Result {
	t.Helper()
	result, err := engine.Plan(spec, &engine.Observed{Slots: make([]engine.ObservedSlot, len(spec.Slots))}, time.Unix(0, 0))
	require.NoError(t, err)
	return result
}

// Applied returns the children that a plan applies, by kind and name.
func Applied(result engine.Result) map[string]any {
	children := map[string]any{}
	for _, step := range slices.Concat(result.Steps, result.Traffic.Steps) {
		if step.Action == engine.Apply {
			children[reflect.TypeOf(step.Object).Elem().Name()+" "+step.Object.GetName()] = step.Object
		}
	}
	return children
}
