package activator

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/activation"
	"github.com/berth-serving/berth/internal/drain"
)

// heldBody is how much of its body an HTTP/2 request may send while it is held. A socket takes about
// as much of an HTTP/1 request. The default, 1 MiB, would let a few hundred calls use up the memory.
const heldBody = 128 << 10

// addressIndex finds the entries that lead to a replica.
const addressIndex = "address"

func indexAddress(obj client.Object) []string {
	if obj.GetLabels()[activation.Label] != activation.RoleEntry {
		return nil
	}
	return []string{activation.EntryAddress(obj.(*discoveryv1.EndpointSlice))}
}

// A door is a port of this replica that leads to one port of one Service. A connection does not
// show which Service was called, and headers are the caller's word, so the port is what tells.
type door struct {
	port int32
	// shut closes the door, once requests have ceased to come through it.
	shut context.CancelFunc
}

// listen opens the given port if it can, since callers are already sent there. Otherwise it opens
// one that no entry names, not even one that an earlier pod with this address left behind.
func (a *activator) listen(ctx context.Context, published int32) (net.Listener, int32, error) {
	open := func(port int32) (net.Listener, error) {
		return a.Listen("tcp", net.JoinHostPort(a.Address, strconv.Itoa(int(port))))
	}
	if published != 0 {
		if listener, err := open(published); err == nil {
			return listener, published, nil
		}
	}
	var entries discoveryv1.EndpointSliceList
	err := a.client.List(ctx, &entries, client.MatchingFields{addressIndex: a.Address}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, 0, err
	}
	taken := sets.New[int32]()
	for _, entry := range entries.Items {
		for _, port := range entry.Ports {
			taken.Insert(ptr.Deref(port.Port, 0))
		}
	}
	// A random start keeps a port that has just been closed from passing straight to another Service.
	count := a.LastPort - a.FirstPort + 1
	start := rand.Int32N(count)
	for i := range count {
		if port := a.FirstPort + (start+i)%count; !taken.Has(port) {
			if listener, err := open(port); err == nil {
				return listener, port, nil
			}
		}
	}
	return nil, 0, fmt.Errorf("no port from %d to %d can be opened; widen --first-port and --last-port", a.FirstPort, a.LastPort)
}

// openDoor serves handler until the door is shut or the replica stops.
func (a *activator) openDoor(ctx context.Context, published int32, handler http.Handler) (door, error) {
	listener, port, err := a.listen(ctx, published)
	if err != nil {
		return door{}, err
	}
	drainer := drain.New(a.DrainPeriod)
	server := &http.Server{Handler: drainer.Track(handler), ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10, Protocols: new(http.Protocols)}
	server.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: heldBody}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	open, shut := context.WithCancel(a.running)
	a.doors.Go(func() {
		if err := drainer.Serve(open, server, listener); err != nil {
			a.log.Error(err, "A port has failed", "port", port)
		}
	})
	return door{port, shut}, nil
}
