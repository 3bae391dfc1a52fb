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
	// A request of a known length gets trustedLength bytes at once, and beyond that growth times what it has sent.
	trustedLength, growth = 64 << 10, 8
	// TransferTime is how long a caller of the sidecar may take to send or to read a body that is held in memory.
	TransferTime = time.Minute
)

// ErrTooLarge is the error for a body past its limit.
var ErrTooLarge = errors.New("the body is too large")

// ReadReply returns the body of resp, and charges the buffer's capacity to the Hold.
func (h *Hold) ReadReply(ctx context.Context, resp *http.Response, limit int64) ([]byte, error) {
	return claim{Hold: h}.read(ctx, resp.Body, resp.ContentLength, limit)
}

// ReadRequest returns the body of r, and charges the buffer's capacity to the Hold. With ErrTooLarge it
// also returns the bytes read so far.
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

// Receive is ReadRequest with a time limit. It is for a server that has none, where a stalled caller would
// keep its memory for ever.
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

// read reserves memory in the budget before it allocates it. The length is -1 if it is unknown.
func (c claim) read(ctx context.Context, body io.Reader, length, limit int64) (data []byte, err error) {
	if length > limit {
		return nil, ErrTooLarge
	}
	if length >= 0 {
		return c.readExactly(ctx, body, length)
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

// readExactly reserves a large body in steps, so that a caller who only announces one holds little memory.
func (c claim) readExactly(ctx context.Context, body io.Reader, length int64) (data []byte, err error) {
	for err == nil && int64(len(data)) < length {
		capacity := length
		for c.request && capacity > max(growth*int64(len(data)+1), trustedLength) {
			capacity /= growth
		}
		if data, err = c.grow(ctx, data, capacity); err == nil {
			var n int
			n, err = io.ReadFull(body, data[len(data):capacity])
			data = data[:len(data)+n]
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}

// nextCapacity doubles a buffer's capacity. At the limit it adds one more byte, to detect a body that is
// too large.
func nextCapacity(length int, limit int64) int64 {
	if doubled := max(2*int64(length), firstBuffer); doubled < limit {
		return doubled
	}
	return limit + 1
}

// grow claims only the increase, since the old buffer is garbage at once.
func (c claim) grow(ctx context.Context, data []byte, capacity int64) ([]byte, error) {
	c.n = capacity - int64(cap(data))
	if err := c.await(ctx); err != nil {
		return data, err
	}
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
