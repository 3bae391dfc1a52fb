//go:build e2e

package tests

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// TestTraefikCarriesGRPCAndTLS changes a cluster-wide setting, so it does not run in parallel.
func TestTraefikCarriesGRPCAndTLS(t *testing.T) {
	besideNeighbours(t)
	d := newTrafficFixture(t)
	ca := d.startTLSGateway()
	settings := stack.Settings{Routing: stack.ByHTTPRoute, Gateway: d.namespace + "/tls", Scheme: "https"}
	d.configure(settings)
	d.serve(d.model)
	d.waitForRouting(d.model, stack.ByHTTPRoute)
	host, secure := strings.CutPrefix(d.model.Status.URL, "https://")
	require.True(t, secure, d.model.Status.URL)
	traefik := stack.Gateway.Service + "." + stack.Gateway.Namespace
	rest := traffic.Order{Address: traefik + ":443", Host: host, CA: ca}
	grpc := traffic.Order{Address: traefik + ":443", Host: host, CA: ca, Kind: traffic.GRPC}

	t.Log("An HTTPRoute sends REST and gRPC on one host to their own ports")
	d.awaitAnswers(rest, "v1")
	d.awaitAnswers(grpc, "grpc")
	d.awaitAnswers(traffic.Order{Address: traefik + ":80", Host: host, Kind: traffic.GRPC}, "grpc")

	t.Log("Each wakes the model")
	d.edit(d.model, func() { stack.LetSleep(d.model, 3*time.Second) })
	d.waitUntilAsleep()
	require.Equal(t, map[string]int{"grpc": 1}, d.send(grpc))
	d.waitUntilAsleep()
	require.Equal(t, map[string]int{"v1": 1}, d.send(rest))

	t.Log("An Ingress leads to the first port, and Traefik learns of TLS and HTTP/2 from annotations")
	settings.Routing = stack.ByIngress
	d.configure(settings)
	d.annotate(d.model, "traefik.ingress.kubernetes.io/router.entrypoints", "https")
	d.waitForRouting(d.model, stack.ByIngress)
	d.awaitAnswers(rest, "v1")
	d.annotate(d.model, "traefik.ingress.kubernetes.io/service.serversscheme", "h2c")
	d.edit(d.model, func() { slices.Reverse(d.model.Spec.Predictor.Containers[0].Ports) })
	d.awaitAnswers(grpc, "grpc")
}

// startTLSGateway adds the Gateway tls to the namespace, and returns the authority of its certificate.
func (f *fixture) startTLSGateway() (ca string) {
	f.t.Helper()
	certificate, err := stack.NewCertificate("*.example.com")
	require.NoError(f.t, err)
	f.apply("tls-gateway.yaml", struct {
		stack.Certificate
		Namespace, Class string
	}{certificate, f.namespace, stack.RouteClass})
	return certificate.CA
}
