package httpbody

import (
	"net/http"
	"strings"
	"time"
)

// IdleTime is how long a connection to a server is kept for another request. Gunicorn closes its
// end after 2 s and Uvicorn after 5, and a request that meets that is lost.
const IdleTime = time.Second

// SendOnce is a transport that never repeats a POST that the server may have read.
type SendOnce struct{ http.RoundTripper }

// RoundTrip passes a caller's Idempotency-Key on in lower case. It means the same to the server,
// which may ignore it, but net/http no longer takes it as leave to repeat the request.
func (t SendOnce) RoundTrip(req *http.Request) (*http.Response, error) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, found := req.Header[name]; found {
			req = req.Clone(req.Context())
			delete(req.Header, name)
			req.Header[strings.ToLower(name)] = values
		}
	}
	return t.RoundTripper.RoundTrip(req)
}
