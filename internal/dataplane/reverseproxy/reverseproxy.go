// Package reverseproxy passes requests on to a model server, as if nothing stood between it and its caller.
package reverseproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

const (
	// ReplyBuffer is how much of a gRPC reply is taken from the server before the caller has read it.
	ReplyBuffer = 128 << 10
	// maxReplyHeader keeps a server from filling the memory of a proxy that others share.
	maxReplyHeader = 64 << 10
)

// A Dialer opens connections, as net.Dialer.DialContext does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// transport speaks HTTP/2 to the server for gRPC. Anything else gets HTTP/1.1, however it arrived,
// since most model servers have nothing more.
type transport struct{ http1, h2c http.RoundTripper }

// NewTransport returns a transport to model servers. It closes its connections once they are idle,
// so it can be dropped with its server. It never repeats a POST that the server may have read.
// Secure is for servers that speak HTTPS, and may be nil.
func NewTransport(dial Dialer, secure *tls.Config) http.RoundTripper {
	http1 := &http.Transport{
		DialContext:            dial,
		TLSClientConfig:        secure,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        httpbody.IdleTime,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyHeader,
	}
	h2c := &http.Transport{
		DialContext: dial, IdleConnTimeout: time.Minute, DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeader,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: ReplyBuffer}, Protocols: new(http.Protocols),
	}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	return transport{httpbody.SendOnce{RoundTripper: http1}, h2c}
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if IsGRPC(req) {
		return t.h2c.RoundTrip(req)
	}
	return t.http1.RoundTrip(req)
}

// NeverConnected reports whether a request failed before any server could have seen it. Only then may it be sent elsewhere.
func NeverConnected(err error) bool {
	failed, isNetwork := errors.AsType[*net.OpError](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPlain := errors.AsType[tls.RecordHeaderError](err)
	return (isNetwork && failed.Op == "dial") || isUntrusted || isPlain
}

// IsGRPC reports whether a request is a gRPC call.
func IsGRPC(req *http.Request) bool {
	return req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc")
}

// Rewrite sends a request to server, with its query and its forwarding headers as they arrived.
func Rewrite(r *httputil.ProxyRequest, server string) {
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", server, r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, found := r.In.Header[name]; found {
			r.Out.Header[name] = values
		}
	}
	if r.In.GetBody != nil && r.Out.Body != nil {
		r.Out.Body, _ = r.In.GetBody() // It is in memory, so it can go out with the header.
	}
}

// Forward is proxy.ServeHTTP, but lets the reply begin before the request's body has been passed on.
// An HTTP/1 server would close the body at that point, and the transport would then cut the reply off.
func Forward(proxy *httputil.ReverseProxy, w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor > 1 || r.ContentLength == 0 || r.GetBody != nil {
		proxy.ServeHTTP(w, r)
		return
	}
	duplex, enabled := *proxy, false
	duplex.ModifyResponse = func(*http.Response) error {
		enabled = http.NewResponseController(w).EnableFullDuplex() == nil
		return nil
	}
	if duplex.ServeHTTP(w, r); enabled {
		r.Body.Close() // If net/http closed it instead, that would break the next request on the connection.
	}
}
