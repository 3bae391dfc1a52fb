package activator

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
)

const (
	// newPodTime is how long to wait for an unknown address to appear as a pod's before refusing it. A pod can
	// make its first call before the kubelet has reported its address.
	newPodTime = 3 * time.Second
	// unknownCallers is the key under which connections count in the budget during that wait.
	unknownCallers = ""
)

var (
	errForbidden = errors.New("a NetworkPolicy does not allow this connection")
	// errForeignPod results from a forged EndpointSlice, or from a stale one whose address now belongs to another pod.
	errForeignPod = errors.New("an endpoint's address is not that of a pod in the Service's namespace")
)

func addressOf(hostPort string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(hostPort) // an invalid address is no pod's, and in no block
	return parsed.Addr().Unmap()
}

// admits reports whether NetworkPolicies let a caller reach the stable pods, or those that would be started.
func (p *proxy) admits(caller *netpolicy.Endpoint) bool {
	to, found := p.cluster.Pod(p.gate.service.Namespace, p.gate.anyPod(p.port))
	if !found {
		podLabels, port := p.gate.planned(p.port)
		to = p.cluster.Planned(p.gate.service.Namespace, podLabels, p.own, port)
	}
	return p.cluster.Allows(caller, &to)
}

// check says why a request must not go to the pod that it was assigned, or returns nil.
func (p *proxy) check(gated *request) error {
	to, found := p.cluster.Pod(p.gate.service.Namespace, gated.server.at)
	switch {
	case !found:
		return errForeignPod
	case !p.cluster.Allows(&gated.caller, &to):
		return errForbidden
	}
	return nil
}

// accepts reports whether a new connection is served. If so, it counts towards the returned share of the budget.
func (p *proxy) accepts(address netip.Addr) (share string, _ bool) {
	caller, known := p.cluster.Caller(address)
	if !p.admits(&caller) && (known || !p.admitsNewPod(address)) {
		p.log.V(1).Info("A NetworkPolicy refused a connection", "caller", address)
		p.refused(refusedPolicy)
		return "", false
	}
	// Another namespace's idle connections must not close a service to its other callers.
	if share = p.gate.service.Namespace; caller.Namespace != "" && caller.Namespace != share {
		share += "/" + caller.Namespace
	}
	if !p.gate.budgets.connections.Take(share, connectionCost) {
		p.refused(refusedFull)
		return "", false
	}
	return share, true
}

func (p *proxy) admitsNewPod(address netip.Addr) bool {
	if !p.gate.budgets.connections.Take(unknownCallers, connectionCost) {
		return false
	}
	defer p.gate.budgets.connections.GiveBack(unknownCallers, connectionCost)
	var caller netpolicy.Endpoint
	err := wait.PollUntilContextTimeout(context.Background(), 100*time.Millisecond, newPodTime, false, func(context.Context) (known bool, _ error) {
		caller, known = p.cluster.Caller(address)
		return known, nil
	})
	return err == nil && p.admits(&caller)
}

// A checkedListener gives a refused caller no reply at all, so that it learns nothing and takes
// nothing from the namespace that refused it.
type checkedListener struct {
	net.Listener
	proxy *proxy
}

func (l checkedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &checkedConn{Conn: c, proxy: l.proxy}, nil
}

// A checkedConn is checked on its first read, where a wait holds up no other caller.
type checkedConn struct {
	net.Conn
	proxy *proxy

	checked, closed sync.Once
	accepted        bool
	share           string
}

func (c *checkedConn) Read(p []byte) (int, error) {
	c.checked.Do(func() { c.share, c.accepted = c.proxy.accepts(addressOf(c.RemoteAddr().String())) })
	if !c.accepted {
		return 0, io.EOF
	}
	return c.Conn.Read(p)
}

func (c *checkedConn) Close() error {
	c.closed.Do(func() {
		if c.checked.Do(func() {}); c.accepted {
			c.proxy.gate.budgets.connections.GiveBack(c.share, connectionCost)
		}
	})
	return c.Conn.Close()
}

// CloseWrite lets net/http get a reply to a caller that is still sending.
func (c *checkedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}
