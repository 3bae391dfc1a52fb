package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/gateway/ledger"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const token = "data: {\"choices\":[{}]}\n\n"

// streaming is an engine that sends one token, and then runs then.
func streaming(then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then is a disconnect noticed.
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		fmt.Fprint(w, token)
		_ = http.NewResponseController(w).Flush()
		then(w, r)
	}
}

const usageEvent, done = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}\n\n", "data: [DONE]\n\n"

// begin returns a stream once its first token has come.
func (s *site) begin(ctx context.Context, key string) io.Reader {
	resp, err := s.open(ctx, call{key: key, fields: `,"stream":true`})
	require.NoError(s.T, err)
	s.T.Cleanup(func() { resp.Body.Close() })
	_, err = io.ReadFull(resp.Body, make([]byte, len(token)))
	require.NoError(s.T, err)
	return resp.Body
}

func TestAStreamIsCountedWithoutAnExtraChunk(t *testing.T) {
	s := newSite(t)
	key := s.serve(streaming(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, usageEvent+done) }))
	assert.Equal(t, token+done, s.call(call{key: key, fields: `,"stream":true,"messages":[{"content":"my secret"}]`}).body)
	assert.Equal(t, token+usageEvent+done, s.call(call{key: key, fields: `,"stream":true,"stream_options":{"include_usage":true}`}).body)
	s.awaitUsage(berthv1alpha1.Usage{Requests: 2, InputTokens: 14, OutputTokens: 6})

	s.stop[first]()
	lines := slices.Collect(strings.Lines(s.records.String()))
	require.Len(t, lines, 2)
	assert.Equal(t, `["k",200,7,3,false]`, gjson.Get(lines[0], "[key,status,inputTokens,outputTokens,estimated]").Raw)
	assert.NotRegexp(t, "secret|berth_", lines[0])
}

func TestABrokenStreamFailsAndIsChargedButNotSentAgain(t *testing.T) {
	s := newSite(t)
	var seen atomic.Int32
	breaking := streaming(func(w http.ResponseWriter, _ *http.Request) {
		seen.Add(1)
		fmt.Fprint(w, `data: {"cho`)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	s.run(s.a, "m", breaking)
	body := s.call(call{key: s.serve(breaking), fields: `,"stream":true`}).body
	assert.Equal(t, "engine_failed", gjson.Get(strings.TrimPrefix(body, token+"data: "), "error.code").Str, body)
	s.awaitUsage(berthv1alpha1.Usage{Requests: 1, InputTokens: 7, OutputTokens: 1, EstimatedRequests: 1})
	assert.EqualValues(t, 1, seen.Load())
}

func TestACallerWhoLeavesCancelsTheGeneration(t *testing.T) {
	s := newSite(t)
	cancelled := make(chan struct{})
	key := s.serve(streaming(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		close(cancelled)
	}))
	ctx, leave := context.WithCancel(s.Ctx)
	s.begin(ctx, key)
	leave()
	<-cancelled
	s.awaitUsage(berthv1alpha1.Usage{Requests: 1, InputTokens: 7, OutputTokens: 1, EstimatedRequests: 1})
}

func TestAStoppingReplicaFinishesAndRecordsItsStreams(t *testing.T) {
	s := newSite(t, func(o *Options) { o.ReportInterval = time.Hour })
	goOn := make(chan struct{})
	stream := s.begin(s.Ctx, s.serve(streaming(func(w http.ResponseWriter, _ *http.Request) {
		<-goOn
		fmt.Fprint(w, usageEvent+done)
	})))
	go s.stop[first]()
	testenv.Eventually(t, func(c *assert.CollectT) {
		_, err := s.network.DialFrom(outside)(s.Ctx, "tcp", first+":8000")
		assert.Error(c, err)
	})
	close(goOn)
	rest, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, done, string(rest))
	s.awaitUsage(berthv1alpha1.Usage{Requests: 1, InputTokens: 7, OutputTokens: 3})
}

func TestABudgetHoldsOnEveryReplicaAndAcrossARestart(t *testing.T) {
	s := newSite(t, func(o *Options) { o.ReportInterval = time.Hour })
	s.startReplica(second)
	s.serve(answering("m"))
	key := s.addKey(s.a, "budget", "limits: {tokensPerMonth: 15, requestsPerMinute: 100}")
	assert.Equal(t, "99", s.await(call{key: key}, http.StatusOK).header.Get("X-Ratelimit-Remaining-Requests"))
	require.Equal(t, http.StatusOK, s.call(call{key: key}).status)
	refused := s.call(call{key: key})
	assert.Equal(t, "insufficient_quota key budget has reached its tokensPerMonth of 15", refused.get("error.code")+" "+refused.get("error.message"))
	assert.NotEmpty(t, refused.header.Get("Retry-After"))
	s.await(call{to: second, key: key, path: "/v1/messages/count_tokens"}, http.StatusTooManyRequests)

	s.stop[first]()
	s.stop[second]()
	s.startReplica(first)
	assert.Equal(t, http.StatusTooManyRequests, s.call(call{key: key}).status)
}

func TestATenantCanLowerACapButNotRaiseIt(t *testing.T) {
	s := newSite(t)
	key := s.serve(answering("m"))
	limit := func(want string) {
		t.Helper()
		testenv.Eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, want, s.try(c, call{key: key}).header.Get("X-Ratelimit-Limit-Tokens"))
		})
	}
	own := func(n int) {
		s.a.Apply(fmt.Sprintf(berthKind, "UsageLimit", "own", fmt.Sprintf("limits: {tokensPerMinute: %d}", n)))
	}
	own(9000000)
	limit("9000000")
	s.Apply(fmt.Sprintf(berthKind, "ClusterUsageLimit", s.Namespace, "namespaces: ["+s.a.Namespace+"], limits: {tokensPerMinute: 5000000}"))
	limit("5000000")
	own(0)
	assert.Equal(t, "false", s.await(call{key: key}, http.StatusTooManyRequests, "namespace "+s.a.Namespace).header.Get("X-Should-Retry"))
}

func TestALargeRequestIsRefused(t *testing.T) {
	s := newSite(t, func(o *Options) { o.MaxBody = 1000 })
	r := s.call(call{key: s.serve(answering("m")), fields: fmt.Sprintf(`,"prompt":%q`, strings.Repeat("x", 1000))})
	assert.Equal(t, []any{http.StatusRequestEntityTooLarge, "a request may have at most 1000 bytes"}, []any{r.status, r.get("error.message")})
}

// forgetful loses the answer to its first write, which has been made all the same.
type forgetful struct {
	client.Client
	once sync.Once
}

func (f *forgetful) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	err := f.Client.Create(ctx, obj, opts...)
	f.once.Do(func() { err = io.ErrUnexpectedEOF })
	return err
}

func TestUsageIsWrittenOnceAndKeptForItsTime(t *testing.T) {
	s := newSite(t)
	l, one, now := ledger.New(&forgetful{Client: s.Admin}), berthv1alpha1.Usage{Requests: 1}, time.Now()
	l.Add(s.a.Namespace, "k", "m", one, now)
	require.Error(t, l.Flush(s.Ctx))
	l.Add(s.a.Namespace, "k", "m", one, now.AddDate(0, 0, -40))
	l.Add("gone", "k", "m", one, now)
	for i := range 1500 {
		l.Add(s.a.Namespace, strconv.Itoa(i), strings.Repeat("<", 512), one, now)
	}
	require.NoError(t, l.Flush(s.Ctx))
	s.awaitUsage(berthv1alpha1.Usage{Requests: 1502})

	require.NoError(t, l.Expire(s.Ctx, s.Admin, now.AddDate(0, 0, -39)))
	s.awaitUsage(berthv1alpha1.Usage{Requests: 1501})
}
