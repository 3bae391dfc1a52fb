package report

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

const (
	// TotalsPort is open on the loopback address alone, so only those who may forward a port to the pod can read it.
	TotalsPort = 8083
	// TotalsAddress is where a replica listens for it.
	TotalsAddress = "127.0.0.1:8083"
	// TotalsPath answers with the Totals of each Service, by namespace/name.
	TotalsPath = "/v1/totals"
)

// Totals are what one replica has counted of a Service's requests since it heard of the Service.
type Totals struct {
	Requests int64 `json:"requests"`
	// Errors are the requests that got a status of 500 or more.
	Errors int64 `json:"errors"`
	// Seconds is the sum of the requests' times.
	Seconds float64 `json:"seconds"`
	// Tokens are those of prompts and answers. The activator counts none.
	Tokens int64 `json:"tokens,omitempty"`
	// Queued is the number of requests that wait now.
	Queued int `json:"queued"`
}

// A Counter keeps Totals. It is safe for concurrent use.
type Counter struct {
	mu     sync.Mutex
	totals Totals
}

// Add counts one request.
func (c *Counter) Add(status int, took time.Duration, tokens int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.totals.Requests++
	c.totals.Seconds += took.Seconds()
	c.totals.Tokens += tokens
	if status >= http.StatusInternalServerError {
		c.totals.Errors++
	}
}

// Totals returns the counts so far, with the given number of waiting requests.
func (c *Counter) Totals(queued int) Totals {
	c.mu.Lock()
	defer c.mu.Unlock()
	totals := c.totals
	totals.Queued = queued
	return totals
}

// TotalsServer returns a server of TotalsPath.
func TotalsServer(read func() map[string]Totals) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+TotalsPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(read()) // Only a caller who left can make it fail.
	})
	return &http.Server{Handler: mux, ReadTimeout: time.Minute}
}
