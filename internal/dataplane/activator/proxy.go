package activator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

const (
	// smallBody is read before the request is sent or held. It then goes out in one write, and a
	// caller who gives up is noticed. Larger bodies stay in the socket while they wait.
	smallBody = 16 << 10
	// memoryWait is how long a request waits for others of its namespace to end.
	memoryWait = time.Second
	// retryAfter is in seconds.
	retryAfter = "5"

	grpcUnavailable = "14"
)

// Reasons of refusals.
const (
	refusedFull    = "full"
	refusedTimeout = "timeout"
	refusedFault   = "fault"
	refusedPolicy  = "policy"
)

// A refusal is the activator's own answer to a request that no pod has seen.
type refusal struct{ reason, message string }

func (r *refusal) Error() string { return r.message }

// A proxy serves one port of one Service. No host, path or header of a request leads to another Service's pods.
type proxy struct {
	gate    *gate
	cluster *netpolicy.Index
	// own is the replica's address. It stands in for that of a pod which has yet to start.
	own  netip.Addr
	port int32
	log  logr.Logger
	// refused is told the reason of each refusal.
	refused func(reason string)
	reverse httputil.ReverseProxy
}

type requestKey struct{}

func newProxy(g *gate, cluster *netpolicy.Index, port int32, log logr.Logger, refused func(reason string)) *proxy {
	p := &proxy{gate: g, cluster: cluster, own: g.opts.address(), port: port, log: log, refused: refused}
	p.reverse = httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			reverseproxy.Rewrite(r, "")
			r.Out.Close = r.In.Close && r.In.Header.Get(activation.ServiceHeader) != "" // The gateway knows when an engine will close the connection.
		},
		Transport: p, BufferPool: httpbody.Buffers{}, ErrorHandler: p.fail,
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelDebug),
	}
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Each request is checked, since a policy may have changed while its connection was open.
	caller, _ := p.cluster.Caller(addressOf(r.RemoteAddr))
	if meant := r.Header.Get(activation.ServiceHeader); !p.admits(&caller) || (meant != "" && meant != p.gate.service.String()) {
		p.fail(w, r, errForbidden)
		return
	}
	cost := costOf(r)
	if !p.reserve(r.Context(), cost) {
		p.gate.answers.Add(http.StatusServiceUnavailable, 0, 0)
		p.fail(w, r, &refusal{refusedFull, "too many requests of this namespace are under way"})
		return
	}
	defer p.gate.budgets.requests.GiveBack(p.gate.service.Namespace, cost)
	var preferred netip.Addr
	if caller.Namespace == p.gate.opts.Namespace {
		preferred, _ = netip.ParseAddr(r.Header.Get(activation.PodHeader)) // Most requests have none.
	}
	gated := p.gate.enter(p.port, caller, preferred)
	defer p.gate.leave(gated)
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, gated))
	if r.ContentLength > 0 && r.ContentLength <= smallBody && !reverseproxy.IsGRPC(r) {
		data := make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, data); err != nil {
			answer(w, r, http.StatusBadRequest, "the request's body is incomplete")
			return
		}
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	}
	reverseproxy.Forward(&p.reverse, w, r)
}

// costOf returns the most memory that a request takes. Of a large body, only a part is ever in memory.
func costOf(r *http.Request) int64 {
	cost := requestCost + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			cost += len(name) + len(value) + headerCost
		}
	}
	if r.ProtoMajor == 2 {
		cost += heldBody + reverseproxy.ReplyBuffer
	}
	return int64(cost) + min(max(r.ContentLength, 0), smallBody)
}

// reserve takes a request's memory from its namespace's budget. One that has to wait for it counts as held.
func (p *proxy) reserve(ctx context.Context, cost int64) bool {
	shared, namespace := p.gate.budgets, p.gate.service.Namespace
	if shared.requests.Take(namespace, cost) {
		return true
	}
	if !shared.held.Take(namespace, 1) {
		return false
	}
	defer shared.held.GiveBack(namespace, 1)
	ctx, cancel := context.WithTimeout(ctx, memoryWait)
	defer cancel()
	return shared.requests.Await(ctx, namespace, cost)
}

// RoundTrip counts a request once its answer begins, unless the caller has left or may not call.
func (p *proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	start := time.Now()
	resp, err := p.send(req)
	if err == nil {
		p.gate.answers.Add(resp.StatusCode, time.Since(start), 0)
	} else if req.Context().Err() == nil && !errors.Is(err, errForbidden) {
		p.gate.answers.Add(http.StatusBadGateway, time.Since(start), 0)
	}
	return resp, err
}

// send tries another pod only if no connection was made, when the request cannot have been seen.
func (p *proxy) send(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	gated := ctx.Value(requestKey{}).(*request)
	var stream *streamedBody
	if req.Body != nil && req.GetBody == nil {
		stream = &streamedBody{source: req.Body}
	}
	for {
		if err := p.assign(ctx, gated); err != nil {
			return nil, err
		}
		attempt := *req
		attempt.URL = new(*req.URL)
		attempt.URL.Host = gated.server.address
		if stream != nil {
			attempt.Body = stream
		} else if req.Body != nil {
			attempt.Body, _ = req.GetBody() // it is in memory
		}
		resp, err := gated.tally.RoundTrip(gated.server.transport, &attempt, gated.onCanary)
		if !reverseproxy.NeverConnected(err) || ctx.Err() != nil || (stream != nil && stream.begun.Load()) {
			return resp, err
		}
		p.gate.markUnreachable(gated, err)
	}
}

// assign chooses a pod that is in the Service's namespace, and that the request's caller may reach.
func (p *proxy) assign(ctx context.Context, gated *request) error {
	for {
		if err := p.gate.assign(ctx, gated); err != nil {
			return err
		}
		switch err := p.check(gated); {
		case errors.Is(err, errForeignPod):
			p.gate.markUnreachable(gated, err)
		case err == nil || !p.gate.leaveCanary(gated):
			return err
		}
	}
}

// A streamedBody stays open after an attempt that did not read it.
type streamedBody struct {
	source io.ReadCloser
	begun  atomic.Bool
}

func (b *streamedBody) Read(p []byte) (int, error) {
	b.begun.Store(true)
	return b.source.Read(p)
}

func (b *streamedBody) Close() error {
	if !b.begun.Load() {
		return nil // the ReverseProxy closes it in the end
	}
	return b.source.Close()
}

func (p *proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, errForbidden) {
		p.refused(refusedPolicy)
		w.Header().Set("Connection", "close")
		answer(w, r, http.StatusForbidden, err.Error())
		return
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		p.refused(refused.reason)
		w.Header().Set("Retry-After", retryAfter)
		answer(w, r, http.StatusServiceUnavailable, refused.message)
		return
	}
	if r.Context().Err() == nil {
		p.log.Error(err, "The model server did not answer")
	}
	answer(w, r, http.StatusBadGateway, "the model server did not answer: "+err.Error())
}

// answer writes an error as the inference protocols have it. gRPC clients show a message only from a reply with status 200.
func answer(w http.ResponseWriter, r *http.Request, status int, message string) {
	if reverseproxy.IsGRPC(r) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", grpcUnavailable)
		w.Header().Set("Grpc-Message", url.PathEscape(message))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": message}) // only a caller who left can make it fail
}
