package stack

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/berth-serving/berth/internal/contract/origin"
)

// Routing is the kind of object through which services are reached.
type Routing string

// The kinds of routing.
const (
	ByIngress   Routing = "Ingress"
	ByHTTPRoute Routing = "HTTPRoute"
)

// Settings are those of the manager's that tests vary. The zero value routes by Ingress.
type Settings struct {
	Routing      Routing
	PathTemplate string
	// Gateway is the namespace/name of one in place of the cluster's, and Scheme that of its listener.
	Gateway, Scheme string
	// CABundle names a ConfigMap in BerthNamespace.
	CABundle string
}

//go:embed manifests/settings.yaml
var settingsManifest string

// Configure replaces the manager's settings, which affects every service in the cluster.
func (s *Stack) Configure(ctx context.Context, settings Settings) error {
	type ingress struct {
		Class        string `json:"ingressClassName"`
		Gateway      string `json:"kserveIngressGateway"`
		UseGateway   bool   `json:"enableGatewayApi"`
		PathTemplate string `json:"pathTemplate,omitempty"`
		Scheme       string `json:"urlScheme,omitempty"`
	}
	type storageInitializer struct {
		CABundle  string          `json:"caBundleConfigMapName,omitempty"`
		PlainHTTP []string        `json:"ociPlainHttpRegistries"`
		Mirrors   []origin.Mirror `json:"ociMirrors"`
	}
	return s.ApplyManifest(ctx, settingsManifest, struct {
		Namespace          string
		Ingress            ingress
		StorageInitializer storageInitializer
	}{
		BerthNamespace,
		ingress{
			Class: RouteClass, Gateway: cmp.Or(settings.Gateway, gatewayName), UseGateway: settings.Routing == ByHTTPRoute,
			PathTemplate: settings.PathTemplate, Scheme: settings.Scheme,
		},
		storageInitializer{CABundle: settings.CABundle, PlainHTTP: []string{Registry}, Mirrors: []origin.Mirror{{Registry: Registry, URL: "http://" + Mirror}}},
	})
}
