package v1alpha2

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/berth-serving/berth/apis/serving"
)

// ScalingSpec configures autoscaling.
// +kubebuilder:validation:XValidation:rule="has(self.wva) || has(self.keda) || has(self.scaleMetric) || self.?minReplicas.orValue(1) == 0",message="set wva, keda or scaleMetric"
// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",message="minReplicas must not exceed maxReplicas"
// +kubebuilder:validation:XValidation:rule="!self.?wva.?keda.?idleReplicaCount.hasValue() || (has(self.minReplicas) && self.wva.keda.idleReplicaCount < self.minReplicas)",message="wva.keda.idleReplicaCount must be below minReplicas"
type ScalingSpec struct {
	// minReplicas is the least number of copies. With 0, the activator takes an idle model to zero,
	// and wakes it on a request.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// maxReplicas is the greatest number of copies.
	// +kubebuilder:validation:Minimum=1
	MaxReplicas int32 `json:"maxReplicas"`
	// wva configures the Workload Variant Autoscaler, which works out the number of copies.
	WVA *WVASpec `json:"wva,omitempty"`
	// keda has KEDA work it out instead, from triggers of your own.
	KEDA *DirectKEDAScalingSpec `json:"keda,omitempty"`
	// scaleMetric has Berth work it out instead. The metric queue follows the engine's waiting requests
	// and KV cache. Concurrency and rps need the activator. With minReplicas 0 and neither wva nor
	// keda, the default is concurrency.
	ScaleMetric *serving.RequestMetric `json:"scaleMetric,omitempty"`
	// scaleTarget is the value of scaleMetric for one copy: 100 for concurrency and 200 for rps by default.
	// For queue it is a percentage of what a copy can hold.
	// +kubebuilder:validation:Minimum=1
	ScaleTarget *int32 `json:"scaleTarget,omitempty"`
}

// WVASpec configures the Workload Variant Autoscaler. Set exactly one of hpa and keda.
// +kubebuilder:validation:XValidation:rule="has(self.hpa) != has(self.keda)",message="set exactly one of hpa and keda"
type WVASpec struct {
	// variantCost is the cost of one copy, relative to other variants of the same model.
	// +kubebuilder:default="10.0"
	// +kubebuilder:validation:Pattern=`^\d+(\.\d+)?$`
	VariantCost string `json:"variantCost,omitempty"`
	// hpa applies the result through a HorizontalPodAutoscaler.
	HPA *HPAScalingSpec `json:"hpa,omitempty"`
	// keda applies the result through a KEDA ScaledObject.
	KEDA *KEDAScalingSpec `json:"keda,omitempty"`
}

// HPAScalingSpec configures a HorizontalPodAutoscaler.
type HPAScalingSpec struct {
	// behavior limits how fast the number of copies rises and falls.
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// KEDAScalingSpec configures a ScaledObject.
type KEDAScalingSpec struct {
	// pollingInterval is the number of seconds between looks at the metric.
	// +kubebuilder:validation:Minimum=1
	PollingInterval *int32 `json:"pollingInterval,omitempty"`
	// cooldownPeriod is the number of idle seconds before going to idleReplicaCount.
	// +kubebuilder:validation:Minimum=0
	CooldownPeriod *int32 `json:"cooldownPeriod,omitempty"`
	// initialCooldownPeriod delays the first cooldown by this many seconds after creation.
	// +kubebuilder:validation:Minimum=0
	InitialCooldownPeriod *int32 `json:"initialCooldownPeriod,omitempty"`
	// idleReplicaCount is the number of copies while idle. It must be below minReplicas.
	// +kubebuilder:validation:Minimum=0
	IdleReplicaCount *int32 `json:"idleReplicaCount,omitempty"`
	// fallback sets the number of copies while the metric cannot be read.
	Fallback *KEDAFallback `json:"fallback,omitempty"`
	// advanced is copied to the ScaledObject.
	Advanced *KEDAAdvanced `json:"advanced,omitempty"`
}

// DirectKEDAScalingSpec configures a ScaledObject with its triggers.
type DirectKEDAScalingSpec struct {
	KEDAScalingSpec `json:",inline"`

	// triggers each propose a number of copies, and the greatest wins.
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	Triggers []KEDATrigger `json:"triggers"`
}

// KEDATrigger is one of a ScaledObject's triggers.
type KEDATrigger struct {
	// type is the scaler, such as prometheus or cpu.
	Type string `json:"type"`
	// name is how a formula refers to the trigger.
	Name string `json:"name,omitempty"`
	// useCachedMetrics reads the metric once in each pollingInterval.
	UseCachedMetrics bool `json:"useCachedMetrics,omitempty"`
	// metadata are the scaler's settings.
	Metadata map[string]string `json:"metadata"`
	// authenticationRef names the scaler's credentials.
	AuthenticationRef *KEDAAuthenticationRef `json:"authenticationRef,omitempty"`
	// metricType is AverageValue, Value or Utilization.
	MetricType string `json:"metricType,omitempty"`
}

// KEDAAuthenticationRef names a scaler's credentials.
type KEDAAuthenticationRef struct {
	// name is the object's name.
	Name string `json:"name"`
	// kind is TriggerAuthentication, the default, or ClusterTriggerAuthentication.
	Kind string `json:"kind,omitempty"`
}

// KEDAFallback is a ScaledObject's fallback.
type KEDAFallback struct {
	// failureThreshold is the number of failed reads in a row that starts the fallback.
	FailureThreshold int32 `json:"failureThreshold"`
	// replicas is the number of copies to fall back to.
	Replicas int32 `json:"replicas"`
	// behavior says how replicas is weighed against the present number.
	// +kubebuilder:default=static
	// +kubebuilder:validation:Enum=static;currentReplicas;currentReplicasIfHigher;currentReplicasIfLower
	Behavior string `json:"behavior,omitempty"`
}

// KEDAAdvanced is a ScaledObject's advanced section.
type KEDAAdvanced struct {
	// horizontalPodAutoscalerConfig configures the HPA that KEDA creates.
	HorizontalPodAutoscalerConfig *KEDAHPAConfig `json:"horizontalPodAutoscalerConfig,omitempty"`
	// restoreToOriginalReplicaCount undoes KEDA's scaling when the ScaledObject is deleted.
	RestoreToOriginalReplicaCount bool `json:"restoreToOriginalReplicaCount,omitempty"`
	// scalingModifiers combine the triggers. Under wva they must stay empty.
	ScalingModifiers KEDAScalingModifiers `json:"scalingModifiers,omitempty,omitzero"`
}

// KEDAHPAConfig configures the HPA that KEDA creates.
// +kubebuilder:validation:XValidation:rule="!has(self.name) || size(self.name) == 0",message="name is chosen by the controller; remove it"
type KEDAHPAConfig struct {
	HPAScalingSpec `json:",inline"`
	// name must stay empty, since the controller names the HPA.
	Name string `json:"name,omitempty"`
}

// KEDAScalingModifiers combine several metrics into one.
type KEDAScalingModifiers struct {
	// formula computes the combined metric.
	Formula string `json:"formula,omitempty"`
	// target is its value to aim for.
	Target string `json:"target,omitempty"`
	// activationTarget is its value that ends idling.
	ActivationTarget string `json:"activationTarget,omitempty"`
	// metricType says how target is read.
	// +kubebuilder:validation:Enum=AverageValue;Value
	MetricType string `json:"metricType,omitempty"`
}
