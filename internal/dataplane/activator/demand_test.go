package activator

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
)

func TestTheCountRisesAtOnceAndFallsAfterTheDelay(t *testing.T) {
	const delay, smoothing = 20 * time.Second, 5
	for metric, busy := range map[serving.RequestMetric]usage{serving.Concurrency: {Concurrency: 30.1, RPS: 999}, serving.RPS: {Concurrency: 999, RPS: 30.1}} {
		now, scale := time.Unix(0, 0), activation.Scale{Metric: metric, PerPod: 10, Max: 8}
		d := newDemand(now)
		after := func(seconds int, u usage, complete bool) replicaRange {
			for range seconds {
				now = now.Add(time.Second)
				d.observe(now, scale, u, complete, delay)
			}
			return d.counts(now, scale, delay)
		}
		assert.Equal(t, replicaRange{3, 8}, after(smoothing, busy, true), "a new leader takes no pod away")
		assert.Equal(t, replicaRange{3, 3}, after(20, busy, true))
		assert.Equal(t, replicaRange{3, 3}, after(19, usage{}, true))
		assert.Equal(t, replicaRange{1, 1}, after(smoothing+1, usage{}, true))
		assert.Equal(t, replicaRange{1, 8}, after(1, usage{}, false), "nor does one that misses a replica")
	}
}

func TestTheFirstSleepWaitsForProxies(t *testing.T) {
	start, scale := time.Unix(0, 0), activation.Scale{}
	d, opts := newDemand(start), &Options{IdleTimeout: time.Second, DrainPeriod: 10 * time.Second}
	idleAt := func(second, sinceRequest time.Duration) bool {
		now := start.Add(second * time.Second)
		d.observe(now, scale, usage{Idle: sinceRequest * time.Second}, true, 0)
		return d.isIdle(now, scale, opts)
	}
	assert.False(t, idleAt(9, 9))
	assert.True(t, idleAt(10, 10))
	assert.False(t, idleAt(11, 0))
	assert.True(t, idleAt(12, 1), "a later sleep waits only for the idle time")
}

func TestCountsStayWithinTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	for range 200 {
		now, scale := time.Unix(0, 0), activation.Scale{Metric: serving.RPS, PerPod: random.Int32N(5), Min: random.Int32N(4), Max: random.Int32N(9)}
		d := newDemand(now)
		for range 50 {
			now = now.Add(time.Second)
			d.observe(now, scale, usage{RPS: []float64{0, 3, 20, 1e18}[random.IntN(4)]}, random.IntN(20) > 0, 5*time.Second)
			got := d.counts(now, scale, 5*time.Second)
			require.True(t, max(scale.Min, 1) <= got.least && got.least <= got.most && got.most <= max(scale.Max, scale.Min, 1), "%+v gives %+v", scale, got)
		}
	}
}

func TestAMeterAveragesOverATick(t *testing.T) {
	at := func(ms int) time.Time { return time.UnixMilli(int64(ms)) }
	m := newMeter(at(0))
	m.add(1, at(0))
	m.add(1, at(500))
	m.add(-1, at(1500))
	m.sample(at(2000))
	assert.Equal(t, usage{Concurrency: 1.5, RPS: 1}, m.usage(at(9000)))
	m.add(-1, at(9000))
	assert.Equal(t, time.Second, m.usage(at(10000)).Idle)
}
