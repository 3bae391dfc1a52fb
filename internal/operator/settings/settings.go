// Package settings reads the ConfigMap inferenceservice-config over built-in defaults.
package settings

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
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

// Deploy is the key deploy.
type Deploy struct {
	DefaultMode v1beta1.DeploymentMode `json:"defaultDeploymentMode"`
	Strategy    struct {
		Default struct {
			MaxSurge       Text `json:"maxSurge"`
			MaxUnavailable Text `json:"maxUnavailable"`
		} `json:"defaultRollout"`
	} `json:"deploymentRolloutStrategy"`
}

// RollingUpdate returns the default limits of a rolling update. A count is a number even if it was quoted.
func (d Deploy) RollingUpdate() (maxSurge, maxUnavailable intstr.IntOrString) {
	limits := d.Strategy.Default
	return intstr.Parse(limits.MaxSurge.Or("25%")), intstr.Parse(limits.MaxUnavailable.Or("25%"))
}

// Ingress is the key ingress.
type Ingress struct {
	EnableGatewayAPI        Switch   `json:"enableGatewayApi"`
	Gateway                 string   `json:"kserveIngressGateway"`
	ClassName               string   `json:"ingressClassName"`
	Domain                  string   `json:"ingressDomain"`
	AdditionalDomains       []string `json:"additionalIngressDomains"`
	DomainTemplate          string   `json:"domainTemplate"`
	PathTemplate            string   `json:"pathTemplate"`
	URLScheme               string   `json:"urlScheme"`
	DisableCreation         Switch   `json:"disableIngressCreation"`
	DisableHTTPRouteTimeout Switch   `json:"disableHTTPRouteTimeout"`
	LLMTLS                  Switch   `json:"enableLLMInferenceServiceTLS"`
	// ModelHeader is the header by which callers choose a language model.
	ModelHeader  string       `json:"modelBasedRoutingHeaderName"`
	ModelRouting ModelRouting `json:"modelBasedRoutingMode"`

	// These are for Knative mode.
	IstioGateway               string `json:"ingressGateway"`
	LocalGateway               string `json:"localGateway"`
	LocalGatewayService        string `json:"localGatewayService"`
	KnativeLocalGatewayService string `json:"knativeLocalGatewayService"`
	DisableIstioVirtualHost    Switch `json:"disableIstioVirtualHost"`
}

// ModelRouting says whether routes match on Ingress.ModelHeader.
type ModelRouting string

// The values of ModelRouting. Any other counts as enabled, which lets a Gateway opt out.
const (
	ModelRoutingForced   ModelRouting = "forced"
	ModelRoutingDisabled ModelRouting = "disabled"
)

// InferenceService is the key inferenceService.
type InferenceService struct {
	Resources           Resources `json:"resource"`
	WithheldAnnotations []string  `json:"serviceAnnotationDisallowedList"`
	WithheldLabels      []string  `json:"serviceLabelDisallowedList"`
}

// Explainers is the key explainers.
type Explainers struct {
	ART struct {
		Image          string `json:"image"`
		DefaultVersion Text   `json:"defaultImageVersion"`
	} `json:"art"`
}

// StorageInitializer is the key storageInitializer.
type StorageInitializer struct {
	Resources
	Image             string  `json:"image"`
	CABundleConfigMap string  `json:"caBundleConfigMapName"`
	CABundleMountPath string  `json:"caBundleVolumeMountPath"`
	EnableModelcar    Switch  `json:"enableModelcar"`
	EnableOCI         Switch  `json:"enableOciModelSupport"`
	OCIMode           OCIMode `json:"ociModelMode"`
	ModelcarCPU       Text    `json:"cpuModelcar"`
	ModelcarMemory    Text    `json:"memoryModelcar"`
	ModelcarUID       Text    `json:"uidModelcar"`
	// OCIMirrors are asked for an oci+fetch:// source before its registry. OCIPlainHTTP lists the registries without TLS.
	OCIMirrors   []OCIMirror `json:"ociMirrors"`
	OCIPlainHTTP []string    `json:"ociPlainHttpRegistries"`
}

// OCIMode says how an oci:// source is mounted.
type OCIMode string

// The values of OCIMode.
const (
	OCIModelcar OCIMode = "modelcar"
	OCINative   OCIMode = "native"
	OCIFetch    OCIMode = "fetch"
)

// OCI returns the mode of oci:// sources, which is empty if they are switched off.
func (s StorageInitializer) OCI() OCIMode {
	if s.OCIMode == "" && (s.EnableModelcar || s.EnableOCI) {
		return OCIModelcar
	}
	return s.OCIMode
}

// Modelcar returns the resources of a modelcar's containers.
func (s StorageInitializer) Modelcar() Resources {
	return Resources{s.ModelcarCPU, s.ModelcarCPU, s.ModelcarMemory, s.ModelcarMemory}
}

// Credentials is the key credentials.
type Credentials struct {
	StorageSecretName    string `json:"storageSpecSecretName"`
	SecretNameAnnotation string `json:"storageSecretNameAnnotation"`
	GCS                  struct {
		FileName string `json:"gcsCredentialFileName"`
	} `json:"gcs"`
	S3 S3 `json:"s3"`
}

// S3 holds the cluster's defaults for S3 sources.
type S3 struct {
	AccessKeyIDName     string `json:"s3AccessKeyIDName"`
	SecretAccessKeyName string `json:"s3SecretAccessKeyName"`
	Endpoint            Text   `json:"s3Endpoint"`
	UseHTTPS            Text   `json:"s3UseHttps"`
	Region              Text   `json:"s3Region"`
	VerifySSL           Text   `json:"s3VerifySSL"`
	UseVirtualBucket    Text   `json:"s3UseVirtualBucket"`
	UseAccelerate       Text   `json:"s3UseAccelerate"`
	Anonymous           Text   `json:"s3UseAnonymousCredential"`
	CABundleConfigMap   Text   `json:"s3CABundleConfigMap"`
	CABundle            Text   `json:"s3CABundle"`
}

// MetricsAggregator is the key metricsAggregator.
type MetricsAggregator struct {
	Aggregate Switch `json:"enableMetricAggregation"`
	Scrape    Switch `json:"enablePrometheusScraping"`
}

// Service is the key service.
type Service struct {
	Headless Switch `json:"serviceClusterIPNone"`
}

// Security is the key security.
type Security struct {
	MountServiceAccountToken Switch `json:"autoMountServiceAccountToken"`
}

// Autoscaler is the key autoscaler. It holds the defaults for KEDA.
type Autoscaler struct {
	ScaleUpWindow   Text `json:"scaleUpStabilizationWindowSeconds"`
	ScaleDownWindow Text `json:"scaleDownStabilizationWindowSeconds"`
}

// Collector is the key opentelemetryCollector.
type Collector struct {
	ScrapeInterval   string    `json:"scrapeInterval"`
	ReceiverEndpoint string    `json:"metricReceiverEndpoint"`
	ScalerEndpoint   string    `json:"metricScalerEndpoint"`
	Resources        Resources `json:"resource"`
}

// MultiNode is the key multiNode.
type MultiNode struct {
	CustomGPUs []string `json:"customGPUResourceTypeList"`
}

// Monitoring is the key monitoring, which is Berth's own.
type Monitoring struct {
	// PodMonitor is the default for services that do not say.
	PodMonitor Switch `json:"podMonitor"`
}

// OpenShift is the key openshift, which is Berth's own.
type OpenShift struct {
	// Route exposes Standard services through Routes instead of an Ingress.
	Route Switch `json:"route"`
}

// Rollout is the key rollout, which is Berth's own.
type Rollout struct {
	// Automatic restarts models when a default changes, instead of waiting for their owners.
	Automatic Switch `json:"automatic"`
	// Prometheus answers the queries that judge canaries.
	Prometheus struct {
		URL string `json:"url"`
		// NamespaceLabel has a series' namespace. Empty, it is "namespace".
		NamespaceLabel string `json:"namespaceLabel"`
		// SecretName, if set, is a Secret in the manager's namespace with a token, a ca.crt or both.
		SecretName string `json:"secretName"`
	} `json:"prometheus"`
}

// Resources are a container's requests and limits. An empty one is left unset.
type Resources struct {
	CPURequest    Text `json:"cpuRequest"`
	CPULimit      Text `json:"cpuLimit"`
	MemoryRequest Text `json:"memoryRequest"`
	MemoryLimit   Text `json:"memoryLimit"`
}

// Requirements converts r to a container's resources.
func (r Resources) Requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: resourceList(r.CPURequest, r.MemoryRequest),
		Limits:   resourceList(r.CPULimit, r.MemoryLimit),
	}
}

func resourceList(cpu, memory Text) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]Text{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
		if quantity, err := resource.ParseQuantity(string(text)); err == nil {
			list[name] = quantity
		}
	}
	return list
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
