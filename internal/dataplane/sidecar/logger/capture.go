package logger

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// The types of CloudEvents are these after typePrefix.
const (
	request    = "request"
	response   = "response"
	typePrefix = "org.kubeflow.serving.inference."
)

type event struct {
	kind, id, contentType string
	// chosen is set if the id is the caller's.
	chosen   bool
	metadata map[string][]string
	time     time.Time
	body     []byte
}

func (e *event) size() int64 {
	size := eventOverhead + cap(e.body) + len(e.id) + len(e.contentType)
	for _, values := range e.metadata {
		for _, value := range values {
			size += len(value)
		}
	}
	return int64(size)
}

// Wrap logs each request to next, and its reply if that is a complete 200.
func (l *Logger) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pair, hold := l.describe(r), l.cfg.Budget.NewHold()
		defer hold.Close()
		switch {
		case !l.cfg.Requests:
		case r.ProtoMajor == 2 && r.ContentLength < 0:
			// A gRPC stream may wait for a reply before it goes on.
			copied := &capture{limit: l.maxEvent(), hold: hold}
			r.Body = readCloser{io.TeeReader(r.Body, copied), r.Body}
			defer l.emit(pair, request, copied)
		default:
			if err := l.logRequest(pair, hold, w, r); err != nil {
				httpbody.Refuse(w, err, l.maxEvent())
				return
			}
		}
		if !l.cfg.Responses {
			next.ServeHTTP(w, r)
			return
		}
		recorder := &recorder{ResponseWriter: w, status: http.StatusOK, body: capture{limit: l.maxEvent(), hold: hold}}
		if next.ServeHTTP(recorder, r); recorder.status == http.StatusOK {
			answered := pair
			answered.time = time.Now()
			l.emit(answered, response, &recorder.body)
		}
	})
}

func (l *Logger) maxEvent() int64 { return l.cfg.QueueBytes / 2 }

// describe returns what the two events of a request share.
func (l *Logger) describe(r *http.Request) event {
	e := event{id: r.Header.Get("Ce-Id"), contentType: r.Header.Get("Content-Type"), time: time.Now()}
	if e.chosen = e.id != ""; !e.chosen {
		e.id = uuid.NewString()
	}
	for _, name := range l.cfg.Headers {
		if values := r.Header.Values(name); len(values) > 0 {
			if e.metadata == nil {
				e.metadata = map[string][]string{}
			}
			e.metadata[http.CanonicalHeaderKey(name)] = values
		}
	}
	return e
}

// logRequest reads the body first, so that a request is logged also if the server is down.
func (l *Logger) logRequest(e event, hold *httpbody.Hold, w http.ResponseWriter, r *http.Request) (err error) {
	e.kind = request
	e.body, err = hold.Receive(w, r, l.maxEvent())
	if errors.Is(err, httpbody.ErrTooLarge) {
		l.drop(tooLarge)
		r.Body = readCloser{io.MultiReader(bytes.NewReader(e.body), r.Body), r.Body}
		return nil
	} else if err != nil {
		return err
	}
	httpbody.Restore(r, e.body)
	l.enqueue(&e)
	return nil
}

func (l *Logger) emit(e event, kind string, from *capture) {
	body, dropped := from.take()
	if dropped != "" {
		l.drop(dropped)
		return
	}
	e.kind, e.body = kind, body
	l.enqueue(&e)
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A capture keeps what is written to it, up to a limit. A transport may still write after the handler has returned.
type capture struct {
	limit int64
	hold  *httpbody.Hold

	mu   sync.Mutex
	data []byte
	// dropped, if not empty, is the reason why the body is no longer being kept.
	dropped string
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped == "" {
		c.dropped = c.makeRoom(int64(len(c.data) + len(p)))
	}
	if c.dropped == "" {
		c.data = append(c.data, p...)
	} else {
		c.replace(nil)
	}
	return len(p), nil
}

// makeRoom never waits, since a reply must not be held up for its copy.
func (c *capture) makeRoom(size int64) (dropped string) {
	capacity := min(max(size, 2*int64(cap(c.data))), c.limit)
	switch {
	case size > c.limit:
		return tooLarge
	case size <= int64(cap(c.data)):
	case c.hold.TryTake(capacity):
		c.replace(append(make([]byte, 0, capacity), c.data...))
	default:
		return noMemory
	}
	return ""
}

func (c *capture) replace(data []byte) {
	c.hold.Return(int64(cap(c.data)))
	c.data = data
}

func (c *capture) take() (data []byte, dropped string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, dropped, c.dropped = c.data, c.dropped, sent // Later writes are ignored.
	c.replace(nil)
	return data, dropped
}

// A recorder copies a reply as it passes.
type recorder struct {
	http.ResponseWriter
	status int
	body   capture
}

func (r *recorder) WriteHeader(status int) {
	if status >= http.StatusOK {
		r.status = status
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.status == http.StatusOK {
		_, _ = r.body.Write(p) // It never fails.
	}
	return r.ResponseWriter.Write(p)
}

// Unwrap lets a proxy flush.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
