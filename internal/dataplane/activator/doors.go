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

// A door is a port of this replica that leads to one port of one Service. A connection does not
// show which Service was called, and headers are the caller's word, so the port is what tells.
type door struct {
	port int32
	// shut closes the door, once requests have ceased to come through it.
	shut context.CancelFunc
}

// fitDoors gives the front a door for each TCP port of its Service, and no other. Own has the ports
// that this replica has published, and agreed those that all replicas try to have, by their names.
func (a *activator) fitDoors(ctx context.Context, f *front, service *corev1.Service, own, agreed map[string]int32) error {
	a.opening.Lock()
	defer a.opening.Unlock()
	if a.running.Err() != nil {
		return nil // the replica is stopping, and its doors with it
	}
	published := sync.OnceValues(func() (sets.Set[int32], error) { return a.publishedForOthers(ctx, service) })
	surplus := maps.Clone(f.doors)
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		delete(surplus, port.Port)
		old, isOpen := f.doors[port.Port]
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
			f.doors[port.Port] = a.openDoor(listener, number, a.proxyFor(service, f, port.Port))
			if isOpen {
				old.shut()
			}
		case !isOpen: // A door that cannot move stays, since nearly all proxies can use any port.
			return err
		}
	}
	for number, d := range surplus {
		d.shut()
		delete(f.doors, number)
	}
	return nil
}

func (a *activator) proxyFor(service *corev1.Service, f *front, port int32) *proxy {
	key := client.ObjectKeyFromObject(service)
	return newProxy(f.gate, a.cluster, port, a.log.WithValues("service", key), func(reason string) { countRefusal(key, reason) })
}

// openDoor serves p until the door is shut or the replica stops.
func (a *activator) openDoor(listener net.Listener, port int32, p *proxy) door {
	drainer := drain.New(a.DrainPeriod)
	server := &http.Server{
		Handler: drainer.Track(p), ReadHeaderTimeout: time.Minute, IdleTimeout: idleConnection, MaxHeaderBytes: 64 << 10,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: heldBody, MaxReadFrameSize: 16 << 10}, Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	open, shut := context.WithCancel(a.running)
	a.doors.Go(func() {
		defer a.ports.closed(port)
		if err := drainer.Serve(open, server, checkedListener{listener, p}); err != nil {
			a.log.Error(err, "A port has failed", "port", port)
		}
	})
	return door{port, shut}
}
