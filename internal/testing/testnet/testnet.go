// Package testnet gives the pods of a test addresses of their own.
package testnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
)

// A Network maps made-up addresses to loopback ports, since an EndpointSlice cannot have a loopback address.
type Network struct {
	mu sync.Mutex
	// listeners has the real address of each made-up one, and callers the made-up host of each real connection.
	listeners, callers map[string]string
}

// New returns one on which nothing listens.
func New() *Network {
	return &Network{listeners: map[string]string{}, callers: map[string]string{}}
}

// Listen is net.Listen for a made-up address.
func (n *Network) Listen(_, address string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[address] != "" {
		return nil, errors.New("address already in use")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	n.listeners[address] = l.Addr().String()
	return listener{l, n, address}, nil
}

// DialFrom returns a dialer whose connections come from a made-up host.
func (n *Network) DialFrom(host string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.listeners[address] == "" {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}
		c, err := new(net.Dialer).DialContext(ctx, "tcp", n.listeners[address])
		if err == nil {
			n.callers[c.LocalAddr().String()] = host
		}
		return c, err
	}
}

type listener struct {
	net.Listener
	network *Network
	address string
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	return conn{c, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(l.network.callers[c.RemoteAddr().String()] + ":1"))}, nil
}

func (l listener) Close() error {
	l.network.mu.Lock()
	delete(l.network.listeners, l.address)
	l.network.mu.Unlock()
	return l.Listener.Close()
}

type conn struct {
	net.Conn
	remote net.Addr
}

func (c conn) RemoteAddr() net.Addr { return c.remote }
