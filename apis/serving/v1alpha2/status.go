package v1alpha2

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// LLMInferenceServiceStatus is the observed state of a service.
type LLMInferenceServiceStatus struct {
	serving.Status `json:",inline"`
	// url is the preferred one of addresses.
	URL string `json:"url,omitempty"`
	// address is superseded by addresses.
	Address *serving.Address `json:"address,omitempty"`
	// addresses are all the places where the service answers.
	Addresses []SourcedAddress `json:"addresses,omitempty"`
	// appliedConfigs are the presets and configs under the spec, in order. A later one overrides an earlier one.
	AppliedConfigs []AppliedConfig `json:"appliedConfigs,omitempty"`
	// workloads are the objects that run the service.
	Workloads *WorkloadsStatus `json:"workloads,omitempty"`
	// rollouts has an entry for each workload whose stable revision is older than the spec.
	// +listType=atomic
	Rollouts []serving.RolloutStatus `json:"rollouts,omitempty"`
	// adapters has the state of each LoRA adapter that the pods load without a restart.
	// +listType=atomic
	Adapters []AdapterStatus `json:"adapters,omitempty"`
	// modelVersions are the versions of its sources that each revision serves.
	// +listType=atomic
	ModelVersions []serving.ModelVersion `json:"modelVersions,omitempty"`
	// router has the objects through which requests arrive.
	Router *RouterStatus `json:"router,omitempty"`
}

// AdapterStatus is the state of an adapter on the pod that is worst off.
type AdapterStatus struct {
	// name is the adapter's.
	Name string `json:"name"`
	// state is Loading, Loaded, DownloadFailed or LoadFailed.
	State string `json:"state"`
	// version is that of its source. All pods load the one that the first has loaded.
	Version string `json:"version,omitempty"`
	// loadedPods counts those that serve its present source.
	LoadedPods int32 `json:"loadedPods"`
	// message gives the cause of a failure.
	Message string `json:"message,omitempty"`
}

// SourcedAddress is an address, with what provides it and what it serves.
type SourcedAddress struct {
	serving.Address `json:",inline"`

	// origin is the Gateway that the address belongs to.
	Origin *ObservedObject `json:"origin,omitempty"`
	// models are the values that a request's model field may have there.
	Models []ModelName `json:"models,omitempty"`
}

// ModelName names a model or an adapter.
type ModelName struct {
	// name is what clients send.
	Name string `json:"name"`
}

// ObservedObject names an object of any kind.
type ObservedObject struct {
	// group is its API group.
	Group string `json:"group"`
	// kind is its kind.
	Kind string `json:"kind"`
	// name is its name.
	Name string `json:"name"`
	// namespace is its namespace, if that may differ from the service's.
	Namespace string `json:"namespace,omitempty"`
}

// WorkloadsStatus names what runs a service.
type WorkloadsStatus struct {
	// primary is the main workload.
	Primary *ObservedWorkload `json:"primary,omitempty"`
	// prefill is the prefill workload.
	Prefill *ObservedWorkload `json:"prefill,omitempty"`
	// scheduler is the endpoint picker.
	Scheduler *ObservedWorkload `json:"scheduler,omitempty"`
	// tokenizer is the workload that turns prompts into tokens for the picker.
	Tokenizer *ObservedWorkload `json:"tokenizer,omitempty"`
	// service is the Service in front of the model servers.
	Service *ObservedWorkload `json:"service,omitempty"`
}

// ObservedWorkload is a Deployment, a LeaderWorkerSet or a Service.
type ObservedWorkload struct {
	// apiGroup is its API group, which is empty for a Service.
	APIGroup string `json:"apiGroup,omitempty"`
	// kind is its kind.
	Kind string `json:"kind"`
	// name is its name.
	Name string `json:"name"`
	// readyReplicas counts a Deployment's available pods, or a LeaderWorkerSet's ready groups.
	ReadyReplicas *int32 `json:"readyReplicas,omitempty"`
}

// RouterStatus names the objects through which requests arrive.
type RouterStatus struct {
	// gateways are those that the service's routes attach to.
	Gateways []ObservedGateway `json:"gateways,omitempty"`
	// scheduler has the pool and its picker.
	Scheduler *ObservedScheduler `json:"scheduler,omitempty"`
	// group is present if the service has a router.route.group.
	Group *GroupStatus `json:"group,omitempty"`
}

// ObservedGateway is a Gateway, with the routes that attach to it.
type ObservedGateway struct {
	ObservedObject `json:",inline"`

	// listeners are those that the routes name.
	Listeners []string `json:"listeners,omitempty"`
	// httpRoutes are the routes.
	HTTPRoutes []ObservedObject `json:"httpRoutes,omitempty"`
}

// ObservedScheduler names a pool and its picker.
type ObservedScheduler struct {
	// inferencePool is the pool.
	InferencePool *ObservedObject `json:"inferencePool,omitempty"`
	// service is the picker's Service.
	Service *ObservedObject `json:"service,omitempty"`
}

// GroupStatus describes the services that share the requests for a model.
type GroupStatus struct {
	// name is the group's name.
	Name string `json:"name"`
	// members are this service and the others that are ready or stopped, by name.
	Members []GroupMember `json:"members,omitempty"`
}

// GroupMember is one service of a group.
type GroupMember struct {
	// name is the service's name.
	Name string `json:"name"`
	// weight is its router.route.weight.
	Weight int32 `json:"weight"`
	// stopped is true while the stop annotation keeps all requests from it.
	Stopped bool `json:"stopped,omitempty"`
	// backendRef is where its share of the inference requests goes.
	BackendRef *gatewayv1.BackendObjectReference `json:"backendRef,omitempty"`
}

// LLMInferenceServiceConfigStatus is the observed state of a config.
type LLMInferenceServiceConfigStatus struct {
	serving.Status `json:",inline"`

	// referencedBy lists the services that use the config, by namespace and name: the first 100 if there are more.
	ReferencedBy []ObjectReference `json:"referencedBy,omitempty"`
}

// AppliedConfig names an LLMInferenceServiceConfig that a service inherits.
type AppliedConfig struct {
	// name is the config's name.
	Name string `json:"name"`
	// namespace is where it was found: in the service's own, or else in the manager's.
	Namespace string `json:"namespace"`
	// source is Preset if the service's shape chose it, and UserRef if baseRefs did.
	Source string `json:"source"`
}

// Conditions of an LLMInferenceService. Those for parts that it lacks are absent.
const (
	// PresetsCombined is True if the presets and configs exist, and merge into a valid spec.
	PresetsCombined serving.ConditionType = "PresetsCombined"

	// WorkloadsReady sums up the next four, which are for a Deployment or a group of either role.
	WorkloadsReady             serving.ConditionType = "WorkloadsReady"
	MainWorkloadReady          serving.ConditionType = "MainWorkloadReady"
	WorkerWorkloadReady        serving.ConditionType = "WorkerWorkloadReady"
	PrefillWorkloadReady       serving.ConditionType = "PrefillWorkloadReady"
	PrefillWorkerWorkloadReady serving.ConditionType = "PrefillWorkerWorkloadReady"

	// RouterReady sums up the next six.
	RouterReady            serving.ConditionType = "RouterReady"
	GatewaysReady          serving.ConditionType = "GatewaysReady"
	HTTPRoutesReady        serving.ConditionType = "HTTPRoutesReady"
	InferencePoolReady     serving.ConditionType = "InferencePoolReady"
	SchedulerWorkloadReady serving.ConditionType = "SchedulerWorkloadReady"
	TokenizerReady         serving.ConditionType = "TokenizerReady"
	IngressReady           serving.ConditionType = "IngressReady"
)

// Conditions of an LLMInferenceService that have no bearing on Ready.
const (
	// ScalingReady and PrefillScalingReady repeat what a workload's HPA or ScaledObject reports.
	ScalingReady        serving.ConditionType = "ScalingReady"
	PrefillScalingReady serving.ConditionType = "PrefillScalingReady"
	// GroupReady is present on a member of a group. GroupDegraded is True while another member is
	// left out because it serves other models.
	GroupReady    serving.ConditionType = "GroupReady"
	GroupDegraded serving.ConditionType = "GroupDegraded"

	// ModelNameCollision is True while an older service outside the group has published one of the same names.
	ModelNameCollision serving.ConditionType = "ModelNameCollision"
	// AdaptersReady is present while the pods load adapters without a restart, and True if every pod has them all.
	AdaptersReady serving.ConditionType = "AdaptersReady"
	// PrefillReachable is False while the routing sidecar is too old to find the prefill pods.
	PrefillReachable serving.ConditionType = "PrefillReachable"
)

// ConfigInUse is True on an LLMInferenceServiceConfig while a service inherits it.
const ConfigInUse serving.ConditionType = "ConfigInUse"
