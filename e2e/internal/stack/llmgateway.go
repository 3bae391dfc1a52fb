package stack

import (
	"context"
	_ "embed"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/gguf"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

const (
	// LLMGatewayRelease is the name of the chart of the gateway for language models, and of its Helm release.
	LLMGatewayRelease = "llm-gateway"
	// EnginePort is where the servers of language models listen.
	EnginePort = 8000
	// ValkeyName names Valkey's Deployment and Service, and the Secret in BerthNamespace that has its URL.
	ValkeyName = "valkey"
)

var (
	// LLMGateway is where callers with a key reach any language model.
	LLMGateway = kube.Endpoint{Namespace: BerthNamespace, Service: "berth-llm-gateway", PodPort: 8000}

	// LlamaCpp has two builds that differ, because only about one build a day is published as an image.
	LlamaCpp = ThirdParty{
		Name: "llama.cpp", Public: "ghcr.io/ggml-org/llama.cpp:server-b9115", Conda: []string{"llama.cpp=9222=cpu*", "coreutils", "curl"},
		Omit: []string{"libmkl_[^r]*", "libicu[it]*", "libSPIRV*", "libshaderc*"},
	}
	// Valkey is a store for the gateway's limits.
	Valkey = ThirdParty{Name: ValkeyName, Public: "docker.io/valkey/valkey:9.1.0", Conda: []string{"valkey-server=9.1.0"}}

	//go:embed manifests/valkey.yaml
	valkeyManifest string
)

// InstallValkey runs it in a namespace, and waits until it is ready.
func (s *Stack) InstallValkey(ctx context.Context, namespace string) error {
	image, err := s.LoadThirdParty(ctx, Valkey)
	if err != nil {
		return err
	}
	if err := s.ApplyManifest(ctx, valkeyManifest, struct{ Namespace, Berth, Image string }{namespace, BerthNamespace, image}); err != nil {
		return err
	}
	return s.WaitForRollout(ctx, namespace, ValkeyName)
}

// OpenAIService returns a service, not yet created, whose server speaks OpenAI's API at EnginePort.
func OpenAIService(meta metav1.ObjectMeta, server corev1.Container) *v1beta1.InferenceService {
	server.Name, server.Ports = v1beta1.ServerContainer, []corev1.ContainerPort{{ContainerPort: EnginePort}}
	server.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(EnginePort)},
	}}
	server.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	service := &v1beta1.InferenceService{ObjectMeta: meta}
	service.SetGroupVersionKind(v1beta1.GroupVersion.WithKind("InferenceService"))
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, serving.OpenAIPathAnnotation, "/")
	service.Spec.Predictor.ServiceAccountName, service.Spec.Predictor.Containers = ModelAccount, []corev1.Container{server}
	return service
}

// LlamaService uploads a model that answers with the words. It returns a service, not yet created, in
// which an image of LlamaCpp serves that under the given name.
func (s *Stack) LlamaService(ctx context.Context, meta metav1.ObjectMeta, image, model string, words ...string) (*v1beta1.InferenceService, error) {
	program, folder := "llama-server", meta.Namespace+"/"+meta.Name
	if image == LlamaCpp.Public {
		program = "/app/" + program
	}
	return OpenAIService(meta, corev1.Container{
		Image: image, Command: []string{program}, Env: []corev1.EnvVar{{Name: "STORAGE_URI", Value: S3URI(folder)}},
		// Batches this small never reach the BLAS library, which the image may lack.
		Args: []string{
			"--host", "0.0.0.0", "--port", "8000", "--model", "/mnt/models/model.gguf", "--alias", model,
			"--chat-template", "chatml", "--ubatch-size", "16", "--threads", "1", "--metrics",
		},
		SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(1000))},
	}), s.Upload(ctx, folder+"/model.gguf", gguf.Reciting(words...))
}
