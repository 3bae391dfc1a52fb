package activator

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-serving/berth/internal/payload"
	"github.com/berth-serving/berth/internal/relay"
	"github.com/berth-serving/berth/internal/shortcut"
)

const (
	// smallBody is read before the request is sent or held. It then goes out in one write, and a
	// caller who gives up is noticed. Larger bodies stay in the socket while they wait.
	smallBody = 16 << 10
	// raceTime is how soon a connection ends if its pod was closing it while the request was on its way.
	raceTime = 500 * time.Millisecond
	// retryAfter is in seconds.
	retryAfter = "5"

	grpcUnavailable = "14"
)

// Reasons of refusals.
const (
	refusedFull    = "full"
	refusedTimeout = "timeout"
	refusedFault   = "fault"
)

// A refusal is the activator's own answer to a request that no pod has seen.
type refusal struct{ reason, message string }

func (r *refusal) Error() string { return r.message }

// A proxy serves one port of one Service. Nothing in a request has a say in where it goes.
type proxy struct {
	gate *gate
	port int32
	log  logr.Logger
	// refused is told the reason of each refusal.
	refused func(reason string)
	reverse httputil.ReverseProxy
}

type ticketKey struct{}

func newProxy(g *gate, port int32, log logr.Logger, refused func(reason string)) *proxy {
	p := &proxy{gate: g, port: port, log: log, refused: refused}
	p.reverse = httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { relay.Rewrite(r, "") },
		Transport: p, BufferPool: payload.Buffers{}, ErrorHandler: p.fail,
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelDebug),
	}
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t := p.gate.enter(p.port)
	defer p.gate.leave(t)
	r = r.WithContext(context.WithValue(r.Context(), ticketKey{}, t))
	if r.ContentLength > 0 && r.ContentLength <= smallBody && !relay.IsGRPC(r) {
		data, err := payload.Read(r.Body, r.ContentLength, smallBody)
		if err != nil {
			answer(w, r, http.StatusBadRequest, "the request's body is incomplete")
			return
		}
		r.GetBody = func() (io.ReadCloser, error) { return payload.Reader(data), nil }
	}
	relay.Forward(&p.reverse, w, r)
}

// RoundTrip tries another pod if no connection was made, when the request cannot have been seen. It
// also does, once, if a pod that is stopping has just closed a pooled connection. Any more would let
// a request that crashes a server go through all its replicas.
func (p *proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	t := ctx.Value(ticketKey{}).(*ticket)
	var stream *streamedBody
	if req.Body != nil && req.GetBody == nil {
		stream = &streamedBody{source: req.Body}
	}
	for repeated := false; ; {
		if err := p.gate.assign(ctx, t); err != nil {
			return nil, err
		}
		attempt := *req
		attempt.URL = new(*req.URL)
		attempt.URL.Host = t.server.address
		if stream != nil {
			attempt.Body = stream
		} else if req.Body != nil {
			attempt.Body, _ = req.GetBody() // it is in memory
		}
		sent := time.Now()
		resp, err := t.server.transport.RoundTrip(&attempt)
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" || ctx.Err() != nil || (stream != nil && stream.begun.Load()) {
			return resp, err
		}
		if errors.Is(err, shortcut.ErrUnanswered) {
			if repeated || time.Since(sent) > raceTime {
				return nil, err
			}
			repeated = true
		}
		p.gate.bench(t, err)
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
	if relay.IsGRPC(r) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", grpcUnavailable)
		w.Header().Set("Grpc-Message", url.PathEscape(message))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": message}) // only a caller who left can make it fail
}
