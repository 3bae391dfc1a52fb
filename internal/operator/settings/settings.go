// Package settings reads the ConfigMap inferenceservice-config over built-in defaults.
package settings

import (
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// ConfigMapName is the name of the ConfigMap, in the manager's namespace.
const ConfigMapName = "inferenceservice-config"

// Settings has one field for each key of the ConfigMap. Values are shared, so do not change them.
type Settings struct {
	Deploy             Deploy
	Ingress            Ingress
	InferenceService   InferenceService
	Explainers         Explainers
	StorageInitializer StorageInitializer
	Credentials        Credentials
	MetricsAggregator  MetricsAggregator
	Service            Service
	Security           Security
	Autoscaler         Autoscaler
	Collector          Collector
	MultiNode          MultiNode
	Rollout            Rollout
	Monitoring         Monitoring
	OpenShift          OpenShift
	LocalModel         LocalModel
	Agent              Agent
	Logger             Logger
	Router             Router
	LLM                LLM

	Installation Installation
}

// Installation holds the facts that come from the manager's flags and environment.
type Installation struct {
	// Namespace is the manager's own.
	Namespace string
	// ClusterDomain is the DNS suffix of Services.
	ClusterDomain string
	// KnativeNamespace holds the settings of Knative Serving.
	KnativeNamespace string
	// InitializerImage is the default for StorageInitializer.Image.
	InitializerImage string
	// SidecarImage and RouterImage are the defaults for Agent.Image and Router.Image.
	SidecarImage, RouterImage string
	// Kubernetes is the API server's version, or nil if that is not known.
	Kubernetes *version.Version
	// Activator is whether one is ready. Only the settings that admission checks against have it.
	Activator bool
	// Gateway is the same for the gateway for language models.
	Gateway bool
}

// Defaults returns the settings that apply when the ConfigMap is absent.
func Defaults(in Installation) *Settings {
	s := &Settings{
		Installation: in,
		Deploy:       Deploy{DefaultMode: v1beta1.Standard},
		Ingress: Ingress{
			Gateway:        "kserve/kserve-ingress-gateway",
			ClassName:      "istio",
			Domain:         "example.com",
			DomainTemplate: "{{ .Name }}-{{ .Namespace }}.{{ .IngressDomain }}",
			URLScheme:      "http",
			ModelHeader:    "X-Gateway-Model-Name",

			IstioGateway:        "knative-serving/knative-ingress-gateway",
			LocalGateway:        "knative-serving/knative-local-gateway",
			LocalGatewayService: "knative-local-gateway.istio-system.svc." + in.ClusterDomain,
		},
		InferenceService: InferenceService{Resources: Resources{"1", "1", "2Gi", "2Gi"}},
		StorageInitializer: StorageInitializer{
			Image:             in.InitializerImage,
			Resources:         Resources{CPURequest: "100m", CPULimit: "1", MemoryRequest: "100Mi", MemoryLimit: "1Gi"},
			CABundleMountPath: "/etc/ssl/custom-certs",
			EnableModelcar:    true,
			ModelcarCPU:       "10m",
			ModelcarMemory:    "15Mi",
			ModelcarUID:       "1010",
		},
		Credentials: Credentials{
			StorageSecretName: "storage-config",
			S3:                S3{AccessKeyIDName: "AWS_ACCESS_KEY_ID", SecretAccessKeyName: "AWS_SECRET_ACCESS_KEY"},
		},
		LocalModel: defaultLocalModel(),
		Security:   Security{MountServiceAccountToken: true},
		Autoscaler: Autoscaler{ScaleUpWindow: "0", ScaleDownWindow: "300"},
		Collector: Collector{
			ScrapeInterval:   "5s",
			ReceiverEndpoint: "keda-otel-scaler.keda.svc:4317",
			ScalerEndpoint:   "keda-otel-scaler.keda.svc:4318",
			Resources:        Resources{CPURequest: "200m", CPULimit: "1", MemoryRequest: "512Mi", MemoryLimit: "2Gi"},
		},
	}
	s.Explainers.ART.Image, s.Explainers.ART.DefaultVersion = "kserve/art-explainer", "v0.20.0"
	s.setDataPlaneDefaults()
	s.Credentials.GCS.FileName = "gcloud-application-credentials.json"
	return s
}
