package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// maxEvent bounds one event of a stream. The last of a response repeats all of it.
const maxEvent = 16 << 20

var errBrokenReply = &llmapi.Error{
	Status: http.StatusBadGateway, Code: "engine_failed", RetryAfter: time.Second, Message: "the connection to the model's server broke",
}

func isStream(h http.Header) bool {
	return strings.HasPrefix(h.Get("Content-Type"), "text/event-stream")
}

// relay passes on an engine's reply, and meters it. It returns one that is neither a stream nor sound whole.
func (x *exchange) relay(resp *http.Response) (whole []byte, _ *llmapi.Error) {
	if resp.StatusCode/100 != 2 {
		return nil, llmapi.EngineError(resp)
	}
	x.sent = true
	contentType := resp.Header.Get("Content-Type")
	// The owner of a shared model must not serve a page from the gateway's address.
	x.w.Header().Set("Content-Security-Policy", "sandbox")
	x.w.Header().Set("Content-Type", contentType)
	var err error
	switch {
	case isStream(resp.Header):
		err = x.relayEvents(resp.Body)
	case strings.HasPrefix(contentType, "audio/"):
		_, err = io.Copy(writeFunc(x.write), x.flushing(resp.Body))
	default:
		if whole, err = x.readAll(resp.Body, resp.ContentLength, 2); err == nil {
			x.meter.Whole(whole)
			return whole, nil
		}
	}
	if errors.Is(err, errNoMemory) {
		return nil, errNoMemory
	} else if err != nil {
		return nil, errBrokenReply
	}
	return nil, nil
}

func (x *exchange) relayEvents(body io.Reader) error {
	x.w.Header().Set("Cache-Control", "no-cache")
	x.w.Header().Set("X-Accel-Buffering", "no") // for an nginx in front
	x.begun = true
	charged, split := 0, llmapi.SplitEvents()
	events := bufio.NewScanner(x.flushing(body))
	events.Buffer(make([]byte, 0, 2<<10), maxEvent)
	events.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if cap(data) > charged+requestCost {
			if !x.take(int64(cap(data) - charged)) {
				return 0, nil, errNoMemory
			}
			charged = cap(data)
		}
		// After a failure, the rest is a part of an event, which would spoil the one with the error.
		return split(data, atEOF && events.Err() == nil)
	})
	for events.Scan() {
		if x.firstToken.IsZero() {
			x.firstToken = time.Now()
		}
		if onlyUsage := x.meter.Event(events.Bytes()); onlyUsage && x.request.HidesUsage {
			continue
		}
		if err := x.write(events.Bytes()); err != nil {
			return err
		}
	}
	return events.Err()
}

// flushing sends the caller all that has been written before it waits for more. So nothing is held
// back, and events that arrive together leave together.
func (x *exchange) flushing(body io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		x.begun = true
		if err := http.NewResponseController(x.w).Flush(); err != nil {
			return 0, err
		}
		return body.Read(p)
	})
}

// write gives a caller that stops reading a time limit, since its request holds a place on a pod.
func (x *exchange) write(data []byte) error {
	x.begun = true
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(httpbody.TransferTime)) // The write reports a closed connection.
	_, err := x.w.Write(data)
	return err
}

type writeFunc func([]byte) error

func (f writeFunc) Write(p []byte) (int, error) { return len(p), f(p) }
