package sidecar

import (
	"crypto/tls"
	"net"
	"net/http"
	"path/filepath"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/adapters"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
)

// adapterProxy returns the handler in front of a language model. It gives its puller to follow, if it has one.
func (cfg Config) adapterProxy(follow func(*puller.Puller)) (http.Handler, error) {
	dial := (&net.Dialer{}).DialContext
	if cfg.CertDir != "" { // The server is on this pod's loopback address.
		dial = (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext
	}
	transport := newConnections{reverseproxy.NewTransport(dial, nil)}
	proxy := adapters.New(*cfg.Adapters, newProxy(cfg.Server, transport, cfg.Log), cfg.Budget)
	if cfg.Puller != nil {
		if err := proxy.Follow(*cfg.Puller, puller.Server{Address: cfg.Server, Transport: transport, Key: cfg.ServerKey}, cfg.Metrics, cfg.Log); err != nil {
			return nil, err
		}
		follow(proxy.Puller)
	}
	cfg.Admin.HandleFunc("GET "+sidecarapi.AdapterReadyPath, proxy.Ready)
	return proxy, nil
}

// newConnections reuses none. llama.cpp closes one after a stream without saying so, and a new one costs little inside a pod.
type newConnections struct{ http.RoundTripper }

func (t newConnections) RoundTrip(req *http.Request) (*http.Response, error) {
	once := *req
	once.Close = req.Header.Get("Upgrade") == ""
	return t.RoundTripper.RoundTrip(&once)
}

// secure reads the certificate for each connection, since the manager renews it.
func (cfg Config) secure(listener net.Listener) net.Listener {
	if cfg.CertDir == "" {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(cfg.CertDir, "tls.crt"), filepath.Join(cfg.CertDir, "tls.key"))
		return &pair, err
	}})
}
