package stack

import (
	"context"
	_ "embed"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/image"
)

const (
	// KEDANamespace is the one that KEDA's own RBAC manifests name.
	KEDANamespace = "keda"

	kedaModule   = "github.com/kedacore/keda/v2@v2.20.2"
	kedaOperator = "keda-operator"
)

//go:embed manifests/keda.yaml
var kedaManifest string

// InstallKEDA builds KEDA's operator from source and runs it, with its own CRDs and RBAC rules. The
// operator scales between zero and one; more would take the metrics adapter.
func (s *Stack) InstallKEDA(ctx context.Context) error {
	module, err := checkout.CopyModule(ctx, kedaModule)
	if err != nil {
		return err
	}
	operator, err := s.loadKEDAOperator(ctx, module)
	if err != nil {
		return err
	}
	if err := s.applyKEDAConfig(ctx, module); err != nil {
		return err
	}
	// The operator does not start without a certificate to show to the adapter.
	certificate, err := NewCertificate(kedaOperator)
	if err != nil {
		return err
	}
	err = s.ApplyManifest(ctx, kedaManifest, struct {
		Certificate
		Namespace, Image string
	}{certificate, KEDANamespace, operator.String()})
	if err != nil {
		return err
	}
	return s.WaitForRollout(ctx, KEDANamespace, kedaOperator)
}

func (s *Stack) loadKEDAOperator(ctx context.Context, module checkout.Module) (name.Tag, error) {
	s.Cluster.Report("Building KEDA's operator")
	program, err := module.Build(ctx, "cmd/operator", s.Arch)
	if err != nil {
		return name.Tag{}, err
	}
	img, err := image.Static(program, s.Arch)
	if err != nil {
		return name.Tag{}, err
	}
	return s.Cluster.Load(ctx, kedaOperator, img)
}

func (s *Stack) applyKEDAConfig(ctx context.Context, module checkout.Module) error {
	if err := s.ApplyManifest(ctx, namespaceManifest, KEDANamespace); err != nil {
		return err
	}
	crds, err := filepath.Glob(module.Path("config/crd/bases/*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range append(crds, module.Path("config/rbac/role.yaml"), module.Path("config/rbac/role_binding.yaml")) {
		if err := s.ApplyFile(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
