package batcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// maxMessage cuts a server's refusal, which may repeat the whole input.
const maxMessage = 64 << 10

// A result is the reply to one call.
type result struct {
	status           int
	message, batchID string
	// predictions is the text of the call's rows, without brackets. It is empty after a failure.
	predictions string
	// written, if not nil, must be called when predictions is no longer needed.
	written func()
}

// writeTo gives the result the shape that KServe's batcher gives it.
func (r result) writeTo(w http.ResponseWriter) {
	if r.written != nil {
		defer r.written()
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(httpbody.TransferTime)) // The server clears it for the next request.
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	message, _ := json.Marshal(r.message) // a string always marshals
	pieces := []string{fmt.Sprintf(`{"message":%s,"batchId":%q,"predictions":`, message, r.batchID), "null}\n"}
	if r.predictions != "" {
		pieces = append(pieces[:1], "[", r.predictions, "]}\n")
	}
	buffer := httpbody.Buffers{}.Get()
	defer httpbody.Buffers{}.Put(buffer)
	text, _ := concatenate(pieces)
	_, _ = io.CopyBuffer(struct{ io.Writer }{w}, text, buffer) // Only a caller who left can make it fail.
}

// concatenate reads the pieces in turn. It hides their WriteTo, which could copy a whole piece.
func concatenate(pieces []string) (text io.Reader, length int64) {
	readers := make([]io.Reader, len(pieces))
	for i, piece := range pieces {
		readers[i], length = strings.NewReader(piece), length+int64(len(piece))
	}
	return struct{ io.Reader }{io.MultiReader(readers...)}, length
}

// mayBeOneCall are the statuses that may be the fault of one call in a batch, or of the batch's size.
var mayBeOneCall = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError}

// send gives each call its result, and keeps the reply's memory until all have written theirs.
func (b *Batcher) send(calls []*call) {
	hold := b.cfg.Budget.NewHold()
	defer hold.Close()
	var writing sync.WaitGroup
	defer writing.Wait()
	parts, failure := b.predict(hold, calls)
	id := uuid.NewString()
	for i, c := range calls {
		switch {
		case parts != nil:
			writing.Add(1)
			c.result <- result{status: http.StatusOK, batchID: id, predictions: parts[i], written: writing.Done}
		case len(calls) > 1 && slices.Contains(mayBeOneCall, failure.status):
			// Retry each call on its own, so that no caller fails because of another's input, or sees that input in the error.
			go b.send([]*call{c})
		default:
			c.result <- failure
		}
	}
}

// predict returns each call's predictions, or else the failure of all.
func (b *Batcher) predict(hold *httpbody.Hold, calls []*call) (parts []string, failure result) {
	ctx, cancel := whileWanted(calls)
	defer cancel()
	if b.cfg.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, b.cfg.Timeout)
		defer cancel()
	}
	bodies, rows := make([]body, len(calls)), 0
	for i, c := range calls {
		bodies[i], rows = c.body, rows+c.rows
	}
	b.sizes.Observe(float64(rows))
	resp, err := b.post(ctx, calls, join(bodies))
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		message, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage)) // The status is what counts.
		return nil, result{status: resp.StatusCode, message: string(message)}
	}
	// Each caller has its own share of the limit, so that none fails for another's rows.
	reply, err := hold.ReadReply(ctx, resp, b.cfg.MaxBody*int64(len(calls)))
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	if valid, err := hold.ValidJSON(ctx, reply); err != nil {
		return nil, b.explain(ctx, err)
	} else if !valid {
		return nil, result{status: http.StatusBadGateway, message: errNoPredictions.Error()}
	}
	if parts, err = splitReply(reply, bodies); err != nil {
		return nil, result{status: http.StatusBadGateway, message: err.Error()}
	}
	return parts, result{}
}

func (b *Batcher) explain(ctx context.Context, err error) result {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return result{status: http.StatusGatewayTimeout, message: fmt.Sprintf("the model server did not answer within %s (batcher.timeout)", b.cfg.Timeout)}
	case errors.Is(err, httpbody.ErrNoMemory):
		return result{status: http.StatusServiceUnavailable, message: "cannot read the model server's reply: " + err.Error()}
	case errors.Is(err, httpbody.ErrTooLarge):
		return result{status: http.StatusBadGateway, message: fmt.Sprintf("the model server's reply is larger than the limit of %d bytes for each request", b.cfg.MaxBody)}
	}
	return result{status: http.StatusBadGateway, message: "the model server did not answer: " + err.Error()}
}

func (b *Batcher) post(ctx context.Context, calls []*call, pieces []string) (*http.Response, error) {
	first := calls[0].request
	text, length := concatenate(pieces)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+b.server+first.URL.RequestURI(), text)
	if err != nil {
		return nil, err
	}
	req.Header, req.Host, req.ContentLength = sharedHeader(calls), first.Host, length
	req.GetBody = func() (io.ReadCloser, error) { // for a connection that failed before any byte was written
		text, _ := concatenate(pieces)
		return io.NopCloser(text), nil
	}
	return b.transport.RoundTrip(req)
}

// sharedHeader returns the headers on which all calls agree.
func sharedHeader(calls []*call) http.Header {
	header := maps.Clone(calls[0].header)
	maps.DeleteFunc(header, func(name string, values []string) bool {
		return slices.ContainsFunc(calls, func(c *call) bool { return !slices.Equal(c.header[name], values) })
	})
	httpbody.RemoveTransportHeaders(header)
	header.Set("Content-Type", "application/json")
	return header
}
