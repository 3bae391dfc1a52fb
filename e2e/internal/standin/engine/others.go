package main

import (
	"fmt"
	"io"
	"net/http"
)

func rerank(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"results":[{"index":0,"relevance_score":0.5}],"usage":{"total_tokens":11}}`)
}

// transcribe answers with the model's name and the file's content.
func transcribe(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	file, _, err := r.FormFile("file")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer file.Close()
	sound, _ := io.ReadAll(file) // It is in memory.
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"text":%q}`, r.FormValue("model")+": "+string(sound))
}

func speak(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "audio/wav")
	fmt.Fprint(w, word)
}
