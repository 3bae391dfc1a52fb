// Package llmapi knows the APIs of OpenAI and Anthropic as far as a gateway must: their paths, the
// fields that are unsafe to pass on, where a reply has its usage, and the form of an error.
package llmapi

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// A Dialect is one vendor's API.
type Dialect int

// The dialects.
const (
	OpenAI Dialect = iota
	Anthropic
)

// DialectOf goes by a request's path, or else by a header that Anthropic's clients send.
func DialectOf(r *http.Request) Dialect {
	if strings.HasPrefix(r.URL.Path, "/v1/messages") || r.Header.Get("Anthropic-Version") != "" {
		return Anthropic
	}
	return OpenAI
}

// An Endpoint is a path that takes a POST for a model.
type Endpoint struct {
	// Operation is its gen_ai.operation.name.
	Operation string
	// Free is true if it uses no tokens.
	Free bool
	// salted ones have a prefix cache. With usageOption, a stream has usage only if the request asks for it.
	salted, usageOption bool
	// multipart ones take a form with a file.
	multipart bool
}

// Endpoints are all that pass, by path. Engines serve others on the same port, which control them.
var Endpoints = map[string]*Endpoint{
	"/v1/chat/completions":      {Operation: "chat", salted: true, usageOption: true},
	"/v1/completions":           {Operation: "text_completion", salted: true, usageOption: true},
	"/v1/responses":             {Operation: "chat", salted: true},
	"/v1/messages":              {Operation: "chat", salted: true},
	"/v1/messages/count_tokens": {Operation: "count_tokens", Free: true},
	"/v1/embeddings":            {Operation: "embeddings", salted: true},
	"/v1/rerank":                {Operation: "rerank"},
	"/v2/rerank":                {Operation: "rerank"},
	"/v1/audio/speech":          {Operation: "speech"},
	"/v1/audio/transcriptions":  {Operation: "transcription", multipart: true},
	"/v1/audio/translations":    {Operation: "transcription", multipart: true},
}

// A Model is an entry of /v1/models.
type Model struct {
	Name, Owner string
	Created     time.Time
}

// MarshalJSON gives the fields of both dialects.
func (m Model) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		ID          string    `json:"id"`
		Object      string    `json:"object"`
		Created     int64     `json:"created"`
		OwnedBy     string    `json:"owned_by"`
		Type        string    `json:"type"`
		DisplayName string    `json:"display_name"`
		CreatedAt   time.Time `json:"created_at"`
	}{m.Name, "model", m.Created.Unix(), m.Owner, "model", m.Name, m.Created.UTC()})
}

// WriteModels answers /v1/models, in one page.
func WriteModels(w http.ResponseWriter, models []Model) {
	WriteJSON(w, http.StatusOK, struct {
		Object  string  `json:"object"`
		Data    []Model `json:"data"`
		HasMore bool    `json:"has_more"`
	}{Object: "list", Data: append([]Model{}, models...)})
}

// WriteJSON writes a whole reply.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Only a caller who left can make it fail.
}
