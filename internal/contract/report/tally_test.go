package report

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// A server answers after a delay, with a status or else an error.
type server struct {
	delay  time.Duration
	status int
	grpc   string
	body   io.Reader
	err    error
}

func (s server) RoundTrip(*http.Request) (*http.Response, error) {
	if time.Sleep(s.delay); s.err != nil { // The clock is synctest's.
		return nil, s.err
	}
	if s.body == nil {
		s.body = strings.NewReader("answer")
	}
	return &http.Response{StatusCode: s.status, Trailer: http.Header{"Grpc-Status": {s.grpc}}, Body: io.NopCloser(s.body)}, nil
}

func count(ctx context.Context, method string, s server) Counts {
	tally := (*Tally)(nil).For("trial")
	if resp, err := tally.RoundTrip(s, httptest.NewRequestWithContext(ctx, method, "/v1/models", nil), true); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	return tally.Report().Canary
}

func TestOnlyAServersOwnFaultsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failed, good, broken := Counts{Requests: 1, Errors: 1}, Counts{Requests: 1, Latency: Histogram{Bucket(time.Second): 1}}, errors.New("broken")
		for s, want := range map[server]Counts{
			{status: 200, delay: time.Second}:             good,
			{status: 500}:                                 failed,
			{status: 400}:                                 {},
			{status: 429}:                                 {},
			{status: 200, grpc: "13"}:                     failed,
			{status: 200, grpc: "3"}:                      {},
			{status: 200, body: iotest.ErrReader(broken)}: failed,
			{err: broken}:                                 failed,
			{err: &net.OpError{Op: "dial"}}:               {},
		} {
			assert.Equal(t, want, count(t.Context(), http.MethodPost, s), "%+v", s)
		}
		assert.Zero(t, count(t.Context(), http.MethodGet, server{status: 200}), "a probe says nothing of the model")

		left, leave := context.WithCancel(t.Context())
		leave()
		assert.Zero(t, count(left, http.MethodPost, server{err: context.Canceled, delay: time.Second}))
		assert.Equal(t, failed, count(left, http.MethodPost, server{err: context.Canceled, delay: patience}), "the server hangs")
	})
}

func TestCountsStartAnewWithEachTrial(t *testing.T) {
	first := (*Tally)(nil).For("a")
	assert.Same(t, first, first.For("a"))
	assert.NotEqual(t, first.Report().ID, first.For("b").Report().ID)
	assert.Nil(t, first.For(""))
}
