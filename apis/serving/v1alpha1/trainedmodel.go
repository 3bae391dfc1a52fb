package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// Labels of a TrainedModel. The value of both is the name of its service.
const (
	// HostLabel is on every model.
	HostLabel = "inferenceservice"
	// AllocatedLabel is on a model that counts against its service's memory.
	AllocatedLabel = "serving.kserve.io/trainedmodel-allocated"
)

// Conditions of a TrainedModel. Ready needs the first three.
const (
	// InferenceServiceReady is True when the model's service is ready.
	InferenceServiceReady serving.ConditionType = "InferenceServiceReady"
	// IsMMSPredictor is True when that service takes TrainedModels.
	IsMMSPredictor serving.ConditionType = "IsMMSPredictor"
	// MemoryResourceAvailable is True when the model fits the service's memory limit, beside the others.
	MemoryResourceAvailable serving.ConditionType = "MemoryResourceAvailable"
	// Loaded is True when the server in each of the service's ready pods has loaded the model.
	Loaded serving.ConditionType = "Loaded"
)

// TrainedModel is one of many models that share the pods of an InferenceService.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=tm
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=".status.url"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Loaded",type=string,JSONPath=".status.conditions[?(@.type=='Loaded')].status"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type TrainedModel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec names the model and its host.
	Spec TrainedModelSpec `json:"spec,omitempty"`
	// status says whether the model is served, and at which address.
	Status TrainedModelStatus `json:"status,omitempty,omitzero"`
}

// TrainedModelList is a list of TrainedModel objects.
// +kubebuilder:object:root=true
type TrainedModelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TrainedModel `json:"items"`
}

// TrainedModelSpec names a model and its host.
type TrainedModelSpec struct {
	// inferenceService is the host: a service in this namespace with no model of its own.
	InferenceService string `json:"inferenceService"`
	// model is what to load.
	Model ModelSpec `json:"model"`
}

// ModelSpec is a model to load into a running server.
type ModelSpec struct {
	// storageUri is the source of the model's files.
	StorageURI string `json:"storageUri"`
	// framework is the model's format, such as sklearn.
	Framework string `json:"framework"`
	// memory is what the model needs. All models of a host must fit its memory limit.
	// +kubebuilder:validation:XValidation:rule="type(self) == int || (size(self) <= 64 && !self.matches('[eE][+-]?[0-9]{3}'))",message="must be a size such as 16Gi, in at most 64 characters and with an exponent of at most two digits"
	Memory resource.Quantity `json:"memory"`
}

// TrainedModelStatus is the observed state of a model.
type TrainedModelStatus struct {
	serving.Status `json:",inline"`
	// url is the model's endpoint for callers outside the cluster.
	URL string `json:"url,omitempty"`
	// address is the model's endpoint for callers inside the cluster.
	Address *serving.Address `json:"address,omitempty"`
}
