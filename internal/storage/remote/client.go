// Package remote is the HTTP client under every source. It trusts the right
// authorities, notices silence, keeps credentials from following redirects,
// classifies failures and retries those that may pass.
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/version"
)

const (
	maxRedirects = 10
	// maxDocument bounds one page of a listing.
	maxDocument = 32 << 20
	maxIdle     = 256
)

// Options configure a client.
type Options struct {
	TLS            *tls.Config
	ConnectTimeout time.Duration
	// ReadTimeout is how long a server may stay silent.
	ReadTimeout time.Duration
	// Direct ignores the proxy settings, for an answer that no proxy may see.
	Direct bool
}

// NewClient returns a client that speaks only HTTP/1.1: HTTP/2 would put all
// ranges on one TCP connection, and stores limit the rate of each connection.
func NewClient(opts Options) *http.Client {
	dialer := net.Dialer{Timeout: opts.ConnectTimeout}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	proxy := http.ProxyFromEnvironment
	if opts.Direct {
		proxy = nil
	}
	return &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy:               proxy,
			Protocols:           &protocols,
			TLSClientConfig:     opts.TLS,
			TLSHandshakeTimeout: opts.ConnectTimeout,
			MaxIdleConnsPerHost: maxIdle,
			// Sizes, ranges and checksums refer to the stored bytes.
			DisableCompression: true,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return &watchedConn{conn, opts.ReadTimeout}, nil
			},
		},
	}
}

// watchedConn fails a read that gets nothing in time. Time spent between reads,
// on a slow disk for instance, does not count.
type watchedConn struct {
	net.Conn
	timeout time.Duration
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Write also restarts the clock of the read that an idle connection has pending.
func (c *watchedConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// publicHeaders may follow a redirect to another server. net/http alone would
// also pass on custom headers, Authorization to a subdomain, and a signed
// query in Referer.
var publicHeaders = []string{"Accept-Encoding", "Range", "User-Agent"}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fault.New(fault.Unknown, "%s redirects more than %d times", via[0].URL.Host, maxRedirects)
	}
	req.Header.Del("Referer")
	if SameServer(via[0].URL, req.URL) {
		return nil
	}
	for name := range req.Header {
		if !slices.Contains(publicHeaders, name) {
			delete(req.Header, name)
		}
	}
	return nil
}

// SameServer reports whether credentials meant for from may be sent to to.
func SameServer(from, to *url.URL) bool {
	if from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == "" {
		return strings.EqualFold(from.Host, to.Host)
	}
	return from.Scheme == to.Scheme && strings.EqualFold(from.Hostname(), to.Hostname()) && port(from) == port(to)
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// UserAgent names this program to a store.
func UserAgent() string { return "berth-storage/" + version.Version }

// NewRequest returns a request without a body, which carries a copy of header.
func NewRequest(ctx context.Context, method string, u *url.URL, header http.Header) *http.Request {
	req := &http.Request{Method: method, URL: u, Host: u.Host, Header: make(http.Header, len(header)+4)}
	req.Header.Set("User-Agent", UserAgent())
	for name, values := range header {
		req.Header[name] = slices.Clone(values)
	}
	req.Host = cmp.Or(header.Get("Host"), u.Host)
	return req.WithContext(ctx)
}

// Do sends a request once. An answer other than 2xx becomes an error, to which
// explain, if not nil, adds what the service's own error format says.
func Do(client *http.Client, req *http.Request, explain Explainer) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, NetworkError(err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, Refused(resp, explain)
	}
	return resp, nil
}

// DecodeJSON reads the body of resp, up to a limit.
func DecodeJSON(resp *http.Response, into any) error { return decode(resp, json.Unmarshal, into) }

// DecodeXML reads the body of resp, up to a limit.
func DecodeXML(resp *http.Response, into any) error { return decode(resp, xml.Unmarshal, into) }

func decode(resp *http.Response, unmarshal func([]byte, any) error, into any) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument+1))
	if err != nil {
		return NetworkError(err)
	}
	host := resp.Request.URL.Host
	if len(body) > maxDocument {
		return fault.New(fault.Unsafe, "%s sent a listing of more than %d MiB in one page", host, maxDocument>>20)
	}
	if err := unmarshal(body, into); err != nil {
		return fault.New(fault.Invalid, "%s does not answer as this kind of store does; check the endpoint (%w)", host, err)
	}
	return nil
}

// ParseEndpoint reads the address of a service from the named setting. Without
// a scheme it gets the given one. The result's path has no trailing slash.
func ParseEndpoint(setting, value, scheme string) (*url.URL, error) {
	if !strings.Contains(value, "://") {
		value = scheme + "://" + value
	}
	u, err := url.Parse(strings.TrimRight(value, "/"))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fault.New(fault.Invalid, "%s is not an address such as https://host:port", setting)
	}
	return u, nil
}

// Join returns base with path added, unescaped and uncleaned: in an object's
// name "%", "//" and "." are ordinary text.
func Join(base *url.URL, path string) *url.URL {
	u := *base
	u.Path, u.RawPath = base.Path+"/"+path, ""
	return &u
}
