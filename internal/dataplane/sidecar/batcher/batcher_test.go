package batcher_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/batcher"
	"github.com/berth-serving/berth/internal/testing/property"
)

const predict = "/v1/models/m:predict"

// A server is called in memory, so that these tests can run on synctest's clock. Unless told
// otherwise, it predicts that each instance is itself.
type server struct {
	answer http.HandlerFunc

	mu       sync.Mutex
	requests []string
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(req.Body)
	s.mu.Lock()
	s.requests = append(s.requests, req.URL.Path+" "+req.Header.Get("X-Team")+" "+string(body))
	s.mu.Unlock()
	w := httptest.NewRecorder()
	switch {
	case s.answer != nil:
		s.answer(w, req)
	case strings.Contains(string(body), "bad"):
		http.Error(w, "refused "+string(body), http.StatusBadRequest)
	default:
		_, _ = w.WriteString(strings.Replace(string(body), "instances", "predictions", 1))
	}
	return w.Result(), req.Context().Err()
}

func start(s *server, size int) *batcher.Batcher {
	cfg := batcher.Config{MaxSize: size, MaxLatency: time.Second, Timeout: time.Minute, MaxBody: 1000}
	return batcher.New(cfg, "server", s, http.NotFoundHandler(), nil)
}

type reply struct {
	status           int
	Message, BatchID string
	Predictions      json.RawMessage
}

// call starts a request. Header holds names and values in turn.
func call(ctx context.Context, b http.Handler, path, body string, header ...string) <-chan reply {
	done := make(chan reply, 1)
	go func() {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body))
		for i := 0; i < len(header); i += 2 {
			r.Header.Set(header[i], header[i+1])
		}
		b.ServeHTTP(w, r)
		got := reply{status: w.Code}
		_ = json.Unmarshal(w.Body.Bytes(), &got) // A refusal is plain text.
		done <- got
	}()
	return done
}

// inTurn is call, once the request has joined its batch.
func inTurn(t *testing.T, b http.Handler, path, body string, header ...string) <-chan reply {
	defer synctest.Wait()
	return call(t.Context(), b, path, body, header...)
}

func TestABatchGoesWhenItIsFullOrOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, begin := &server{}, time.Now()
		b := start(s, 3)
		one := inTurn(t, b, predict, `{"instances":[12345678901234567890.10,"<"],"parameters":{"k":1}}`, "X-Team", "a")
		two := inTurn(t, b, predict, `{"parameters":{"k":1},"instances":[3,4]}`, "X-Team", "a")
		first, second := <-one, <-two
		assert.Equal(t, reply{200, "", second.BatchID, json.RawMessage(`[12345678901234567890.10,"<"]`)}, first)
		assert.Equal(t, "[3,4]", string(second.Predictions))
		assert.Equal(t, []string{predict + ` a {"instances":[12345678901234567890.10,"<",3,4],"parameters":{"k":1}}`}, s.requests)
		assert.Zero(t, time.Since(begin))

		assert.NotContains(t, []string{"", first.BatchID}, (<-inTurn(t, b, predict, `{"instances":[5]}`)).BatchID)
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestWhatIsNeverMixed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		b := start(s, 100)
		for _, done := range []<-chan reply{
			inTurn(t, b, predict, `{"instances":[1]}`, "X-Team", "a"),
			inTurn(t, b, predict, `{"instances":[2]}`, "X-Team", "b"),
			inTurn(t, b, "/v1/models/other:predict", `{"instances":[3]}`),
			inTurn(t, b, predict, `{"instances":[4],"parameters":1}`),
			inTurn(t, b, predict, `{"instances":[5]}`, "Authorization", "own"),
		} {
			assert.Equal(t, http.StatusOK, (<-done).status)
		}
		assert.ElementsMatch(t, []string{
			predict + `  {"instances":[1,2]}`, `/v1/models/other:predict  {"instances":[3]}`,
			predict + `  {"instances":[4],"parameters":1}`, predict + `  {"instances":[5]}`,
		}, s.requests)
	})
}

func TestOneBadRequestFailsAlone(t *testing.T) {
	b := start(&server{}, 2)
	good, bad := call(t.Context(), b, predict, `{"instances":["private"]}`), call(t.Context(), b, predict, `{"instances":["bad"]}`)
	assert.Equal(t, `["private"]`, string((<-good).Predictions))
	assert.Equal(t, reply{400, `refused {"instances":["bad"]}` + "\n", "", json.RawMessage("null")}, <-bad)
}

func TestAFailureIsNeverA200(t *testing.T) {
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	for message, tc := range map[string]struct {
		answer http.HandlerFunc
		status int
	}{
		"404 page not found":         {http.NotFound, 404},
		"not a JSON object":          {say("{"), 502},
		"gave 2 predictions for 1":   {say(`{"predictions":[1,2]}`), 502},
		"did not answer within 1m0s": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 504},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := <-inTurn(t, start(&server{answer: tc.answer}, 1), predict, `{"instances":[1]}`)
			assert.Equal(t, tc.status, got.status)
			assert.Contains(t, got.Message, message)
		})
	}
}

func TestWhatIsNotBatched(t *testing.T) {
	b := start(&server{}, 1)
	for body, want := range map[string]int{"{": 400, "null": 400, `{"instances":[]}`: 400, `{"instances":1}`: 400, strings.Repeat(" ", 1001): 413} {
		assert.Equal(t, want, (<-call(t.Context(), b, predict, body)).status, body)
	}
	assert.Equal(t, http.StatusNotFound, (<-call(t.Context(), b, "/v2/models/m/infer", "{}")).status, "the next handler answers")
}

func TestACallerWhoLeftCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		b := start(s, 9)
		ctx, leave := context.WithCancel(t.Context())
		call(ctx, b, predict, `{"instances":[1]}`)
		stays := inTurn(t, b, predict, `{"instances":[2]}`)
		leave()
		assert.Equal(t, "[2]", string((<-stays).Predictions))
		assert.Equal(t, []string{predict + `  {"instances":[2]}`}, s.requests)
	})
}

func TestEachCallerGetsItsOwnRows(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		size := rapid.IntRange(1, 12).Draw(rt, "size")
		counts := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 20).Draw(rt, "rows")
		synctest.Test(t, func(t *testing.T) {
			b, replies := start(&server{}, size), map[string]<-chan reply{}
			for caller, count := range counts {
				rows := "[" + strings.Repeat(fmt.Sprintf("%d,", caller), count-1) + fmt.Sprintf("[%d]]", caller)
				replies[rows] = call(t.Context(), b, fmt.Sprintf("/v1/models/m%d:predict", caller%2), `{"instances":`+rows+"}")
			}
			for rows, done := range replies {
				require.Equal(t, rows, string((<-done).Predictions))
			}
		})
	})
}

func TestNumbersAsPythonWritesThem(t *testing.T) {
	s := &server{}
	b := start(s, 3)
	replies := make(chan string)
	for _, rows := range []string{"[[0.5,NaN],-Infinity]", `["NaN"]`} {
		go func() {
			w := httptest.NewRecorder()
			b.ServeHTTP(w, httptest.NewRequest(http.MethodPost, predict, strings.NewReader(`{"instances":`+rows+"}")))
			_, predictions, _ := strings.Cut(w.Body.String(), `"predictions":`)
			replies <- fmt.Sprint(w.Code, " ", predictions)
		}()
	}
	assert.ElementsMatch(t, []string{"200 [[0.5,NaN],-Infinity]}\n", `200 ["NaN"]}` + "\n"}, []string{<-replies, <-replies})
}

func TestEachCallerHasItsOwnShareOfTheReply(t *testing.T) {
	b, rows := start(&server{}, 2), `["`+strings.Repeat("x", 600)+`"]`
	one, two := call(t.Context(), b, predict, `{"instances":`+rows+"}"), call(t.Context(), b, predict, `{"instances":`+rows+"}")
	assert.Equal(t, []string{rows, rows}, []string{string((<-one).Predictions), string((<-two).Predictions)})
}

func TestPastTheBudgetACallerGets503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, body := make(chan struct{}), `{"instances":["`+strings.Repeat("x", 5000)+`"]}`
		s := &server{answer: func(w http.ResponseWriter, _ *http.Request) {
			<-release
			_, _ = io.WriteString(w, `{"predictions":[1]}`)
		}}
		b := batcher.New(batcher.Config{MaxSize: 1, MaxBody: 9000, Budget: httpbody.NewBudget(9000)}, "server", s, nil, nil)
		held := inTurn(t, b, predict, body)
		assert.Equal(t, http.StatusServiceUnavailable, (<-inTurn(t, b, predict, body)).status)
		waiting := inTurn(t, b, predict, body)
		close(release)
		assert.Equal(t, []int{200, 200}, []int{(<-held).status, (<-waiting).status})
	})
}

func TestTooManyFields(t *testing.T) {
	b := batcher.New(batcher.Config{MaxSize: 1, MaxBody: 1 << 20}, "server", &server{}, nil, nil)
	for fields, want := range map[int]int{1024: 200, 1025: 400} {
		assert.Equal(t, want, (<-call(t.Context(), b, predict, "{"+strings.Repeat(`"a":1,`, fields)+`"instances":[1]}`)).status)
	}
}
