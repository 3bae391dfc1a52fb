// Peer is the end-to-end tests' peer inside the cluster. It takes CloudEvents, echoes a step's
// input, and sends load through a Service, which a port-forward from outside would bypass.
package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
)

type event struct{ ID, Type, Source, Body string }

// A load is 50 requests a second from each caller. The first opens a connection for each.
type load struct {
	URL, Body string
	Callers   int
}

type peer struct {
	mu     sync.Mutex
	events []event
	// outcomes counts each URL's requests by status or error.
	outcomes map[string]map[string]int
}

func main() {
	w := &peer{outcomes: map[string]map[string]int{}}
	mux := http.NewServeMux()
	mux.Handle("POST /echo", jsonhttp.Handle(func(_ *http.Request, in json.RawMessage) (map[string]json.RawMessage, error) {
		return map[string]json.RawMessage{"echo": in}, nil
	}))
	mux.Handle("POST /fetch", jsonhttp.Handle(fetch))
	mux.HandleFunc("POST /sink", w.record)
	mux.HandleFunc("POST /events", w.show(&w.events))
	mux.HandleFunc("POST /outcomes", w.show(&w.outcomes))
	mux.Handle("POST /load", jsonhttp.Handle(func(_ *http.Request, l load) (struct{}, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outcomes[l.URL] = map[string]int{}
		for caller := range l.Callers {
			go w.call(l, caller > 0)
		}
		return struct{}{}, nil
	}))
	if err := jsonhttp.ListenAndServe("", 8080, mux); err != nil {
		log.Fatal(err)
	}
}

// fetch returns the JSON at a URL that only pods can reach.
func fetch(_ *http.Request, url string) (document json.RawMessage, _ error) {
	resp, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, jsonhttp.Errorf(resp.StatusCode, "%s answered %s", url, resp.Status)
	}
	return document, json.NewDecoder(resp.Body).Decode(&document)
}

func (w *peer) record(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The test notices a short one.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event{r.Header.Get("Ce-Id"), r.Header.Get("Ce-Type"), r.Header.Get("Ce-Source"), string(body)})
}

func (w *peer) show(value any) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = json.NewEncoder(out).Encode(value) // Only a caller who left can make it fail.
	}
}

// call posts for as long as the pod lives, and never tries a request twice. It counts from its
// first success, since this node may not have heard of a new Service yet.
func (w *peer) call(l load, keepAlive bool) {
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: !keepAlive}}
	counting := false
	for range time.Tick(20 * time.Millisecond) {
		outcome := post(client, l)
		if counting = counting || outcome == "200 OK"; counting {
			w.mu.Lock()
			w.outcomes[l.URL][outcome]++
			w.mu.Unlock()
		}
	}
}

func post(client *http.Client, l load) (outcome string) {
	resp, err := client.Post(l.URL, "application/json", strings.NewReader(l.Body))
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err.Error()
	}
	return resp.Status
}
