package v1alpha2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// LLMInferenceService serves a large language model, on one node or many, with routing that
// knows the state of each replica.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=llmisvc
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=".status.url"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="URLs",type=string,JSONPath=".status.addresses[*].url",priority=1
type LLMInferenceService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is merged over the presets and the configs in baseRefs.
	Spec LLMInferenceServiceSpec `json:"spec,omitempty"`
	// status says whether the service answers, and at which addresses.
	Status LLMInferenceServiceStatus `json:"status,omitempty,omitzero"`
}

// LLMInferenceServiceList is a list of LLMInferenceService objects.
// +kubebuilder:object:root=true
type LLMInferenceServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LLMInferenceService `json:"items"`
}

// LLMInferenceServiceConfig is a partial LLMInferenceService spec for services to inherit.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='ConfigInUse')].reason"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type LLMInferenceServiceConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec may use Go templates over the service that inherits it.
	Spec LLMInferenceServiceSpec `json:"spec,omitempty"`
	// status says which services use the config.
	Status LLMInferenceServiceConfigStatus `json:"status,omitempty,omitzero"`
}

// LLMInferenceServiceConfigList is a list of LLMInferenceServiceConfig objects.
// +kubebuilder:object:root=true
type LLMInferenceServiceConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LLMInferenceServiceConfig `json:"items"`
}

// LLMInferenceServiceSpec describes a model, its workloads and its routing.
type LLMInferenceServiceSpec struct {
	// model is what to serve.
	Model LLMModelSpec `json:"model,omitempty,omitzero"`
	// storageInitializer controls the download of the model.
	StorageInitializer *StorageInitializerSpec `json:"storageInitializer,omitempty"`

	WorkloadSpec `json:",inline"`

	// prefill adds a second workload that processes prompts, and leaves decoding to the main one.
	Prefill *WorkloadSpec `json:"prefill,omitempty"`
	// router exposes the service. Unset, it is reachable only inside the cluster.
	Router *RouterSpec `json:"router,omitempty"`
	// baseRefs name LLMInferenceServiceConfigs to inherit. A later one overrides an earlier one.
	BaseRefs []corev1.LocalObjectReference `json:"baseRefs,omitempty"`
	// tracing has the model servers and the scheduler send OpenTelemetry traces. An empty object
	// takes the preset's values.
	Tracing *TracingSpec `json:"tracing,omitempty"`

	// engine is the model server: vllm, which is the default, sglang, llamacpp, or any other that
	// has a preset named config-llm-engine-<engine>.
	// +kubebuilder:validation:MaxLength=40
	Engine string `json:"engine,omitempty"`
	// engineProfile says what Berth must know of that server. An engine's preset sets it.
	EngineProfile *EngineProfile `json:"engineProfile,omitempty"`

	// canaryTrafficPercent is the share of the requests for the newest revision, or with steps the
	// most that it may get. 0 rolls back, and removing the field promotes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CanaryTrafficPercent *int64 `json:"canaryTrafficPercent,omitempty"`
	// rollout adds steps and checks to the canary of an edit.
	Rollout *serving.RolloutSpec `json:"rollout,omitempty"`

	Zeros serving.Zeros `json:"-"`
}

// SpecZeros returns the place of the spec's Zeros.
func (s *LLMInferenceService) SpecZeros() *serving.Zeros { return &s.Spec.Zeros }

// SpecZeros returns the place of the spec's Zeros.
func (c *LLMInferenceServiceConfig) SpecZeros() *serving.Zeros { return &c.Spec.Zeros }

// TracingSpec says where traces go, and how many.
type TracingSpec struct {
	// exporterEndpoint is the collector's URL.
	ExporterEndpoint *string `json:"exporterEndpoint,omitempty"`
	// sampler is a value of OTEL_TRACES_SAMPLER, such as parentbased_traceidratio.
	Sampler *string `json:"sampler,omitempty"`
	// samplerArg is the sampler's argument, such as "0.05" for one request in twenty.
	SamplerArg *string `json:"samplerArg,omitempty"`
	// exporter is a value of OTEL_TRACES_EXPORTER, such as otlp.
	Exporter *string `json:"exporter,omitempty"`
}

// LLMModelSpec is a model or an adapter.
type LLMModelSpec struct {
	// uri is the source of the weights, such as hf://owner/name.
	URI string `json:"uri"`
	// name is what clients send in a request's model field. The default is the service's name.
	Name *string `json:"name,omitempty"`
	// lora lists adapters to serve on top of the model.
	LoRA *LoRASpec `json:"lora,omitempty"`
	// confidential decrypts the files of the model and of its adapters after their download.
	Confidential *serving.ConfidentialSpec `json:"confidential,omitempty"`
}

// LoRASpec lists low-rank adapters.
type LoRASpec struct {
	// adapters each have a uri and a name, as the model has.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Adapters []LLMModelSpec `json:"adapters,omitempty"`

	LoRALimits `json:",inline"`
}

// LoRALimits size the model server's room for adapters. Those that are unset keep the server's defaults.
type LoRALimits struct {
	// maxRank is the greatest rank that an adapter may have.
	// +kubebuilder:validation:Minimum=1
	MaxRank *int32 `json:"maxRank,omitempty"`
	// maxAdapters is the number of adapters that one batch may use.
	// +kubebuilder:validation:Minimum=1
	MaxAdapters *int32 `json:"maxAdapters,omitempty"`
	// maxCpuAdapters is the number of adapters that are kept in the pod's memory.
	// +kubebuilder:validation:Minimum=1
	MaxCPUAdapters *int32 `json:"maxCpuAdapters,omitempty"`
}

// StorageInitializerSpec controls the download of the model.
type StorageInitializerSpec struct {
	// enabled is true by default. Set it to false if the server fetches the model itself.
	Enabled *bool `json:"enabled,omitempty"`
}

// WithoutContainersAnnotation lists the containers that a service or a config leaves out of what it
// inherits. Names are separated by commas.
const WithoutContainersAnnotation = "berth.serving.kserve.io/without-containers"

// RoutingGroupLabel has router.route.group, on a service and on its routes.
const RoutingGroupLabel = "serving.kserve.io/routing-group"

// ModelRoutingAnnotation lets callers choose a service by a header with its model's name, when it is
// "true" in spec.annotations. When "false" on a Gateway, it turns that off there.
const ModelRoutingAnnotation = "serving.kserve.io/model-based-routing-enabled"
