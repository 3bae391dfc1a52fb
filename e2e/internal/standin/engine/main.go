// Engine stands in for vLLM where the pace of a reply must be known. It answers a chat at once. A stream
// gets its first token at once, and each further one when /step is posted. The system_fingerprint of
// a reply is the request's cache_salt. Each argument is an address for an engine with a queue of its own.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

// Variables may replace the word that it says, and how many requests it runs at once, which is vLLM's default.
var (
	word          = cmp.Or(os.Getenv("WORD"), "word")
	maxRunning, _ = strconv.Atoi(cmp.Or(os.Getenv("MAX_RUNNING"), "256"))
)

// A step is one round of decoding, for all engines. Next is set before done is closed.
type step struct {
	done chan struct{}
	next *step
}

var present atomic.Pointer[step]

func advance(http.ResponseWriter, *http.Request) {
	next := &step{done: make(chan struct{})}
	last := present.Swap(next)
	last.next = next
	close(last.done)
}

type engine struct {
	running chan struct{}
	waiting atomic.Int64
}

func main() {
	present.Store(&step{done: make(chan struct{})})
	if len(os.Args) < 2 {
		log.Fatal("usage: engine ADDRESS...")
	}
	failed := make(chan error)
	for _, address := range os.Args[1:] {
		e, mux := &engine{running: make(chan struct{}, maxRunning)}, http.NewServeMux()
		mux.HandleFunc("POST /v1/chat/completions", e.chat)
		mux.HandleFunc("POST /v1/rerank", rerank)
		mux.HandleFunc("POST /v1/audio/transcriptions", transcribe)
		mux.HandleFunc("POST /v1/audio/speech", speak)
		mux.HandleFunc("GET /metrics", e.metrics)
		mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("POST /step", advance)
		go func() { failed <- http.ListenAndServe(address, mux) }()
	}
	log.Fatal(<-failed)
}

type request struct {
	Model     string
	Stream    bool
	MaxTokens int    `json:"max_tokens"`
	Salt      string `json:"cache_salt"`
}

// write sends a completion or a chunk of one, in the given frame. A caller who left ends the request through its context.
func (q *request) write(w io.Writer, frame, object, rest string) {
	fmt.Fprintf(w, frame, fmt.Sprintf(
		`{"id":"chatcmpl-5f1c0b7e9a3d4c62b8e07d14a6f92c35","object":%q,"created":1700000000,"model":%q,"system_fingerprint":%q,%s}`, object, q.Model, q.Salt, rest))
}

func (e *engine) chat(w http.ResponseWriter, r *http.Request) {
	var q request
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &q) != nil || q.MaxTokens < 1 || q.MaxTokens > 1<<16 {
		http.Error(w, "the body must be JSON with max_tokens", http.StatusBadRequest)
		return
	}
	if os.Getenv("BROKEN") != "" {
		http.Error(w, "the variable BROKEN is set", http.StatusInternalServerError)
		return
	}
	if !e.enter(r) {
		return
	}
	defer func() { <-e.running }()
	input := len(body) / 4
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, input, q.MaxTokens, input+q.MaxTokens)
	if q.Stream {
		q.stream(w, r, usage)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	q.write(w, "%s", "chat.completion",
		`"choices":[{"index":0,"message":{"role":"assistant","content":"`+strings.Repeat(" "+word, q.MaxTokens)+`"},"finish_reason":"length"}],`+usage)
}

// enter waits for a place among the running requests, and reports whether the caller is still there.
func (e *engine) enter(r *http.Request) bool {
	select {
	case e.running <- struct{}{}:
		return true
	default:
	}
	e.waiting.Add(1)
	defer e.waiting.Add(-1)
	select {
	case e.running <- struct{}{}:
		return true
	case <-r.Context().Done():
		return false
	}
}

func (q *request) stream(w http.ResponseWriter, r *http.Request, usage string) {
	const event, chunk = "data: %s\n\n", "chat.completion.chunk"
	w.Header().Set("Content-Type", "text/event-stream")
	at := present.Load()
	for range q.MaxTokens - 1 {
		q.write(w, event, chunk, `"choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}]`)
		w.(http.Flusher).Flush()
		select {
		case <-at.done:
			at = at.next
		case <-r.Context().Done():
			return
		}
	}
	q.write(w, event, chunk, `"choices":[{"index":0,"delta":{"content":" word"},"finish_reason":"length"}]`)
	q.write(w, event, chunk, `"choices":[],`+usage)
	fmt.Fprintf(w, event, "[DONE]")
}

// histograms give the page of metrics about the size of vLLM's.
var histograms = func() string {
	var page strings.Builder
	for i := range 500 {
		fmt.Fprintf(&page, "vllm:histogram_%d_seconds_bucket{engine=\"0\",le=\"%d.0\",model_name=\"stand-in\"} 0.0\n", i/20, i%20)
	}
	return page.String()
}()

func (e *engine) metrics(w http.ResponseWriter, _ *http.Request) {
	const gauge = "# TYPE vllm:%s gauge\nvllm:%[1]s{engine=\"0\",model_name=\"stand-in\"} %f\n"
	fmt.Fprintf(w, gauge, "num_requests_running", float64(len(e.running)))
	fmt.Fprintf(w, gauge, "num_requests_waiting", float64(e.waiting.Load()))
	fmt.Fprintf(w, gauge, "kv_cache_usage_perc", float64(len(e.running))/float64(maxRunning))
	fmt.Fprint(w, histograms)
}
