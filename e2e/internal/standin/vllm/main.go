// Command vllm stands in for vLLM. Alone, it has the API for LoRA adapters. In a group of pods, a headless worker reports its arguments to the
// leader, which is healthy once it has heard from one and lists all at /launches.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// flag returns the last value, as vLLM does.
func flag(name string) (value string) {
	for i, arg := range os.Args[:len(os.Args)-1] {
		if arg == name {
			value = os.Args[i+1]
		}
	}
	return value
}

func main() {
	if slices.Contains(os.Args, "--headless") {
		work()
	}
	if flag("--nnodes") == "" {
		log.Fatal(serveAdapters())
	}
	log.Fatal(lead())
}

func work() {
	report, _ := json.Marshal(os.Args[1:]) // strings always marshal
	url := "http://" + net.JoinHostPort(flag("--master-addr"), flag("--port")) + "/launches"
	for range time.Tick(200 * time.Millisecond) {
		if response, err := http.Post(url, "application/json", bytes.NewReader(report)); err == nil {
			response.Body.Close()
		}
	}
}

func lead() error {
	var mu sync.Mutex
	launches := [][]string{os.Args[1:]}
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var args []string
		if json.NewDecoder(r.Body).Decode(&args) == nil && len(args) > 0 && len(launches) == 1 {
			launches = append(launches, args)
		}
		if len(launches) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(launches) // the caller has gone
	})
	return http.ListenAndServe(":"+flag("--port"), nil)
}
