package llmapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
	"github.com/berth-serving/berth/internal/testing/property"
)

func TestTheUsageOfAStream(t *testing.T) {
	const (
		token     = `{"choices":[{"delta":{"content":"\"usage\":{}"}}],"usage":null}`
		start     = `{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":2,"output_tokens":0}}}`
		estimated = 4 // for the request's size
	)
	for name, c := range map[string]struct {
		events []string
		want   berthv1alpha1.Usage
		hidden int
	}{
		"a chat": {
			[]string{token, `{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":9,"prompt_tokens_details":{"cached_tokens":2}}}`, "[DONE]"},
			berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 9, CachedTokens: 2}, 1,
		},
		"llama.cpp's completion": {
			[]string{token, `{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":7,"completion_tokens":9}}`}, berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 9}, 0,
		},
		"a message that repeats its input": {
			[]string{start, `{"delta":{}}`, `{"type":"message_delta","usage":{"input_tokens":5,"output_tokens":9}}`, `{"type":"message_stop"}`},
			berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 9, CachedTokens: 2}, 0,
		},
		"a response": {
			[]string{`{"response":{"usage":null}}`, `{"response":{"status":"incomplete","metadata":{"usage":{"input_tokens":0}},"usage":{"input_tokens":7,"output_tokens":9}}}`},
			berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 9}, 0,
		},
		"a broken chat":    {[]string{token, token, token}, berthv1alpha1.Usage{InputTokens: estimated, OutputTokens: 3, EstimatedRequests: 1}, 0},
		"a broken message": {[]string{start, `{"delta":{}}`}, berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 1, CachedTokens: 2, EstimatedRequests: 1}, 0},
		"broken after a running count": {
			[]string{`{"choices":[{}],"usage":{"prompt_tokens":7,"completion_tokens":5}}`}, berthv1alpha1.Usage{InputTokens: 7, OutputTokens: 5, EstimatedRequests: 1}, 0,
		},
		"a count below zero": {[]string{`{"choices":[],"usage":{"prompt_tokens":-7,"completion_tokens":1}}`}, berthv1alpha1.Usage{OutputTokens: 1}, 1},
	} {
		var m llmapi.Meter
		hidden := 0
		for _, data := range c.events {
			if m.Event([]byte("event: e\ndata: " + data + "\n\n")) {
				hidden++
			}
		}
		c.want.Requests = 1
		assert.Equal(t, []any{c.want, c.hidden}, []any{m.Usage(parse(t, `{"model":"a"}`)), hidden}, name)
	}
}

func TestTheUsageOfAWholeReply(t *testing.T) {
	for body, want := range map[string]berthv1alpha1.Usage{
		`{"content":[{"input":{"usage":{"input_tokens":0}}}],"usage":{"input_tokens":7,"output_tokens":9}}`: {Requests: 1, InputTokens: 7, OutputTokens: 9},
		`{"usage":{"total_tokens":7},"results":[]}`:                                                         {Requests: 1, InputTokens: 7},
		`{"text":"hello"}`: {Requests: 1, InputTokens: 4, OutputTokens: 4, EstimatedRequests: 1},
	} {
		var m llmapi.Meter
		m.Whole([]byte(body))
		assert.Equal(t, want, m.Usage(parse(t, `{"model":"a"}`)), body)
	}
}

func TestEventsAreFoundHoweverTheyArrive(t *testing.T) {
	event := rapid.StringMatching(`(data: [a-z{}]{0,5}(\n|\r\n)){1,2}(\n|\r\n)`)
	property.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(event, 1, 5).Draw(t, "events")
		events := bufio.NewScanner(iotest.OneByteReader(strings.NewReader(strings.Join(want, ""))))
		events.Split(llmapi.SplitEvents())
		var got []string
		for events.Scan() {
			got = append(got, events.Text())
		}
		require.Equal(t, want, got)
	})
}

func TestAnEnginesErrorGetsTheFormOfEachClient(t *testing.T) {
	for _, body := range []string{`{"error":{"message":"too long","code":400}}`, `{"error":"too long"}`, `{"detail":"too long"}`, "too long\n"} {
		fault := llmapi.EngineError(&http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(strings.NewReader(body))})
		const inner = `"error":{"type":"invalid_request_error","message":"too long","code":"engine_error","param":null}`
		for dialect, want := range map[llmapi.Dialect]string{llmapi.OpenAI: "{" + inner + "}", llmapi.Anthropic: `{"type":"error",` + inner + "}"} {
			w := httptest.NewRecorder()
			fault.Write(w, dialect)
			assert.JSONEq(t, want, w.Body.String())
			assert.Equal(t, "false", w.Header().Get("X-Should-Retry"))
		}
	}
}

func TestAnImageIsNotEstimatedByItsSize(t *testing.T) {
	r := parse(t, `{"model":"a","messages":[{"content":[{"image_url":{"url":"data:,`+strings.Repeat("A", 1<<20)+`"}}]}]}`)
	assert.InDelta(t, 1000, new(llmapi.Meter).Usage(r).InputTokens, 50)
}

func TestAnotherOwnersCountsMustBePlausible(t *testing.T) {
	for count, want := range map[int]int64{5000: 5000, 1 << 40: 4} {
		var m llmapi.Meter
		r := parse(t, `{"model":"a"}`)
		m.Whole(fmt.Appendf(nil, `{"usage":{"prompt_tokens":%d}}`, count))
		m.Distrust(r)
		assert.Equal(t, want, m.Usage(r).InputTokens)
	}
}
