package remote

import (
	"bytes"
	"io"
	"net/http"
)

// WithBody gives req a body, unless that is empty, and returns req.
func WithBody(req *http.Request, body []byte) *http.Request {
	if len(body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return req
}

// Discard takes the results of Do when only success matters. It reads a short body to its end, so
// that the connection can be used again.
func Discard(resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBody) // The request has succeeded either way.
	return resp.Body.Close()
}
