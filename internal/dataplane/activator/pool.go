package activator

import (
	"net/http"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

// A server is one port of one ready pod. Its gate's lock guards the counts.
type server struct {
	at netip.AddrPort
	// address is at as a URL has it.
	address   string
	transport http.RoundTripper

	inFlight int
	// unreachable is true for a moment after a connection has failed.
	unreachable bool
}

func podAddress(ip string, port int32) netip.AddrPort {
	address, _ := netip.ParseAddr(ip) // an invalid one is no pod's
	return netip.AddrPortFrom(address, uint16(port))
}

// A pool has the servers behind one Service, by the name of the port.
type pool struct {
	servers map[string][]*server
	pods    int
	turn    int
}

// next returns the pool that the slices describe. Servers that stay keep their connections.
func (p pool) next(all []discoveryv1.EndpointSlice, dial reverseproxy.Dialer) pool {
	known := map[netip.AddrPort]*server{}
	for _, servers := range p.servers {
		for _, s := range servers {
			known[s.at] = s
		}
	}
	next := pool{servers: map[string][]*server{}, pods: len(activation.AddressesOf(all...).Ready()), turn: p.turn}
	for _, slice := range all {
		for _, ip := range activation.AddressesOf(slice).Ready() {
			for _, port := range slice.Ports {
				name, at := ptr.Deref(port.Name, ""), podAddress(ip, ptr.Deref(port.Port, 0))
				if known[at] == nil {
					known[at] = &server{at: at, address: at.String(), transport: reverseproxy.NewTransport(dial, nil)}
				}
				next.servers[name] = append(next.servers[name], known[at])
			}
		}
	}
	return next
}

// find returns the server of the pod at an address, or nil.
func (p *pool) find(port string, pod netip.Addr) *server {
	if i := slices.IndexFunc(p.servers[port], func(s *server) bool { return s.at.Addr() == pod }); i >= 0 {
		return p.servers[port][i]
	}
	return nil
}

// pick returns the preferred pod's server, else the one with the fewest requests in flight, or nil. Equals take turns.
func (p *pool) pick(port string, preferred netip.Addr) (best *server) {
	if s := p.find(port, preferred); s != nil && !s.unreachable {
		return s
	}
	servers := p.servers[port]
	p.turn++
	for i := range servers {
		if s := servers[(p.turn+i)%len(servers)]; !s.unreachable && (best == nil || s.inFlight < best.inFlight) {
			best = s
		}
	}
	return best
}
