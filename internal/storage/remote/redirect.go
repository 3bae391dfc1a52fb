package remote

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"sync"
)

// Location is the address of a file that may redirect to a signed URL on
// another server. It remembers that URL, so that a file read in many ranges
// costs few requests to the first server, which may be counting them.
type Location struct {
	Client  *http.Client
	URL     *url.URL
	Header  http.Header
	Explain Explainer
	// Redirects is set if the server is expected to redirect. It is then asked for the signed URL
	// before the first range, and not with it.
	Redirects bool

	// mu guards Redirects too, and is held while a signed URL is asked for.
	mu     sync.Mutex
	signed *url.URL
}

// Get requests the file. The extra headers are sent to either server.
func (l *Location) Get(ctx context.Context, extra http.Header) (*http.Response, error) {
	var refused *url.URL
	for extra.Get("Range") != "" {
		signed, err := l.signedURL(ctx, refused)
		if err != nil {
			return nil, err
		} else if signed == nil {
			break
		}
		resp, err := Do(l.Client, NewRequest(ctx, http.MethodGet, signed, extra), nil)
		if status := Status(err); status/100 != 4 || status == http.StatusTooManyRequests {
			return resp, err
		}
		if refused != nil {
			break // A URL that is good for one request only cannot be shared.
		}
		refused = signed // It has expired, or was signed for another range.
	}
	req := NewRequest(ctx, http.MethodGet, l.URL, l.Header)
	maps.Copy(req.Header, extra)
	resp, err := Do(l.Client, req, l.Explain)
	if err == nil && !SameServer(l.URL, resp.Request.URL) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.signed == nil {
			l.signed = resp.Request.URL
		}
	}
	return resp, err
}

// signedURL returns a URL other than refused, or nil if none is known to exist.
func (l *Location) signedURL(ctx context.Context, refused *url.URL) (*url.URL, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.signed != refused || (refused == nil && !l.Redirects) {
		return l.signed, nil
	}
	signed, err := l.resolve(ctx)
	if err == nil {
		l.signed, l.Redirects = signed, signed != nil
	}
	return signed, err
}

// resolve asks without a range, since the Hub signs a URL for just the range that it was asked for.
// It returns nil if the server has the file itself.
func (l *Location) resolve(ctx context.Context) (signed *url.URL, err error) {
	client := *l.Client
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if SameServer(l.URL, req.URL) {
			return checkRedirect(req, via)
		}
		signed = req.URL
		return http.ErrUseLastResponse
	}
	resp, err := client.Do(NewRequest(ctx, http.MethodGet, l.URL, l.Header))
	if err != nil {
		return nil, NetworkError(err)
	}
	if signed == nil && resp.StatusCode/100 != 2 {
		return nil, Refused(resp, l.Explain)
	}
	return signed, resp.Body.Close()
}
