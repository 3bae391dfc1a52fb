// Package router runs an InferenceGraph for each HTTP request.
package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// Options are what a Router needs besides its graph.
type Options struct {
	// Propagate lists regular expressions for the names of the headers that each step gets.
	Propagate []string
	// MaxBody limits a request, and each reply that is not streamed.
	MaxBody int64
	// Budget, if not nil, takes the place of the default one.
	Budget *httpbody.Budget
	// MeshAdmin is the URL at which a service mesh's proxy would answer. If one does, it is left
	// to start TLS, and https steps in the cluster are called over http.
	MeshAdmin string
	// Guard, if not nil, decides who may call the graph.
	Guard   *Guard
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// limitSources names what sets the limit of a body.
const limitSources = "the annotation max-body-size, or the container's memory limit"

// A Router is the handler of one graph.
type Router struct {
	root     *node
	timeouts Timeouts
	headers  headerFilter
	caller   *caller
	maxBody  int64
	budget   *httpbody.Budget
	guard    *Guard
	metrics  *metrics
	log      *zap.Logger
}

// New returns the router of a graph.
func New(spec Spec, opts Options) *Router {
	rt := &Router{
		timeouts: spec.Timeouts, headers: newHeaderFilter(opts.Propagate, opts.Log), guard: opts.Guard,
		budget: cmp.Or(opts.Budget, httpbody.NewBudget(httpbody.DefaultBudget)), metrics: newMetrics(opts.Metrics), log: opts.Log,
	}
	rt.maxBody = min(cmp.Or(opts.MaxBody, httpbody.DefaultLimit), rt.budget.Size())
	rt.caller = newCaller(spec.Timeouts, rt.maxBody, opts.MeshAdmin)
	rt.root = compile(spec.nodes, rt.metrics)
	return rt
}

// Server returns a server that answers /readyz, and runs the graph for any other path.
func (rt *Router) Server(drainer *drain.Drainer) *http.Server {
	graph := drainer.Track(rt)
	return &http.Server{
		ReadTimeout: rt.timeouts.Read, IdleTimeout: rt.timeouts.Idle, ErrorLog: zap.NewStdLog(rt.log),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path != "/readyz":
				graph.ServeHTTP(w, r)
			case drainer.Draining():
				http.Error(w, "shutting down", http.StatusServiceUnavailable)
			}
		}),
	}
}

func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	hold := rt.budget.NewHold()
	defer hold.Close()
	out := rt.answer(r, hold)
	if r.Context().Err() != nil && out.fault != nil && out.status != http.StatusRequestTimeout {
		out.status = statusClientLeft
	}
	err := out.writeTo(w, rt.timeouts.Write)
	rt.metrics.graph.observe(out.status, time.Since(start))
	if err != nil {
		if r.Context().Err() == nil {
			rt.log.Warn("A reply broke off", zap.Error(err))
		}
		// The status has already been sent, so breaking the connection is the only way to tell the client that the
		// body is incomplete.
		panic(http.ErrAbortHandler)
	}
}

func (rt *Router) answer(r *http.Request, hold *httpbody.Hold) reply {
	if rt.guard != nil {
		if refusal := rt.guard.check(r); refusal != nil {
			return refusal.reply()
		}
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		// An encoded body is refused, because conditions must read it and the steps would not get its Content-Encoding.
		return (&fault{status: http.StatusUnsupportedMediaType, cause: "send the request without a Content-Encoding"}).reply()
	}
	input, err := hold.ReadRequest(r, rt.maxBody)
	if err != nil {
		return rt.unreadable(err).reply()
	}
	run := &run{Router: rt, hold: hold, header: rt.headers.apply(r.Header), deadline: time.Now().Add(rt.timeouts.Write)}
	return run.node(r.Context(), rt.root, input, true)
}

func (rt *Router) unreadable(err error) *fault {
	switch {
	case errors.Is(err, httpbody.ErrTooLarge):
		return &fault{status: http.StatusRequestEntityTooLarge, cause: fmt.Sprintf("the request is larger than the limit of %d bytes (%s)", rt.maxBody, limitSources)}
	case errors.Is(err, httpbody.ErrNoMemory):
		return noMemory
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &fault{status: http.StatusRequestTimeout, cause: fmt.Sprintf("the request did not arrive within %s (routerTimeouts.serverRead)", rt.timeouts.Read)}
	}
	return &fault{status: http.StatusBadRequest, cause: "cannot read the request: " + err.Error()}
}

// A run is one request's way through the graph.
type run struct {
	*Router
	// hold counts the input, and each reply for as long as it is needed.
	hold *httpbody.Hold
	// header goes to every step. It is shared, so do not change it.
	header http.Header
	// deadline is when the reply must have begun.
	deadline time.Time
}

// step runs one step. If last is set, its reply is the graph's, and may be a stream.
func (r *run) step(ctx context.Context, s *step, input []byte, last bool) (out reply) {
	start := time.Now()
	if s.node != nil {
		out = r.node(ctx, s.node, input, last)
	} else if out = r.caller.call(ctx, r, s, input, last); out.fault != nil && out.status != statusClientLeft {
		r.log.Warn("A step failed", zap.String("cause", out.fault.cause))
	}
	s.meter.observe(out.status, time.Since(start))
	return out
}
