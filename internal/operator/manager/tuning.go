package manager

import (
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// streamBuffer is how far the API server may run ahead of one watch. The default is 4 MiB, which a
// starting manager fills for every kind.
const streamBuffer = 256 << 10

// tune sets what holds for the whole process. GOGC and GOMAXPROCS in the environment win.
func tune(cfg *rest.Config, profiled bool) {
	if !profiled {
		runtime.MemProfileRate = 0 // nobody could read it
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// Workers mostly wait for the API server. With more threads, each reply also wakes an idle one.
		runtime.GOMAXPROCS(1)
	}
	// This comes second, since lowering GOMAXPROCS can lose a cleanup that is waiting to run.
	if os.Getenv("GOGC") == "" {
		ceiling := debug.SetMemoryLimit(-1) // GOMEMLIMIT
		afterCollections(func() { paceCollector(ceiling) })
	}
	var once sync.Once
	cfg.Wrap(func(rt http.RoundTripper) http.RoundTripper {
		once.Do(func() { limitBuffers(rt) }) // All clients share the transport.
		return rt
	})
}

func limitBuffers(rt http.RoundTripper) {
	switch rt := rt.(type) {
	case *http.Transport:
		rt.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamBuffer}
	case utilnet.RoundTripperWrapper:
		limitBuffers(rt.WrappedRoundTripper())
	}
}
