package stack

import (
	"context"

	"github.com/google/go-containerregistry/pkg/name"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/image"
)

// The names of charts, and of their Helm releases.
const (
	ManagerRelease  = "isvc-manager"
	RuntimesRelease = "runtimes"
	LLMRelease      = "llmisvc-manager"
	CacheRelease    = "localmodel-manager"
	AgentRelease    = "localmodel-agent"
)

// EnsureBerth installs isvc-manager and the runtimes from the checkout.
func (s *Stack) EnsureBerth(ctx context.Context) error {
	return s.Ensure(ctx, ManagerRelease, s.installBerth)
}

func (s *Stack) installBerth(ctx context.Context) error {
	if err := s.Configure(ctx, Settings{}); err != nil {
		return err
	}
	s.Cluster.Report("Building Berth's images, and installing it with Helm")
	if err := s.InstallComponent(ctx, ManagerRelease); err != nil {
		return err
	}
	if err := s.InstallComponent(ctx, RuntimesRelease); err != nil {
		return err
	}
	if err := s.WaitForWebhooks(ctx); err != nil {
		return err
	}
	s.Cluster.Report("Berth is ready")
	return nil
}

// defaultImages has, for each manager, the other programs that its chart names, by the key of their values.
var defaultImages = map[string]map[string]image.Program{
	ManagerRelease: {"storageInitializer": image.StorageInitializer, "sidecar": image.Sidecar, "router": image.Router},
	LLMRelease:     {"storageInitializer": image.StorageInitializer, "sidecar": image.Sidecar},
	CacheRelease:   {"storageInitializer": image.StorageInitializer},
}

// InstallComponent builds the images of one chart of the checkout, and installs or upgrades it.
func (s *Stack) InstallComponent(ctx context.Context, chart string, flags ...string) error {
	return s.InstallComponentFrom(ctx, s.Cluster.Source, chart, flags...)
}

// InstallComponentFrom is InstallComponent for another checkout, such as one of an earlier version.
func (s *Stack) InstallComponentFrom(ctx context.Context, source checkout.Checkout, chart string, flags ...string) error {
	programs := map[string]image.Program{}
	if chart != RuntimesRelease {
		programs["image"] = image.Program("cmd/" + chart)
	}
	for key, program := range defaultImages[chart] {
		programs[key+".image"] = program
	}
	for key, program := range programs {
		tag, err := s.loadFrom(ctx, source, program)
		if err != nil {
			return err
		}
		flags = append(flags, imageValues(key, tag)...)
	}
	return s.InstallRelease(ctx, chart, source.Path("charts/"+chart), flags...)
}

// WaitForWebhooks waits until the API server can call isvc-manager.
func (s *Stack) WaitForWebhooks(ctx context.Context) error {
	probe := &v1beta1.InferenceService{ObjectMeta: metav1.ObjectMeta{Namespace: SupportNamespace, Name: "probe"}}
	probe.Spec.Predictor.Model = &v1beta1.ModelSpec{ModelFormat: v1beta1.ModelFormat{Name: "sklearn"}}
	return s.WaitForAdmission(ctx, ManagerRelease, probe)
}

func imageValues(key string, tag name.Tag) []string {
	return []string{"--set-literal", key + ".repository=" + tag.Context().Name(), "--set-literal", key + ".tag=" + tag.TagStr()}
}
