package sidecar

import (
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

func newTransport() http.RoundTripper {
	return reverseproxy.NewTransport((&net.Dialer{Timeout: 10 * time.Second}).DialContext, nil)
}

func newProxy(server string, transport http.RoundTripper, log *zap.Logger) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: transport, BufferPool: httpbody.Buffers{}, ErrorLog: zap.NewStdLog(log),
		Rewrite: func(r *httputil.ProxyRequest) { reverseproxy.Rewrite(r, server) },
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				log.Warn("The model server did not answer", zap.Error(err))
			}
			http.Error(w, "the model server did not answer: "+err.Error(), http.StatusBadGateway)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { reverseproxy.Forward(proxy, w, r) })
}
