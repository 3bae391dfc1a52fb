package manager

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// Between two collections the heap may grow to minHeap, by minHeadroom or by headroomPercent, whichever is most.
	minHeap         = 26 << 20
	minHeadroom     = 8 << 20
	headroomPercent = 33
	// maxPercent keeps a manager with little to do well below minHeap.
	maxPercent = 200
)

// afterCollections calls f now and after collections. It learns of one only from the sweep that
// follows, so it may be late, and may skip every other one.
func afterCollections(f func()) {
	f()
	runtime.AddCleanup(new(*int), afterCollections, f)
}

// paceCollector sets when the next collection is due. One percentage would either collect a small
// heap too often, or let a large one double. The soft limit stays at or below ceiling.
func paceCollector(ceiling int64) {
	live, overhead := readMemory()
	goal := heapGoal(live)
	debug.SetGCPercent(int(min(100*goal/max(live, 1)-100, maxPercent)))
	// A starting manager's heap outgrows that percentage before the next call. The limit alone would
	// not do, since it would rise with the fragmentation that it allows.
	debug.SetMemoryLimit(min(overhead+goal, ceiling))
}

func heapGoal(live int64) int64 {
	return max(minHeap, live+minHeadroom, live+live*headroomPercent/100)
}

// readMemory returns the live heap, and what counts against a memory limit besides objects.
func readMemory() (live, overhead int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	size := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return size(0), size(1) - size(2) - size(3) - size(4)
}
