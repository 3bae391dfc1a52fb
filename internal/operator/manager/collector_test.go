package manager

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/testing/testenv"
)

func TestTheHeapGoal(t *testing.T) {
	for live, goal := range map[int64]int64{0: 26, 10: 26, 20: 28, 100: 133} {
		assert.Equal(t, goal<<20, heapGoal(live<<20), "with %d MiB live", live)
	}
}

func TestTheLimitFollowsTheHeapUpToItsCeiling(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	paced := func(ceiling int64) (percent int, limit int64) {
		runtime.GC()
		paceCollector(ceiling)
		return debug.SetGCPercent(100), debug.SetMemoryLimit(math.MaxInt64)
	}
	held := make([]byte, 200<<20)

	percent, limit := paced(math.MaxInt64)
	assert.InDelta(t, headroomPercent, percent, 1)
	assert.Greater(t, limit, heapGoal(int64(len(held))))

	_, capped := paced(250 << 20)
	assert.EqualValues(t, 250<<20, capped)

	runtime.KeepAlive(held)
	_, limit = paced(math.MaxInt64)
	assert.Less(t, limit, capped)
}

func TestPacingGoesOnAfterEachCollection(t *testing.T) {
	var calls atomic.Int32
	afterCollections(func() { calls.Add(1) })
	testenv.Eventually(t, func(c *assert.CollectT) {
		runtime.GC()
		assert.Greater(c, calls.Load(), int32(3))
	})
}
