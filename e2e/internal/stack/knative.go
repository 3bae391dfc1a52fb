package stack

import (
	"context"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

const knativeNamespace = "knative-serving"

var (
	// Knative is Knative Serving, with a Traefik of its own as the network layer.
	Knative = Neighbour{
		Name: "knative", Module: "knative.dev/serving@v0.48.2", Namespace: knativeNamespace,
		Programs: map[string]string{
			"controller": "cmd/controller", "webhook": "cmd/webhook", "autoscaler": "cmd/autoscaler", "activator": "cmd/activator",
			"queue-proxy": "cmd/queue",
		},
		prepare: (*Stack).prepareKnative,
	}

	// KnativeGateway is where requests for Knative's public hosts enter the cluster.
	KnativeGateway = kube.Endpoint{Namespace: knativeNamespace, Service: "traefik", PodPort: 8000}
)

// prepareKnative gathers the manifests that Knative links to in its vendor folder, which a Go module leaves out.
func (s *Stack) prepareKnative(ctx context.Context, module checkout.Module, values *neighbourValues) error {
	manifest, err := neighbourFiles.ReadFile("neighbours/knative-traefik.yaml")
	if err != nil {
		return err
	}
	for _, pattern := range []struct{ module, files string }{
		{"knative.dev/networking", "config/*.yaml"},
		{"knative.dev/caching", "config/*.yaml"},
		{"knative.dev/serving", "config/core/[23]00-r*/*.yaml"},
		{"knative.dev/serving", "config/core/200-*.yaml"},
		{"knative.dev/serving", "config/core/[cdw]*/*.yaml"},
	} {
		dir, err := module.Dependency(ctx, pattern.module)
		if err != nil {
			return err
		}
		if manifest, err = appendDocuments(manifest, filepath.Join(dir, pattern.files)); err != nil {
			return err
		}
	}
	if values.Traefik, err = s.LoadThirdParty(ctx, Traefik); err != nil {
		return err
	}
	return writeInModule(module, "all.yaml", manifest)
}

func appendDocuments(manifest []byte, pattern string) ([]byte, error) {
	files, err := filepath.Glob(pattern)
	for _, file := range files {
		document, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		manifest = append(append(manifest, "\n---\n"...), document...)
	}
	return manifest, err
}
