package stack

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

//go:embed neighbours
var neighbourFiles embed.FS

// A Neighbour is another project's controller that acts on what Berth writes. It is built from its
// Go module and installed from the manifests in there, so its RBAC rules and webhooks are its makers'.
type Neighbour struct {
	// Name is that of its kustomization in the folder neighbours, which is a template of neighbourValues.
	Name      string
	Module    string
	Namespace string
	// Programs has the folder of the main package that each Deployment runs, by the Deployment's name.
	Programs map[string]string
	// probe, if set, is the manifest of an object that is admitted only once the neighbour's webhooks answer.
	probe string
	// prepare does what the kustomization cannot, before that is applied.
	prepare func(*Stack, context.Context, checkout.Module, *neighbourValues) error
}

type neighbourValues struct {
	// Images has the image of each of Programs.
	Images   map[string]string
	Registry string
	// Traefik is its image, for a neighbour that needs one of its own.
	Traefik string
}

var (
	// MetricsServer gives HorizontalPodAutoscalers the pods' use of CPU and memory.
	MetricsServer = Neighbour{
		Name: "metrics-server", Module: "sigs.k8s.io/metrics-server@v0.8.1", Namespace: "kube-system",
		Programs: map[string]string{"metrics-server": "cmd/metrics-server"},
	}
	// KEDA has its operator, its metrics adapter and its admission webhook.
	KEDA = Neighbour{
		Name: "keda", Module: "github.com/kedacore/keda/v2@v2.20.2", Namespace: "keda",
		Programs: map[string]string{"keda-operator": "cmd/operator", "keda-metrics-apiserver": "cmd/adapter", "keda-admission": "cmd/webhooks"},
		probe: `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: probe, namespace: keda},
  spec: {scaleTargetRef: {name: keda-admission}, triggers: [{type: cpu, metricType: Utilization, metadata: {value: "50"}}]}}`,
	}
	// ArgoRollouts is the controller of Rollouts.
	ArgoRollouts = Neighbour{
		Name: "argo-rollouts", Module: "github.com/argoproj/argo-rollouts@v1.9.0", Namespace: "argo-rollouts",
		Programs: map[string]string{"argo-rollouts": "cmd/rollouts-controller"},
	}
)

// EnsureNeighbour builds and installs a neighbour once, and waits for its pods and webhooks.
func (s *Stack) EnsureNeighbour(ctx context.Context, n Neighbour) error {
	return s.Ensure(ctx, n.Name, func(ctx context.Context) error {
		module, err := checkout.CopyModule(ctx, n.Module)
		if err != nil {
			return err
		}
		if err := s.ensureNamespace(ctx, n.Namespace); err != nil {
			return err
		}
		values, err := s.loadNeighbour(ctx, n, module)
		if err == nil && n.prepare != nil {
			err = n.prepare(s, ctx, module, values)
		}
		if err != nil {
			return err
		}
		objects, err := s.kustomize(ctx, n, module, values)
		if err != nil {
			return err
		}
		if err := s.runNeighbour(ctx, objects, values.Images); err != nil || n.probe == "" {
			return err
		}
		return s.waitForManifestAdmission(ctx, n.Name, n.probe)
	})
}

// waitForManifestAdmission is WaitForAdmission for a kind that has no Go type here.
func (s *Stack) waitForManifestAdmission(ctx context.Context, whose, manifest string) error {
	objects, err := kube.Decode([]byte(manifest))
	if err != nil {
		return err
	}
	return s.WaitForAdmission(ctx, whose, objects[0])
}

func (s *Stack) loadNeighbour(ctx context.Context, n Neighbour, module checkout.Module) (*neighbourValues, error) {
	s.Cluster.Report("Building %s", n.Module)
	values := &neighbourValues{Images: map[string]string{}, Registry: s.Cluster.Registry()}
	for name, dir := range n.Programs {
		program, err := module.Build(ctx, dir, s.Arch)
		if err != nil {
			return nil, err
		}
		if values.Images[name], err = s.loadStatic(ctx, n.Name+"-"+path.Base(dir), program); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// kustomize builds the neighbour's kustomization in a folder at the top of its module.
func (s *Stack) kustomize(ctx context.Context, n Neighbour, module checkout.Module, values *neighbourValues) ([]*unstructured.Unstructured, error) {
	template, err := neighbourFiles.ReadFile("neighbours/" + n.Name + ".yaml")
	if err != nil {
		return nil, err
	}
	kustomization, err := kube.Fill(string(template), values)
	if err != nil {
		return nil, err
	}
	if err := writeInModule(module, "kustomization.yaml", kustomization); err != nil {
		return nil, err
	}
	kubectl, err := s.Cluster.Kubectl()
	if err != nil {
		return nil, err
	}
	manifest, err := command.Output(exec.CommandContext(ctx, kubectl, "kustomize", "--load-restrictor=LoadRestrictionsNone", module.Path(overlayDir)))
	if err != nil {
		return nil, err
	}
	return kube.Decode([]byte(manifest))
}

const overlayDir = "berth"

func writeInModule(module checkout.Module, name string, content []byte) error {
	if err := os.MkdirAll(module.Path(overlayDir), 0o755); err != nil {
		return err
	}
	return os.WriteFile(module.Path(overlayDir+"/"+name), content, 0o644)
}

func (s *Stack) runNeighbour(ctx context.Context, objects []*unstructured.Unstructured, images map[string]string) error {
	var deployments []*unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			continue
		}
		deployments = append(deployments, object)
		if image, built := images[object.GetName()]; built {
			if err := runOurBuild(object, image); err != nil {
				return fmt.Errorf("reading Deployment %s: %w", object.GetName(), err)
			}
		}
	}
	if err := s.ApplyObjects(ctx, objects); err != nil {
		return err
	}
	for _, d := range deployments {
		if err := s.WaitForRollout(ctx, d.GetNamespace(), d.GetName()); err != nil {
			return err
		}
	}
	return nil
}

// runOurBuild also fits a Deployment to a small, busy machine, on which a program that was built
// without optimization would miss its liveness probe.
func runOurBuild(object *unstructured.Unstructured, image string) (err error) {
	var d appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d); err != nil {
		return err
	}
	c := &d.Spec.Template.Spec.Containers[0]
	c.Image, c.ImagePullPolicy, c.Command = image, corev1.PullIfNotPresent, nil
	c.Resources, c.LivenessProbe = corev1.ResourceRequirements{}, nil
	c.Env = append(c.Env, corev1.EnvVar{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"})
	if probe := c.ReadinessProbe; probe != nil {
		probe.InitialDelaySeconds, probe.TimeoutSeconds = 0, 10
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&d)
	return err
}

// ensureNamespace leaves alone one that came with the cluster.
func (s *Stack) ensureNamespace(ctx context.Context, name string) error {
	if err := s.ApplyManifest(ctx, namespaceManifest, name); !errors.Is(err, kube.ErrForeign) {
		return err
	}
	return nil
}
