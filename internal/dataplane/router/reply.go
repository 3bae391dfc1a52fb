package router

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

const (
	jsonType = "application/json"
	// statusClientLeft is nginx's code for a request that was cancelled. Only metrics show it.
	statusClientLeft = 499
)

// A reply is the outcome of a step or a node.
type reply struct {
	status      int
	contentType string
	// Only the graph's own reply may have a stream in place of a body.
	body   []byte
	stream *stream
	// fault is set if the reply is the router's own error, and not a service's answer.
	fault *fault
}

func (r reply) ok() bool { return r.status/100 == 2 }

// endsNode reports whether this reply of s is also the reply of its Sequence or Ensemble.
func (r reply) endsNode(s *step) bool {
	return (s.hard && !r.ok()) || (r.fault != nil && r.fault.fatal)
}

// A fault is an error that the router reports itself, because no service answered.
type fault struct {
	status int
	cause  string
	// fatal is set if the graph itself cannot go on, whatever the step's dependency.
	fatal bool
}

func (f *fault) reply() reply {
	body, _ := json.Marshal(struct { // strings always marshal
		Error string `json:"error"`
		Cause string `json:"cause"`
	}{"Failed to process request", f.cause})
	return reply{status: f.status, contentType: jsonType, body: body, fault: f}
}

// writeTo sends the reply. The client must accept each part of it within timeout.
func (r reply) writeTo(w http.ResponseWriter, timeout time.Duration) error {
	if r.stream != nil {
		return r.relay(w, timeout)
	}
	if r.contentType != jsonType && json.Valid(r.body) {
		r.contentType = jsonType
	}
	if r.contentType != "" {
		w.Header()["Content-Type"] = []string{r.contentType}
	}
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(r.body))}
	if r.status == http.StatusUnauthorized && r.fault != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout)) // The write reports a closed connection.
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // A short body breaks the connection by itself.
	return nil
}

func (r reply) relay(w http.ResponseWriter, timeout time.Duration) error {
	defer r.stream.Close()
	w.Header().Set("Content-Type", cmp.Or(r.contentType, jsonType))
	w.Header().Set("X-Accel-Buffering", "no") // or an nginx ingress holds the events back
	if r.stream.length >= 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(r.stream.length, 10))
	}
	w.WriteHeader(r.status)
	control, buffer := http.NewResponseController(w), httpbody.Buffers{}.Get()
	defer httpbody.Buffers{}.Put(buffer)
	send := func(part []byte) error {
		_ = control.SetWriteDeadline(time.Now().Add(timeout)) // The write reports a closed connection.
		_, err := w.Write(part)
		return cmp.Or(err, control.Flush())
	}
	err := send(nil)
	for err == nil {
		var n int
		n, err = r.stream.Read(buffer)
		err = cmp.Or(send(buffer[:n]), err)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
