package program

import (
	"net/http"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/berth-serving/berth/internal/base/authz"
)

var buildInfo = promauto.With(metrics.Registry).NewGaugeVec(
	prometheus.GaugeOpts{Name: "berth_build_info", Help: "Always 1. The labels name the component and its version."}, []string{"component", "version"})

// Metrics says how controller-runtime's registry is served.
type Metrics struct {
	Addr         string
	Authenticate bool
}

// Bind adds the flags.
func (m *Metrics) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&m.Addr, "metrics-addr", ":8080", "Address of /metrics, or 0 for none.")
	flags.BoolVar(&m.Authenticate, "metrics-authenticate", false, "Serve /metrics over TLS, and only to Kubernetes tokens that may get that path.")
}

// Options are for controller-runtime. Unless they are given a certificate, TLS has a self-signed one.
func (m Metrics) Options() server.Options {
	if !m.Authenticate {
		return server.Options{BindAddress: m.Addr}
	}
	return server.Options{BindAddress: m.Addr, SecureServing: true, FilterProvider: authenticate}
}

func authenticate(cfg *rest.Config, _ *http.Client) (server.Filter, error) {
	anonymous, err := rest.HTTPClientFor(rest.AnonymousClientConfig(cfg))
	if err != nil {
		return nil, err
	}
	apiServer, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, err
	}
	guard := authz.NewGuard(anonymous, apiServer.String(), authz.Right{Path: "/metrics", Title: "/metrics"})
	return func(_ logr.Logger, next http.Handler) (http.Handler, error) { return guard.Protect(next), nil }, nil
}
