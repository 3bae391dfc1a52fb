package router_test

import (
	"bufio"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/router"
)

func TestBadSpecs(t *testing.T) {
	for text, want := range map[string]string{
		"":   "not the JSON",
		"{}": "nodes[root]: Required",
		`{"nodes":{"root":{"routerType":"Sequence","steps":[{"serviceName":"m"}]}}}`: "serviceUrl: Required",
		`{"nodes":{"root":{"routerType":"Sequence","steps":[{"nodeName":"root"}]}}}`: "cycle root -> root",
	} {
		_, err := router.ParseSpec(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestHeaders(t *testing.T) {
	f := newFixture(t)
	f.mux.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Private", "1")
		r.Header.Del("User-Agent")
		_ = json.NewEncoder(w).Encode(r.Header)
	})
	f.options.Propagate = []string{"(", "Request-Id", " ^X-Req", "^cookie", "Encoding"}
	got := post(f.serve(root("Sequence", "{to: /text}, {to: /headers}")), "1", "x-request-id", "a", "x-request-id", "b",
		"traceparent", "00-1-2-01", "tracestate", "v=1", "Authorization", "secret", "Cookie", "secret", "Content-Type", "text/plain")
	assert.JSONEq(t, `{"X-Request-Id":["a","b"],"Traceparent":["00-1-2-01"],"Tracestate":["v=1"],
		"Content-Type":["application/json"],"Content-Length":["1"]}`, got.body)
	assert.Empty(t, got.header.Get("X-Private"))
}

func TestBodyLimit(t *testing.T) {
	f := newFixture(t)
	f.options.MaxBody = 100
	url := f.serve(root("Sequence", "{to: /wrap/a}, {to: /text, data: $response}"))
	assert.Equal(t, http.StatusOK, post(url, strings.Repeat("1", 94)).status)
	assert.Equal(t, http.StatusBadGateway, post(url, strings.Repeat("1", 100)).status, "the first step's reply is past the limit")
	assert.Contains(t, post(url, strings.Repeat("1", 101)).body, "limit of 100 bytes")

	chunked, err := client.Post(url, "", io.MultiReader(strings.NewReader(strings.Repeat("1", 101))))
	require.NoError(t, err)
	defer chunked.Body.Close()
	assert.Equal(t, http.StatusRequestEntityTooLarge, chunked.StatusCode)
}

func TestTheLastReplyStreams(t *testing.T) {
	f := newFixture(t)
	events := make(chan string)
	f.mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		for event := range events {
			_, _ = io.WriteString(w, event)
			w.(http.Flusher).Flush()
		}
		panic(http.ErrAbortHandler)
	})
	url := f.serve(root("Sequence", "{to: /text}, {nodeName: in}", node("in", "Splitter", "{to: /events, weight: 100}")))
	resp, err := client.Post(url, "", nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, "text/event-stream", resp.Header.Get("Content-Type"))
	lines := bufio.NewReader(resp.Body)
	for _, event := range []string{"data: 1\n", "data: 2\n"} {
		events <- event
		line, err := lines.ReadString('\n')
		assert.NoError(t, err)
		assert.Equal(t, event, line)
	}
	close(events)
	_, err = io.ReadAll(lines)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "a stream that broke off must not look whole")
}

func TestAClientThatLeavesCancelsItsSteps(t *testing.T) {
	f := newFixture(t)
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	f.mux.HandleFunc("/wait", func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		hang(r)
		cancelled <- struct{}{}
	})
	ctx, cancel := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, f.serve(root("Ensemble", "{to: /wait}, {to: /wait}")), strings.NewReader("1"))
	require.NoError(t, err)
	go func() {
		<-arrived
		<-arrived
		cancel()
	}()
	_, err = client.Do(req) //nolint:bodyclose // There is none.
	require.ErrorIs(t, err, context.Canceled)
	<-cancelled
	<-cancelled
}

func TestStepsAreCounted(t *testing.T) {
	f := newFixture(t)
	post(f.serve(root("Sequence", "{to: /fail/400, name: a}, {to: /text}")), "1")
	assert.NoError(t, testutil.GatherAndCompare(f.metrics, strings.NewReader(`# HELP berth_router_step_requests_total Runs of a step, by status.
# TYPE berth_router_step_requests_total counter
berth_router_step_requests_total{code="200",node="root",step="1"} 1
berth_router_step_requests_total{code="200",node="root",step="a"} 0
berth_router_step_requests_total{code="400",node="root",step="a"} 1
`), "berth_router_step_requests_total"))
}

func TestAMeshStartsTLS(t *testing.T) {
	f := newFixture(t)
	f.mux.HandleFunc("GET /admin", func(http.ResponseWriter, *http.Request) {})
	f.options.MeshAdmin = f.services.URL + "/admin"
	url := f.serve(root("Sequence", "{serviceUrl: '"+strings.Replace(f.services.URL, "http", "https", 1)+"/text'}"))
	assert.Equal(t, "hello", post(url, "1").body)
}

func TestDraining(t *testing.T) {
	f := newFixture(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	f.mux.HandleFunc("/held", func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		_, _ = io.WriteString(w, "done")
	})
	start := func(quiet time.Duration, step string) (url string, stop func(), stopped chan error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		f.options.Metrics, stopped = nil, make(chan error, 1)
		drainer := drain.New(quiet)
		server := f.server(root("Sequence", step), drainer)
		t.Cleanup(func() { server.Close() })
		go func() { stopped <- drainer.Serve(ctx, server, listener) }()
		return "http://" + listener.Addr().String(), stop, stopped
	}

	t.Run("new requests are served, and their clients sent elsewhere", func(t *testing.T) {
		url, stop, _ := start(time.Hour, "{to: /text}")
		assert.Equal(t, http.StatusOK, post(url+"/readyz", "").status)
		stop()
		require.Eventually(t, func() bool { return post(url+"/readyz", "").status == http.StatusServiceUnavailable }, time.Minute, time.Millisecond)
		resp, err := client.Post(url, "", nil)
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, http.StatusOK, resp.StatusCode)
		assert.True(t, resp.Close)
	})
	t.Run("a request under way is finished", func(t *testing.T) {
		url, stop, stopped := start(0, "{to: /held}")
		answered := make(chan answer)
		go func() { answered <- post(url, "1") }()
		<-arrived
		stop()
		require.Eventually(t, func() bool { return post(url+"/readyz", "").status == 0 }, time.Minute, time.Millisecond)
		assert.Empty(t, stopped)
		close(release)
		assert.Equal(t, "done", (<-answered).body)
		assert.NoError(t, <-stopped)
	})
}

func TestGuard(t *testing.T) {
	var reviews atomic.Int32
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reviews.Add(1)
		switch r.Header.Get("Authorization") {
		case "Bearer reader":
			_, _ = io.WriteString(w, `{"status":{"allowed":true}}`)
		case "Bearer stranger":
			_, _ = io.WriteString(w, `{"status":{"allowed":false}}`)
		case "Bearer unlucky":
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer api.Close()
	f := newFixture(t)
	var err error
	f.options.Guard, err = router.NewGuard(api.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}), "ns", "g")
	require.NoError(t, err)
	url := f.serve(root("Sequence", "{to: /text}"))
	for header, want := range map[string]int{"": 401, "Basic reader": 401, "Bearer x": 401, "Bearer stranger": 403, "Bearer unlucky": 503, "bearer reader": 200} {
		assert.Equal(t, want, post(url, "1", "Authorization", header).status, header)
	}
	assert.Equal(t, "hello", post(url, "1", "Authorization", "Bearer reader").body)
	assert.EqualValues(t, 4, reviews.Load(), "a grant is remembered")
	assert.Equal(t, http.StatusOK, post(url+"/readyz", "").status)
}

func TestAURLMayNameAUser(t *testing.T) {
	f := newFixture(t)
	url := strings.Replace(f.services.URL, "://", "://ada:secret@", 1) + "/user"
	assert.Equal(t, "ada", post(f.serve(root("Sequence", "{serviceUrl: '"+url+"'}")), "1").body)
}

func TestACompressedRequestIsRefused(t *testing.T) {
	url := newFixture(t).serve(root("Sequence", "{to: /wrap/a}"))
	assert.Equal(t, http.StatusUnsupportedMediaType, post(url, "1", "Content-Encoding", "gzip").status)
	assert.Equal(t, http.StatusOK, post(url, "1", "Content-Encoding", "identity").status)
}

func TestABusyConnectionIsKeptButNotForEver(t *testing.T) {
	f := newFixture(t)
	f.mux.HandleFunc("POST /peer", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })
	url := f.serve(root("Sequence", "{to: /peer}"))
	first, calls := post(url, "1").body, 1
	for limit := time.Now().Add(time.Minute); post(url, "1").body == first; calls++ {
		require.True(t, time.Now().Before(limit), "the step has kept its connection")
	}
	assert.Greater(t, calls, 1)
}

func TestARequestThatAStepHasReadIsNotSentAgain(t *testing.T) {
	f := newFixture(t)
	var crashes atomic.Int32
	f.mux.HandleFunc("POST /crash", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		crashes.Add(1)
		panic(http.ErrAbortHandler)
	})
	f.options.Propagate = []string{"Idempotency-Key"}
	url := f.serve(root("Sequence", "{to: /text}, {to: /crash}")) // The first step leaves a connection to use again.
	for _, header := range [][]string{nil, {"Idempotency-Key", "k"}, {"X-Idempotency-Key", "k"}} {
		for _, body := range []string{"", "1"} {
			assert.Equal(t, http.StatusInternalServerError, post(url, body, header...).status)
			assert.EqualValues(t, 1, crashes.Swap(0))
		}
	}
}

func TestBodiesShareOneBudget(t *testing.T) {
	input, ten := strings.Repeat("1", 100), strings.Repeat("{to: /wrap/a},", 10)
	for spec, want := range map[string]int{
		root("Sequence", ten): http.StatusOK, // Each reply goes when the next has come.
		root("Sequence", "{nodeName: in}, {nodeName: in}, {nodeName: in}", node("in", "Ensemble", "{to: /wrap/a}, {to: /wrap/b}")): http.StatusOK,
		root("Ensemble", ten): http.StatusServiceUnavailable,
	} {
		f := newFixture(t)
		f.options.Budget = httpbody.NewBudget(1000)
		url := f.serve(spec)
		for range 20 {
			require.Equal(t, want, post(url, input).status, spec)
		}
		assert.Contains(t, post(url, strings.Repeat("1", 1001)).body, "limit of 1000 bytes")
		assert.Eventually(t, func() bool { return f.options.Budget.NewHold().TryTake(1000) }, time.Minute, time.Millisecond, "all memory comes back")
	}
}
