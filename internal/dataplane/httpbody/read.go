package httpbody

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// firstBuffer is what a body of unknown length starts with.
	firstBuffer = 1 << 10
	// TransferTime is how long a caller of the sidecar may take to send or to read a body that is held in memory.
	TransferTime = time.Minute
)

// ErrTooLarge is the error for a body past its limit.
var ErrTooLarge = errors.New("the body is too large")

// ReadReply returns the body of resp. The Hold gains its capacity.
func (h *Hold) ReadReply(ctx context.Context, resp *http.Response, limit int64) ([]byte, error) {
	return claim{Hold: h}.read(ctx, resp.Body, resp.ContentLength, limit)
}

// ReadRequest returns the body of r. The Hold gains its capacity. With ErrTooLarge it returns what it has consumed.
func (h *Hold) ReadRequest(r *http.Request, limit int64) ([]byte, error) {
	if held, ok := r.Body.(*heldBody); ok && r.ContentLength <= limit {
		return held.data, nil
	}
	data, err := claim{Hold: h, request: true}.read(r.Context(), r.Body, r.ContentLength, limit)
	if errors.Is(err, ErrNoMemory) {
		h.Return(int64(cap(data)))
		if r.Header.Get("Expect") == "" { // Many clients read no answer until they have sent everything.
			_, _ = io.CopyN(io.Discard, r.Body, limit)
		}
		return nil, err
	}
	return data, err
}

// Receive is ReadRequest for a server with no time limit of its own, where a silent caller would keep its memory for ever.
func (h *Hold) Receive(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(TransferTime)) // The read reports a closed connection.
	data, err := h.ReadRequest(r, limit)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		_ = control.SetReadDeadline(time.Time{})
	}
	return data, err
}

// Refuse answers a request whose body Receive could not read.
func Refuse(w http.ResponseWriter, err error, limit int64) {
	switch {
	case errors.Is(err, ErrTooLarge):
		http.Error(w, fmt.Sprintf("the request is larger than the limit of %d bytes", limit), http.StatusRequestEntityTooLarge)
	case errors.Is(err, ErrNoMemory):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, os.ErrDeadlineExceeded):
		http.Error(w, fmt.Sprintf("the request did not arrive within %s", TransferTime), http.StatusRequestTimeout)
	default:
		http.Error(w, "cannot read the request: "+err.Error(), http.StatusBadRequest)
	}
}

// read takes the memory before it allocates. The length is -1 if it is unknown.
func (c claim) read(ctx context.Context, body io.Reader, length, limit int64) (data []byte, err error) {
	if length > limit {
		return nil, ErrTooLarge
	}
	if length >= 0 {
		if data, err = c.grow(ctx, nil, length); err != nil {
			return nil, err
		}
		n, err := io.ReadFull(body, data[:length])
		return data[:n], err
	}
	for {
		if len(data) == cap(data) {
			if data, err = c.grow(ctx, data, nextCapacity(len(data), limit)); err != nil {
				return data, err
			}
		}
		n, err := body.Read(data[len(data):cap(data)])
		switch data = data[:len(data)+n]; {
		case int64(len(data)) > limit:
			return data, ErrTooLarge
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return data, err
		}
	}
}

// nextCapacity doubles. At the limit it adds the one byte that shows whether a body goes on.
func nextCapacity(length int, limit int64) int64 {
	if doubled := max(2*int64(length), firstBuffer); doubled < limit {
		return doubled
	}
	return limit + 1
}

func (c claim) grow(ctx context.Context, data []byte, capacity int64) ([]byte, error) {
	c.n = capacity
	if err := c.await(ctx); err != nil {
		return data, err
	}
	defer c.Return(int64(cap(data)))
	return append(make([]byte, 0, capacity), data...), nil
}

// A heldBody is in memory that a Hold has counted already.
type heldBody struct {
	io.ReadCloser
	data []byte
}

// Restore gives r the body that was read from it. A later ReadRequest shares those bytes.
func Restore(r *http.Request, data []byte) {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	r.Body, r.ContentLength, r.TransferEncoding = &heldBody{io.NopCloser(bytes.NewReader(data)), data}, int64(len(data)), nil
}
