package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// This version has the model's criticality and another shape of the pool, and lacks confidential,
// kvCacheOffloading, and the fields for engines and canaries. Only the types on the way to those are declared again.

// LLMInferenceService serves a large language model, on one node or many, with routing that
// knows the state of each replica.
//
// +kubebuilder:object:root=true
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
	Status v1alpha2.LLMInferenceServiceStatus `json:"status,omitempty,omitzero"`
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
	Status v1alpha2.LLMInferenceServiceConfigStatus `json:"status,omitempty,omitzero"`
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
	StorageInitializer *v1alpha2.StorageInitializerSpec `json:"storageInitializer,omitempty"`

	WorkloadSpec `json:",inline"`

	// prefill adds a second workload that processes prompts, and leaves decoding to the main one.
	Prefill *WorkloadSpec `json:"prefill,omitempty"`
	// router exposes the service. Unset, it is reachable only inside the cluster.
	Router *RouterSpec `json:"router,omitempty"`
	// baseRefs name LLMInferenceServiceConfigs to inherit. A later one overrides an earlier one.
	BaseRefs []corev1.LocalObjectReference `json:"baseRefs,omitempty"`
	// tracing has the model servers and the scheduler send OpenTelemetry traces. An empty object
	// takes the preset's values.
	Tracing *v1alpha2.TracingSpec `json:"tracing,omitempty"`
}

// WorkloadSpec describes the pods of the main or the prefill workload.
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.scaling)",message="replicas and scaling exclude each other; remove one"
type WorkloadSpec struct {
	// replicas is a fixed number of copies of the model. It excludes scaling.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// scaling lets an autoscaler set the number of copies.
	Scaling *v1alpha2.ScalingSpec `json:"scaling,omitempty"`
	// parallelism splits each copy over GPUs and nodes.
	Parallelism *v1alpha2.ParallelismSpec `json:"parallelism,omitempty"`
	// labels go on the pods.
	Labels map[string]string `json:"labels,omitempty"`
	// annotations go on the pods.
	Annotations map[string]string `json:"annotations,omitempty"`
	// template is merged over the preset's pod. With worker, it is the leader of each group.
	Template *corev1.PodSpec `json:"template,omitempty"`
	// worker makes each copy a group of pods, and describes all but the leader.
	Worker *corev1.PodSpec `json:"worker,omitempty"`
	// rolloutStrategy says how many copies an update may add, and take away.
	RolloutStrategy *v1alpha2.RolloutStrategy `json:"rolloutStrategy,omitempty"`
}

// LLMModelSpec is a model or an adapter.
type LLMModelSpec struct {
	// uri is the source of the weights, such as hf://owner/name.
	URI string `json:"uri"`
	// name is what clients send in a request's model field. The default is the service's name.
	Name *string `json:"name,omitempty"`
	// criticality is Critical, Standard or Sheddable. It has no effect, and v1alpha2 lacks it.
	// +kubebuilder:validation:Enum=Critical;Standard;Sheddable
	Criticality *string `json:"criticality,omitempty"`
	// lora lists adapters to serve on top of the model.
	LoRA *LoRASpec `json:"lora,omitempty"`
}

// LoRASpec lists low-rank adapters.
type LoRASpec struct {
	// adapters each have a uri and a name, as the model has.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Adapters []LLMModelSpec `json:"adapters,omitempty"`

	v1alpha2.LoRALimits `json:",inline"`
}

// RouterSpec says how requests reach the service. An empty object for a part asks for a managed one.
type RouterSpec struct {
	// route is the HTTPRoute to create or use.
	Route *v1alpha2.GatewayRoutesSpec `json:"route,omitempty"`
	// gateway names the Gateways to attach to. The default comes from the cluster's settings.
	Gateway *v1alpha2.GatewaySpec `json:"gateway,omitempty"`
	// ingress exposes the service through an Ingress.
	Ingress *v1alpha2.IngressSpec `json:"ingress,omitempty"`
	// scheduler runs an endpoint picker, which chooses a replica for each request.
	Scheduler *SchedulerSpec `json:"scheduler,omitempty"`
	// extraPaths are further paths of the model server that the preset's route and the Ingress
	// publish, each with all below it, such as /tokenize. By default they publish only inference,
	// the list of models and /health. The path / publishes everything.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^(/|(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)+/?)$`
	// +listType=atomic
	ExtraPaths []string `json:"extraPaths,omitempty"`
}

// SchedulerSpec describes the endpoint picker and its pool.
type SchedulerSpec struct {
	// pool is the InferencePool to create or use.
	Pool *InferencePoolSpec `json:"pool,omitempty"`

	v1alpha2.EndpointPickerSpec `json:",inline"`
}

// InferencePoolSpec gives a pool in full, or refers to one.
type InferencePoolSpec struct {
	// spec is the spec of the pool to create.
	Spec *InferencePool `json:"spec,omitempty"`
	// ref names an existing pool in this namespace.
	Ref *corev1.LocalObjectReference `json:"ref,omitempty"`
}

// InferencePool is the spec of an inference.networking.x-k8s.io/v1alpha2 InferencePool.
type InferencePool struct {
	// selector lists labels that must all be on a pod of the pool.
	Selector map[string]string `json:"selector"`
	// targetPortNumber is the port on which each pod serves.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	TargetPortNumber int32 `json:"targetPortNumber"`
	// extensionRef is the endpoint picker that the Gateway consults. The default is the service's own.
	// +optional
	ExtensionRef ExtensionRef `json:"extensionRef,omitzero"`
}

// ExtensionRef locates an endpoint picker.
type ExtensionRef struct {
	v1alpha2.PickerReference `json:",inline"`
	// portNumber is the picker's port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	PortNumber *int32 `json:"portNumber,omitempty"`
}
