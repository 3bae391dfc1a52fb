package httpbody

import (
	"net/http"
	"strings"
	"time"
)

// IdleTime is how long a connection to a server is kept for another request. It is short because Gunicorn
// closes idle connections after 2 s and Uvicorn after 5, and a request that is sent just then is lost.
const IdleTime = time.Second

// SendOnce is a transport that never repeats a POST that the server may have read.
type SendOnce struct{ http.RoundTripper }

// RoundTrip renames a caller's Idempotency-Key header to lower case. The server sees no difference, but
// net/http no longer takes it as permission to repeat the request. That matters because the server may
// ignore the key.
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
