package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

func (x *exchange) readBody() ([]byte, *llmapi.Error) {
	tooLarge := func() *llmapi.Error {
		return &llmapi.Error{Status: http.StatusRequestEntityTooLarge, Code: "request_too_large", Message: fmt.Sprintf("a request may have at most %d bytes", x.MaxBody)}
	}
	if x.r.ContentLength > x.MaxBody {
		return nil, tooLarge()
	} else if !x.take(requestCost) {
		return nil, errNoMemory
	}
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(httpbody.TransferTime)) // The read reports a closed connection.
	body, err := x.readAll(http.MaxBytesReader(x.w, x.r.Body, x.MaxBody), x.r.ContentLength, bodyCopies)
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, tooLarge()
	} else if errors.Is(err, errNoMemory) {
		return nil, errNoMemory
	} else if err != nil {
		return nil, llmapi.Invalid("", "the request's body did not arrive: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// take charges memory to the caller's namespace, and reports whether its share has room.
func (x *exchange) take(n int64) bool {
	if !x.memory.Take(x.caller.Namespace, n) {
		return false
	}
	x.held += n
	return true
}

// readAll charges each byte as it arrives, as often as it will be held. Length may be -1.
func (x *exchange) readAll(body io.Reader, length, copies int64) ([]byte, error) {
	// An announced length is trusted only as far as requestCost covers it.
	data := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), requestCost)+bytes.MinRead))
	_, err := data.ReadFrom(readFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		if n > 0 && !x.take(int64(n)*copies) {
			return n, errNoMemory
		}
		return n, err
	}))
	return data.Bytes(), err
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
