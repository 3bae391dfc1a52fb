package stack

import (
	"context"
	_ "embed"
	"errors"
	"net/http"
	"path/filepath"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const (
	// RouteClass names both the IngressClass and the GatewayClass.
	RouteClass  = "berth-dev"
	gatewayName = SupportNamespace + "/traefik"
)

var (
	// Traefik is the cluster's Ingress controller and Gateway.
	Traefik = ThirdParty{Name: "traefik", Public: "docker.io/library/traefik:v3.7.1", Conda: []string{"traefik=3.7.1"}}

	// Gateway is where requests for any service enter the cluster.
	Gateway = kube.Endpoint{Namespace: SupportNamespace, Service: "traefik", PodPort: 8000}

	//go:embed manifests/traefik.yaml
	traefikManifest string
)

// GatewayClient sends requests through Traefik, so a service's status.url works as it stands.
func (s *Stack) GatewayClient() *http.Client { return s.HTTPClient(Gateway) }

func (s *Stack) installTraefik(ctx context.Context) error {
	// A cluster that came with the Gateway API keeps its own version.
	if err := s.installGatewayAPI(ctx); err != nil && !errors.Is(err, kube.ErrForeign) {
		return err
	}
	image, err := s.LoadThirdParty(ctx, Traefik)
	if err != nil {
		return err
	}
	err = s.ApplyManifest(ctx, traefikManifest, struct{ Namespace, Class, OwnerLabel, Image string }{
		SupportNamespace, RouteClass, kube.OwnerLabel, image,
	})
	if err != nil {
		return err
	}
	if err := s.WaitForRollout(ctx, SupportNamespace, Gateway.Service); err != nil {
		return err
	}
	s.Cluster.Report("Traefik is ready")
	return nil
}

// installGatewayAPI takes the CRDs from the Go module, so they are of the version that Berth is built with.
func (s *Stack) installGatewayAPI(ctx context.Context) error {
	module, err := s.Cluster.Source.ModuleDir(ctx, "sigs.k8s.io/gateway-api")
	if err != nil {
		return err
	}
	// Traefik watches all of these. The rest of the standard channel would only slow the start.
	for _, resource := range []string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "referencegrants", "backendtlspolicies"} {
		if err := s.ApplyFile(ctx, filepath.Join(module, "config", "crd", "standard", gatewayv1.GroupName+"_"+resource+".yaml")); err != nil {
			return err
		}
	}
	return poll.Until(ctx, time.Minute, "the Gateway API to be served", func(ctx context.Context) error {
		return errors.Join(s.List(ctx, &gatewayv1.GatewayClassList{}), s.List(ctx, &gatewayv1.GatewayList{}))
	})
}
