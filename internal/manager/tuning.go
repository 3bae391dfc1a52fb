package manager

import (
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// The heap may grow by minHeadroom, or by headroomPercent if that is more, between two collections.
	minHeadroom     = 12 << 20
	headroomPercent = 33
	// streamBuffer is how far the API server may run ahead of one watch. The default is 4 MiB, which a
	// starting manager fills for every kind.
	streamBuffer = 256 << 10
)

// tune sets what holds for the whole process. GOGC and GOMAXPROCS in the environment win.
func tune(cfg *rest.Config, profiled bool) {
	if !profiled {
		runtime.MemProfileRate = 0 // nobody could read it
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(struct{}{})
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// Workers mostly wait for the API server. With more threads, each reply also wakes an idle one.
		runtime.GOMAXPROCS(1)
	}
	var once sync.Once
	cfg.Wrap(func(rt http.RoundTripper) http.RoundTripper {
		once.Do(func() { limitBuffers(rt) }) // All clients share the transport.
		return rt
	})
}

// paceCollector runs again after each collection. One percentage would either collect a small heap
// too often, or let a large one double.
func paceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(headroomPercent, int(100*minHeadroom/max(live[0].Value.Uint64(), minHeadroom))))
	runtime.AddCleanup(new(*int), paceCollector, struct{}{})
}

func limitBuffers(rt http.RoundTripper) {
	switch rt := rt.(type) {
	case *http.Transport:
		rt.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamBuffer}
	case utilnet.RoundTripperWrapper:
		limitBuffers(rt.WrappedRoundTripper())
	}
}
