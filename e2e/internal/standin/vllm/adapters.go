package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// maxRank is vLLM's default.
const maxRank = 16

// models has what each model says, by its name.
var models sync.Map

// serveAdapters follows the paths, fields and statuses of vLLM's documentation. An adapter says the field
// "says" of its adapter_config.json, and the base model says "base". A request to /exit ends the process.
func serveAdapters() error {
	models.Store(flag("--served-model-name"), "base")
	http.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /v1/models", list)
	http.HandleFunc("POST /v1/chat/completions", complete)
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(1) })
	if slices.Contains(os.Args, "--enable-lora") && os.Getenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING") == "True" {
		http.HandleFunc("POST /v1/load_lora_adapter", load)
		http.HandleFunc("POST /v1/unload_lora_adapter", unload)
	}
	return http.ListenAndServe(net.JoinHostPort(flag("--host"), flag("--port")), nil)
}

type request struct {
	Model string
	Name  string `json:"lora_name"`
	Path  string `json:"lora_path"`
}

func read(r *http.Request) (q request) {
	_ = json.NewDecoder(r.Body).Decode(&q) // An empty request names no model.
	return q
}

func refuse(w http.ResponseWriter, status int, message string) {
	http.Error(w, fmt.Sprintf(`{"error": {"message": %q, "code": %d}}`, message, status), status)
}

func list(w http.ResponseWriter, _ *http.Request) {
	separator := `{"object": "list", "data": [`
	for name := range models.Range {
		fmt.Fprintf(w, `%s{"id": %q, "object": "model"}`, separator, name)
		separator = ", "
	}
	fmt.Fprint(w, "]}")
}

func complete(w http.ResponseWriter, r *http.Request) {
	q := read(r)
	if says, known := models.Load(q.Model); known {
		fmt.Fprintf(w, `{"model": %q, "choices": [{"message": {"role": "assistant", "content": %q}}]}`, q.Model, says)
	} else {
		refuse(w, http.StatusNotFound, "no such model")
	}
}

func load(w http.ResponseWriter, r *http.Request) {
	var config struct {
		R    int
		Says string
	}
	q := read(r)
	if text, err := os.ReadFile(filepath.Join(q.Path, "adapter_config.json")); err != nil || json.Unmarshal(text, &config) != nil {
		refuse(w, http.StatusNotFound, "no adapter at "+q.Path)
	} else if config.R > maxRank {
		refuse(w, http.StatusBadRequest, fmt.Sprintf("the rank %d is above max_lora_rank", config.R))
	} else if _, had := models.LoadOrStore(q.Name, config.Says); had {
		refuse(w, http.StatusBadRequest, q.Name+" is loaded already")
	}
}

func unload(w http.ResponseWriter, r *http.Request) {
	if _, had := models.LoadAndDelete(read(r).Name); !had {
		refuse(w, http.StatusNotFound, "no such adapter")
	}
}
