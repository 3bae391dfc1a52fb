package stack

import (
	"context"
	_ "embed"
	"os/exec"

	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

const (
	// Registry is CNCF Distribution, as pods name it. It asks for RegistryUser and RegistryPassword.
	Registry = registryName + "." + SupportNamespace + ":5000"
	// Mirror is a second one, which asks for nothing. The settings make it Registry's mirror.
	Mirror = registryName + "." + SupportNamespace + ":5001"

	// RegistryUser may push and pull.
	RegistryUser = "berth"
	// RegistryPassword is no secret, since the registry has only what the tests push.
	RegistryPassword = "e2e-password"
	registryHash     = "$2b$04$abcdefghijklmnopqrstuuDIV9rYS4edEb5L5vJodH9VqD/eS3Mxq"

	registryName = "registry"
)

// RegistryEndpoint and MirrorEndpoint lead to the two from outside the cluster.
var (
	RegistryEndpoint = kube.Endpoint{Namespace: SupportNamespace, Service: registryName, PodPort: 5000}
	MirrorEndpoint   = kube.Endpoint{Namespace: SupportNamespace, Service: registryName, PodPort: 5001}
)

//go:embed manifests/registry.yaml
var registryManifest string

// InstallRegistry starts Registry and Mirror.
func (s *Stack) InstallRegistry(ctx context.Context) error {
	tag, err := s.loadRegistry(ctx)
	if err != nil {
		return err
	}
	err = s.ApplyManifest(ctx, registryManifest, struct {
		Namespace, Image, Users string
		Ports                   map[string]int
	}{SupportNamespace, tag, RegistryUser + ":" + registryHash, map[string]int{"registry": RegistryEndpoint.PodPort, "mirror": MirrorEndpoint.PodPort}})
	if err != nil {
		return err
	}
	return s.WaitForRollout(ctx, SupportNamespace, registryName)
}

func (s *Stack) loadRegistry(ctx context.Context) (string, error) {
	if !s.Cluster.Offline() {
		return "docker.io/library/registry:2.8.3", nil
	}
	prefix, err := command.Output(exec.CommandContext(ctx, s.Cluster.Source.Path("hack/tool.sh"), "registry"))
	if err != nil {
		return "", err
	}
	return s.loadPrefix(ctx, registryName, prefix)
}
