// Package shortcut sends small plain-HTTP requests from the caller's own goroutine.
//
// net/http's Transport hands each request to a writing and a reading goroutine. For a small request
// on a local network, those wake-ups cost more than the request. The messages are still written and
// parsed by net/http, and whatever needs the two goroutines goes to its Transport.
package shortcut

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxBody fits a socket's buffers, so that writing cannot block on a server that answers early.
const maxBody = 16 << 10

// ErrUnanswered marks a failure to connect for a request that the server may have seen already.
var ErrUnanswered = errors.New("the connection closed with no answer")

// A Transport is an http.RoundTripper. If a pooled connection closes with no answer, it sends the
// request once more, whatever its method, so use it only for requests that bear repeating.
type Transport struct {
	full *http.Transport

	mu    sync.Mutex
	pools map[string]*pool
}

// New returns a Transport with the dialer, proxy and limits on idle connections of full, which must set them.
func New(full *http.Transport) *Transport {
	return &Transport{full: full, pools: map[string]*pool{}}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	p := t.poolFor(req)
	if p == nil {
		return t.full.RoundTrip(req)
	}
	pooled := p.take()
	if pooled != nil {
		resp, err := pooled.roundTrip(req)
		if err == nil || pooled.answered() || req.Context().Err() != nil {
			return resp, err
		}
		if req.GetBody != nil && req.ContentLength > 0 {
			req = new(*req)
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	socket, err := t.full.DialContext(req.Context(), "tcp", p.address)
	if err != nil && pooled != nil {
		return nil, fmt.Errorf("%w, and then: %w", ErrUnanswered, err)
	} else if err != nil {
		return nil, err
	}
	return newConn(socket, p).roundTrip(req)
}

// poolFor returns nil for a request that must take the long way.
func (t *Transport) poolFor(req *http.Request) *pool {
	inMemory := req.Body == nil || req.Body == http.NoBody || (req.GetBody != nil && req.ContentLength > 0)
	if req.URL.Scheme != "http" || !inMemory || req.ContentLength > maxBody || len(req.Header["Upgrade"]) > 0 || req.Method == http.MethodConnect {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p, known := t.pools[req.URL.Host]
	if !known && len(t.pools) < maxPools {
		if !t.isProxied(req) {
			p = &pool{address: net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), "80")), size: t.full.MaxIdleConnsPerHost, life: t.full.IdleConnTimeout}
		}
		t.pools[req.URL.Host] = p
	}
	return p
}

// maxPools bounds what redirects to ever new hosts can add.
const maxPools = 4096

func (t *Transport) isProxied(req *http.Request) bool {
	if t.full.Proxy == nil {
		return false
	}
	proxy, err := t.full.Proxy(req)
	return proxy != nil || err != nil
}

// A pool holds the idle connections to one address, the oldest first.
type pool struct {
	address string
	size    int
	life    time.Duration

	mu   sync.Mutex
	idle []*conn
	// sweeping is set while a timer waits for the oldest connection to expire.
	sweeping bool
}

// take returns the connection that was used last, or nil.
func (p *pool) take() *conn {
	for {
		p.mu.Lock()
		if len(p.idle) == 0 {
			p.mu.Unlock()
			return nil
		}
		last := len(p.idle) - 1
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if c.isQuiet() {
			return c
		}
		c.Close()
	}
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= p.size {
		c.Close()
		return
	}
	c.idleSince = time.Now()
	if p.idle = append(p.idle, c); !p.sweeping {
		p.sweeping = true
		time.AfterFunc(p.life, p.sweep)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		expired := time.Since(c.idleSince) >= p.life
		if expired {
			c.Close()
		}
		return expired
	})
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(max(p.life-time.Since(p.idle[0].idleSince), p.life/4), p.sweep)
	}
}
