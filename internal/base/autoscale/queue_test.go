package autoscale

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/testing/property"
)

// A watched is a Queue whose counts are applied.
type watched struct {
	Queue
	now      time.Time
	replicas int32
}

func (w *watched) after(d time.Duration, f Fleet) int32 {
	for range d / QueueInterval {
		w.now, f.Replicas = w.now.Add(QueueInterval), w.replicas
		w.replicas = w.Observe(w.now, f)
	}
	return w.replicas
}

func watch(replicas int32) *watched { return &watched{now: time.Unix(1e9, 0), replicas: replicas} }

func TestPodsThatAreStartingCount(t *testing.T) {
	w, swamped := watch(1), Fleet{Engines: []EngineLoad{{Running: 30, Waiting: 500, CacheUse: 1}}}
	first := w.after(time.Minute, swamped)
	assert.Greater(t, first, int32(1))
	assert.Equal(t, first, w.after(10*time.Minute, swamped), "the same load starts no further pod")
}

func TestAFullCacheAddsAPodBeforeAnyRequestWaits(t *testing.T) {
	assert.Equal(t, int32(2), watch(1).after(time.Minute, Fleet{Engines: []EngineLoad{{Running: 3, CacheUse: 0.95}}}))
}

func TestAnEngineWithoutACacheGaugeScalesOnItsQueue(t *testing.T) {
	w := watch(1)
	assert.Equal(t, int32(1), w.after(time.Minute, Fleet{Engines: []EngineLoad{{Running: 4}}}), "it may have room for more")
	assert.Equal(t, int32(1), w.after(QueueInterval, Fleet{Engines: []EngineLoad{{Running: 4, Waiting: 1}}}))
	assert.Greater(t, w.after(time.Minute, Fleet{Engines: []EngineLoad{{Running: 4}}, Queued: 4}), int32(1))
}

func TestPodsGoOneAtATimeAndOnlyIfAllAreHeard(t *testing.T) {
	w, idle := watch(4), Fleet{Engines: make([]EngineLoad, 4)}
	assert.Equal(t, int32(4), w.after(time.Hour, Fleet{Engines: idle.Engines[:3], Silent: true}))
	assert.Equal(t, int32(4), w.after(downDelay-QueueInterval, idle))
	assert.Equal(t, int32(3), w.after(downInterval, idle))
	assert.Equal(t, int32(1), w.after(time.Hour, idle))
}

func TestNoReadingMovesTheCountFarAtOnce(t *testing.T) {
	engines := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) EngineLoad {
		return EngineLoad{rapid.IntRange(0, 1e6).Draw(t, "waiting"), rapid.IntRange(0, 300).Draw(t, "running"), rapid.Float64Range(0, 5).Draw(t, "cache")}
	}), 0, 4)
	property.Check(t, func(t *rapid.T) {
		w := watch(4)
		for seen := range slices.Values(rapid.SliceOf(engines).Draw(t, "looks")) {
			before := w.replicas
			got := w.after(QueueInterval, Fleet{Engines: seen})
			require.GreaterOrEqual(t, got, max(before-1, 1))
			require.LessOrEqual(t, got, int32(4*5))
		}
	})
}
