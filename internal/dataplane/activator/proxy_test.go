package activator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

var sleeper = activation.ServiceConfig{Pods: "m-pods", Scale: activation.Scale{Target: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "m"}}}

// A rig is one gate behind one listener, with no cluster.
type rig struct {
	*gate
	t     *testing.T
	url   string
	woken atomic.Int32
}

func newRig(t *testing.T, adjust ...func(*Options)) *rig {
	opts, r := DefaultOptions(), &rig{t: t}
	for _, change := range adjust {
		change(&opts)
	}
	opts.Address = "127.0.0.1"
	return r.open(&opts, "a", newBudgets(&opts))
}

// neighbour returns a rig in the same replica, for a Service of the given namespace.
func (r *rig) neighbour(namespace string) *rig {
	return (&rig{t: r.t}).open(r.opts, namespace, r.budgets)
}

func (r *rig) open(opts *Options, namespace string, shared budgets) *rig {
	cluster := netpolicy.NewIndex()
	cluster.Replace(nil, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "127.0.0.1"}}}})
	r.gate = newGate(opts, client.ObjectKey{Namespace: namespace, Name: "m"}, shared, func(activation.Scale) error {
		r.woken.Add(1)
		return nil
	})
	r.update(sleeper, pods(), nil)
	r.url = "http://" + listen(r.t, newProxy(r.gate, cluster, 80, logr.Discard(), func(string) {})).String()
	return r
}

func listen(t *testing.T, handler http.Handler) netip.AddrPort {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return netip.MustParseAddrPort(server.Listener.Addr().String())
}

// named answers with its name and the request's body.
func named(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, name, string(body))
	}
}

func pods(servers ...netip.AddrPort) []discoveryv1.EndpointSlice {
	slices := []discoveryv1.EndpointSlice{{}}
	for _, s := range servers {
		slices = append(slices, discoveryv1.EndpointSlice{
			Endpoints: []discoveryv1.Endpoint{{Addresses: []string{s.Addr().String()}}}, Ports: []discoveryv1.EndpointPort{{Port: new(int32(s.Port()))}},
		})
	}
	return slices
}

type reply struct {
	status           int
	body, retryAfter string
}

func send(c *http.Client, req *http.Request) reply {
	resp, err := c.Do(req)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, string(body), resp.Header.Get("Retry-After")}
}

func post(ctx context.Context, c *http.Client, url, body string) <-chan reply {
	done := make(chan reply, 1)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	go func() { done <- send(c, req) }()
	return done
}

func (r *rig) post(body string) <-chan reply {
	return post(r.t.Context(), http.DefaultClient, r.url, body)
}

func (r *rig) awaitHeld(n int) {
	r.t.Helper()
	testenv.Eventually(r.t, func(c *assert.CollectT) { assert.Equal(c, n, r.read().held) })
}

func ok(body string) reply { return reply{status: http.StatusOK, body: body} }

func TestHeldRequestsKeepTheirBodies(t *testing.T) {
	r := newRig(t)
	replies := map[string]<-chan reply{}
	for _, size := range []int{0, 1, smallBody, smallBody + 1, 4 << 20} {
		body := strings.Repeat("x", size)
		replies[body] = r.post(body)
	}
	r.awaitHeld(len(replies))
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Positive(c, r.woken.Load()) })
	r.update(sleeper, pods(listen(t, named("a"))), nil)
	for body, got := range replies {
		assert.True(t, ok("a"+body) == <-got, "a body of %d bytes", len(body))
	}
	assert.True(t, r.budgets.held.Take("other", int64(r.opts.MaxHeldTotal)), "nothing is held any more")
}

func TestRefusals(t *testing.T) {
	refused := func(t *testing.T, got reply, cause string) {
		t.Helper()
		assert.Equal(t, reply{http.StatusServiceUnavailable, got.body, retryAfter}, got)
		assert.Contains(t, got.body, cause)
	}
	for name, limit := range map[string]func(*Options){"one Service": func(o *Options) { o.MaxHeld = 1 }, "all": func(o *Options) { o.MaxHeldTotal = 1 }} {
		t.Run("too many for "+name, func(t *testing.T) {
			r := newRig(t, limit)
			ctx, giveUp := context.WithCancel(t.Context())
			post(ctx, http.DefaultClient, r.url, "1")
			r.awaitHeld(1)
			refused(t, <-r.post("2"), "too many requests")
			giveUp()
			r.awaitHeld(0)
			r.post("3")
			r.awaitHeld(1)
		})
	}
	t.Run("too long", func(t *testing.T) {
		r, config := newRig(t), sleeper
		config.WakeTimeout, config.Fault = metav1.Duration{Duration: time.Millisecond}, "no node has a GPU"
		r.update(config, pods(), nil)
		refused(t, <-r.post(""), "within 1ms: no node has a GPU")
	})
	t.Run("a fault ends the wait", func(t *testing.T) {
		r, config := newRig(t), sleeper
		held := r.post("")
		r.awaitHeld(1)
		config.Fault, config.Permanent = `bad "weights"`, true
		r.update(config, pods(), nil)
		refused(t, <-held, `{"error":"the model cannot start: bad \"weights\""}`)
	})
}

func TestACanaryGetsItsExactShare(t *testing.T) {
	stable, canary := pods(listen(t, named("stable"))), pods(listen(t, named("canary")))
	count := func(percent int64, canary []discoveryv1.EndpointSlice) (n int64) {
		r := newRig(t)
		r.update(activation.ServiceConfig{Canary: activation.Canary{Percent: percent}}, stable, [][]discoveryv1.EndpointSlice{canary})
		for range 100 {
			if got := <-r.post(""); got == ok("canary") {
				n++
			} else {
				require.Equal(t, ok("stable"), got)
			}
		}
		return n
	}
	for _, percent := range []int64{0, 1, 10, 67, 100} {
		assert.Equal(t, percent, count(percent, canary))
	}
	assert.Zero(t, count(50, pods()), "the stable pods stand in for a canary that has none")
}

func TestNothingInARequestChoosesTheServer(t *testing.T) {
	other, r := listen(t, named("other")).String(), newRig(t)
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "own ", r.Host, " ", r.URL.RawQuery, " ", r.Header.Get("X-Forwarded-Host"))
	}))), nil)
	// As to a proxy, so that the request line has the other's address too.
	asProxy := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(httptest.NewRequest("", r.url, nil).URL), DisableKeepAlives: true}}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+other+"/?a;b", nil)
	require.NoError(t, err)
	req.Header.Set("X-Forwarded-Host", other)
	assert.Equal(t, ok("own "+other+" a;b "+other), send(asProxy, req))
}

func TestOnlyARequestThatNoPodSawIsSentAgain(t *testing.T) {
	gone := listen(t, named("gone"))
	r := newRig(t, func(o *Options) {
		dial := o.Dial
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == gone.String() {
				return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
			}
			return dial(ctx, network, address)
		}
	})
	for _, body := range []string{"", "small", strings.Repeat("x", 2*smallBody)} {
		r.update(sleeper, pods(), nil) // so that the pod is not marked unreachable
		r.update(sleeper, pods(gone, listen(t, named("a"))), nil)
		for range 2 {
			assert.True(t, ok("a"+body) == <-r.post(body), "a body of %d bytes", len(body))
		}
	}

	var seen atomic.Int32
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		seen.Add(1)
		panic(http.ErrAbortHandler)
	}))), nil)
	assert.Equal(t, http.StatusBadGateway, (<-r.post("once")).status)
	assert.EqualValues(t, 1, seen.Load())
}

func TestARequestThatCrashesAPodGoesToNoOther(t *testing.T) {
	var crashed sync.Map
	r := newRig(t, func(o *Options) {
		dial := o.Dial
		o.WakeTimeout = time.Second
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if _, down := crashed.Load(address); down {
				return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
			}
			return dial(ctx, network, address)
		}
	})
	var crashes atomic.Int32
	fragile := http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if req.ContentLength > 0 {
			crashed.Store(req.Context().Value(http.LocalAddrContextKey).(net.Addr).String(), true)
			crashes.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	r.update(sleeper, pods(listen(t, fragile), listen(t, fragile), listen(t, fragile), listen(t, fragile)), nil)
	for range 4 {
		require.Equal(t, ok(""), <-r.post(""), "which leaves a connection to each pod")
	}
	assert.Equal(t, http.StatusBadGateway, (<-r.post("poison")).status)
	assert.EqualValues(t, 1, crashes.Load())
}

func TestARequestThatAPodReadOnAPooledConnectionIsNotSentAgain(t *testing.T) {
	var seen atomic.Int32
	r := newRig(t)
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); len(body) > 0 {
			seen.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))), nil)
	for _, size := range []int{1, 2 * smallBody} {
		require.Equal(t, ok(""), <-r.post(""), "which leaves a connection")
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url, strings.NewReader(strings.Repeat("x", size)))
		require.NoError(t, err)
		req.Header.Set("Idempotency-Key", "for which net/http would repeat it")
		assert.Equal(t, http.StatusBadGateway, send(http.DefaultClient, req).status)
		assert.EqualValues(t, 1, seen.Swap(0))
	}
}

func TestOneNamespaceCannotHoldAllRequests(t *testing.T) {
	first := newRig(t, func(o *Options) { o.MaxHeld, o.MaxHeldTotal = 4, 8 })
	for range 4 {
		first.post("")
	}
	first.awaitHeld(4)
	assert.Equal(t, http.StatusServiceUnavailable, (<-first.neighbour("a").post("")).status)
	other := first.neighbour("b")
	held := other.post("")
	other.awaitHeld(1)
	other.update(sleeper, pods(listen(t, named("b"))), nil)
	assert.Equal(t, ok("b"), <-held)
}

func TestRequestsUnderWayKeepToTheMemoryLimit(t *testing.T) {
	const fit = 8
	r, end := newRig(t, func(o *Options) { o.MemoryLimit = (2*fit*requestCost + requestCost) / 3 * 8 }), make(chan struct{})
	defer close(end)
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-end }))), nil)
	for range fit {
		r.post("")
	}
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, fit, r.read().inFlight) })
	got := <-r.post("")
	assert.Equal(t, reply{http.StatusServiceUnavailable, `{"error":"too many requests of this namespace are under way"}` + "\n", retryAfter}, got)

	other := r.neighbour("b")
	other.update(sleeper, pods(listen(t, named("b"))), nil)
	assert.Equal(t, ok("b"), <-other.post(""))

	r.post("")
	end <- struct{}{}
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, fit, r.read().inFlight, "a request waits for room") })
}

func TestAServerCannotFillTheMemoryWithAHeader(t *testing.T) {
	r := newRig(t)
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Large", strings.Repeat("x", 100<<10))
	}))), nil)
	for _, size := range []int{1, 2 * smallBody} {
		assert.Equal(t, http.StatusBadGateway, (<-r.post(strings.Repeat("x", size))).status)
	}
}

func TestAReplyMayBeginBeforeTheRequestHasEnded(t *testing.T) {
	r := newRig(t)
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		assert.NoError(t, errors.Join(control.EnableFullDuplex(), control.Flush()))
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	}))), nil)
	for range 20 {
		require.Equal(t, ok("200000"), <-r.post(strings.Repeat("x", 200000)))
	}
}

func TestAStreamPassesAtOnceAndForbidsSleep(t *testing.T) {
	r, end := newRig(t, func(o *Options) { o.IdleTimeout = time.Nanosecond }), make(chan struct{})
	r.update(sleeper, pods(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-end
	}))), nil)
	finish := sync.OnceFunc(func() { close(end) })
	defer finish()
	resp, err := http.Get(r.url)
	require.NoError(t, err)
	defer resp.Body.Close()
	line, _ := bufio.NewReader(resp.Body).ReadString('\n')
	assert.Equal(t, "first\n", line)
	assert.False(t, r.tryHoldForSleep())
	finish()
	testenv.Eventually(t, func(c *assert.CollectT) { assert.True(c, r.tryHoldForSleep()) })
}

func TestASleepHoldKeepsRequestsFromPodsThatAreAboutToStop(t *testing.T) {
	r := newRig(t, func(o *Options) { o.IdleTimeout = time.Nanosecond })
	r.update(sleeper, pods(listen(t, named("old"))), nil)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.True(c, r.tryHoldForSleep()) })
	held := r.post("")
	r.awaitHeld(1)
	assert.Zero(t, r.woken.Load(), "the leader's write would undo it")

	r.update(sleeper, pods(), nil)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Positive(c, r.woken.Load()) })
	r.update(sleeper, pods(listen(t, named("new"))), nil)
	assert.Equal(t, ok("new"), <-held)
}

func TestOnlyTheGatewayMayChooseThePod(t *testing.T) {
	stable := pods(listen(t, named("stable")))
	answer := func(system string, header http.Header) reply {
		r := newRig(t, func(o *Options) { o.Namespace = system })
		r.update(activation.ServiceConfig{Canary: activation.Canary{Percent: 100}}, stable, [][]discoveryv1.EndpointSlice{pods(listen(t, named("canary")))})
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url, nil)
		require.NoError(t, err)
		req.Header = header
		return send(http.DefaultClient, req)
	}
	// The caller is a pod of the namespace a. It prefers a pod that is not the canary's.
	preferring := http.Header{activation.PodHeader: {"192.0.2.1"}, activation.ServiceHeader: {"a/m"}}
	assert.Equal(t, ok("stable"), answer("a", preferring))
	assert.Equal(t, ok("canary"), answer("system", preferring))
	assert.Equal(t, http.StatusForbidden, answer("a", http.Header{activation.ServiceHeader: {"other/m"}}).status)
}
