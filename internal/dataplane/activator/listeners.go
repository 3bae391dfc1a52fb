package activator

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/dataplane/drain"
)

const (
	// heldBody is how much of its body an HTTP/2 request may send while it is held. A socket takes about
	// as much of an HTTP/1 request. The default, 1 MiB, would let a few hundred calls use up the memory.
	heldBody = 128 << 10
	// idleConnection is far longer than clients keep a connection that they mean to use again.
	idleConnection = 2 * time.Hour
)

// A serviceListener is a port of this replica that leads to one port of one Service. Each gets its own
// port because a connection does not show which Service was called, and a caller could forge any header.
type serviceListener struct {
	port int32
	// stop closes the port once requests no longer arrive on it.
	stop context.CancelFunc
}

// syncListeners opens a listener for each TCP port of a Service, and stops all others. Own has the port
// numbers that this replica has published, and agreed those that all replicas try to use. Both are keyed
// by the port's name.
func (a *activator) syncListeners(ctx context.Context, proxied *proxiedService, service *corev1.Service, own, agreed map[string]int32) error {
	a.opening.Lock()
	defer a.opening.Unlock()
	if a.running.Err() != nil {
		return nil // The replica is stopping, and so are its listeners.
	}
	published := sync.OnceValues(func() (sets.Set[int32], error) { return a.publishedForOthers(ctx, service) })
	surplus := maps.Clone(proxied.listeners)
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		delete(surplus, port.Port)
		old, isOpen := proxied.listeners[port.Port]
		if isOpen && (agreed[port.Name] == 0 || agreed[port.Name] == old.port) {
			continue
		}
		user := portUser{service.Namespace, service.UID, port.Port}
		candidates := a.ports.candidates(user, own[port.Name], agreed[port.Name])
		if isOpen {
			candidates = slices.Values([]int32{agreed[port.Name]})
		}
		switch listener, number, err := a.ports.open(user, candidates, published); {
		case err == nil:
			proxied.listeners[port.Port] = a.startListener(listener, number, a.proxyFor(service, proxied, port.Port))
			if isOpen {
				old.stop()
			}
		case !isOpen: // If the agreed port is not free, keep the old one: nearly all proxies can use any port.
			return err
		}
	}
	for number, l := range surplus {
		l.stop()
		delete(proxied.listeners, number)
	}
	return nil
}

func (a *activator) proxyFor(service *corev1.Service, proxied *proxiedService, port int32) *proxy {
	key := client.ObjectKeyFromObject(service)
	return newProxy(proxied.gate, a.cluster, port, a.log.WithValues("service", key), func(reason string) { countRefusal(key, reason) })
}

// startListener serves p until the listener is stopped or the replica stops.
func (a *activator) startListener(listener net.Listener, port int32, p *proxy) serviceListener {
	drainer := drain.New(a.DrainPeriod)
	server := &http.Server{
		Handler: drainer.Track(p), ReadHeaderTimeout: time.Minute, IdleTimeout: idleConnection, MaxHeaderBytes: 64 << 10,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: heldBody, MaxReadFrameSize: 16 << 10}, Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	open, stop := context.WithCancel(a.running)
	a.listeners.Go(func() {
		defer a.ports.closed(port)
		if err := drainer.Serve(open, server, checkedListener{listener, p}); err != nil {
			a.log.Error(err, "A port has failed", "port", port)
		}
	})
	return serviceListener{port, stop}
}
