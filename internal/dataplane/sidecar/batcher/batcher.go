// Package batcher joins the instances of v1 predict requests, so that a server computes them at once.
package batcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// Config says when a batch is sent.
type Config struct {
	// MaxSize is the number of instances at which a batch is full. A request is never split.
	MaxSize int
	// MaxLatency is how long the first request waits for others.
	MaxLatency time.Duration
	// Timeout, if not zero, is how long the server may take for a batch.
	Timeout time.Duration
	// MaxBody limits a request, and the reply to it. A batch is also full at this many bytes.
	MaxBody int64
	// Budget, if not nil, takes the place of the default one.
	Budget *httpbody.Budget
}

// A Batcher is a handler. It runs nothing while no request waits.
type Batcher struct {
	cfg       Config
	server    string
	transport http.RoundTripper
	next      http.Handler
	sizes     prometheus.Histogram

	mu   sync.Mutex
	open map[key]*batch
}

// A key holds what requests must have in common to be batched: the model, the caller's credentials, and
// all fields other than the instances.
type key struct {
	uri, authorization, cookie string
	fields                     [sha256.Size]byte
}

type batch struct {
	calls []*call
	timer *time.Timer
	rows  int
	bytes int64
}

// A call is one caller's request.
type call struct {
	body
	request *http.Request
	header  http.Header
	bytes   int64
	result  chan result
}

// New returns a Batcher in front of the server at that host and port. What it does not batch goes to next.
func New(cfg Config, server string, transport http.RoundTripper, next http.Handler, metrics prometheus.Registerer) *Batcher {
	cfg.Budget = cmp.Or(cfg.Budget, httpbody.NewBudget(httpbody.DefaultBudget))
	return &Batcher{
		cfg: cfg, server: server, transport: transport, next: next, open: map[key]*batch{},
		sizes: promauto.With(metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "berth_batcher_batch_instances", Help: "Instances in each request to the server.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		}),
	}
}

func (b *Batcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, ":predict") || r.Header.Get("Content-Encoding") != "" {
		b.next.ServeHTTP(w, r)
		return
	}
	hold, limit := b.cfg.Budget.NewHold(), min(b.cfg.MaxBody, b.cfg.Budget.Size())
	defer hold.Close()
	data, err := hold.Receive(w, r, limit)
	if err != nil {
		httpbody.Refuse(w, err, limit)
		return
	}
	k, c, err := newCall(r, hold, data)
	if err != nil {
		httpbody.Refuse(w, err, limit)
		return
	}
	b.join(k, c)
	select {
	case result := <-c.result:
		result.writeTo(w)
	case <-r.Context().Done():
		if b.leave(k, c) {
			http.Error(w, "the request was cancelled", http.StatusServiceUnavailable)
		} else { // The batch has its body, which stays in memory until the batch ends.
			(<-c.result).writeTo(w)
		}
	}
}

func newCall(r *http.Request, hold *httpbody.Hold, data []byte) (k key, c *call, err error) {
	k = key{uri: r.URL.RequestURI(), authorization: r.Header.Get("Authorization"), cookie: r.Header.Get("Cookie")}
	c = &call{request: r, header: r.Header.Clone(), bytes: int64(len(data)), result: make(chan result, 1)}
	if c.body, err = parseBody(r.Context(), hold, data); err == nil {
		k.fields, err = c.fingerprint(r.Context(), hold)
	}
	return k, c, err
}

func (b *Batcher) join(k key, c *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open[k]
	if open == nil {
		open = &batch{}
		open.timer = time.AfterFunc(b.cfg.MaxLatency, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.dispatch(k, open)
		})
		b.open[k] = open
	}
	open.calls, open.rows, open.bytes = append(open.calls, c), open.rows+c.rows, open.bytes+c.bytes
	// Send a batch before it takes most of the budget, since the requests that it waits for would then find no memory.
	if open.rows >= b.cfg.MaxSize || open.bytes >= min(b.cfg.MaxBody, b.cfg.Budget.Size()/4) {
		b.dispatch(k, open)
	}
}

// leave takes a call out of its batch. It returns false if that has been sent.
func (b *Batcher) leave(k key, c *call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open[k]
	if open == nil || !slices.Contains(open.calls, c) {
		return false
	}
	open.calls = slices.DeleteFunc(open.calls, func(other *call) bool { return other == c })
	if open.rows, open.bytes = open.rows-c.rows, open.bytes-c.bytes; len(open.calls) == 0 {
		open.timer.Stop()
		delete(b.open, k)
	}
	return true
}

// dispatch sends a batch unless that has happened. It is called with the lock held.
func (b *Batcher) dispatch(k key, full *batch) {
	if b.open[k] == full {
		full.timer.Stop()
		delete(b.open, k)
		go b.send(full.calls)
	}
}

// whileWanted returns a context that ends when every caller has left.
func whileWanted(calls []*call) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for _, c := range calls {
			select {
			case <-c.request.Context().Done():
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}
