// Package drain stops an HTTP server without losing a request. A pod gets SIGTERM before the
// proxies in front of it have heard that it is going.
package drain

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultQuiet is long enough for kube-proxy and ingress controllers to drop an endpoint, and
// leaves most of a pod's default 30 seconds for the requests that are under way.
const DefaultQuiet = 10 * time.Second

// A Drainer keeps a server running after the signal to stop, until requests no longer arrive.
type Drainer struct {
	quiet    time.Duration
	draining atomic.Bool
	arrived  chan struct{}
	// handlers includes those of upgraded connections, such as WebSockets, which Shutdown does not wait for.
	handlers sync.WaitGroup
}

// New returns a Drainer that stops once quiet has passed without a request.
func New(quiet time.Duration) *Drainer {
	return &Drainer{quiet: quiet, arrived: make(chan struct{}, 1)}
}

// Draining reports whether the signal to stop has come. Readiness probes should then fail.
func (d *Drainer) Draining() bool { return d.draining.Load() }

// Track wraps the handler of everything but probes.
func (d *Drainer) Track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.handlers.Add(1)
		defer d.handlers.Done()
		if d.Draining() {
			// Ask the client to reconnect, which takes it to another pod. Closing its idle connection instead would
			// race with its next request.
			w.Header().Set("Connection", "close")
			select {
			case d.arrived <- struct{}{}:
			default:
			}
		}
		next.ServeHTTP(w, r)
	})
}

// Serve runs server until ctx has ended, the quiet period has passed and every request has been
// answered. It sets no limit of its own, since the pod's grace period is one.
func (d *Drainer) Serve(ctx context.Context, server *http.Server, listeners ...net.Listener) error {
	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- server.Serve(listener) }()
	}
	select {
	case err := <-failed:
		server.Close()
		return err
	case <-ctx.Done():
	}
	d.draining.Store(true)
	for {
		select {
		case <-d.arrived:
		case <-time.After(d.quiet):
			defer d.handlers.Wait()
			return server.Shutdown(context.WithoutCancel(ctx))
		}
	}
}
