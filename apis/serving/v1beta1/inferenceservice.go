package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// InferenceService serves one model: a predictor, with an optional transformer
// in front of it and an optional explainer beside it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=isvc
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=".status.url"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Prev",type=integer,JSONPath=".status.components.predictor.traffic[?(@.tag=='prev')].percent"
// +kubebuilder:printcolumn:name="Latest",type=integer,JSONPath=".status.components.predictor.traffic[?(@.latestRevision==true)].percent"
// +kubebuilder:printcolumn:name="PrevRolledoutRevision",type=string,JSONPath=".status.components.predictor.traffic[?(@.tag=='prev')].revisionName"
// +kubebuilder:printcolumn:name="LatestReadyRevision",type=string,JSONPath=".status.components.predictor.traffic[?(@.latestRevision==true)].revisionName"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type InferenceService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the model and how to run it.
	Spec InferenceServiceSpec `json:"spec,omitempty"`
	// status says whether the service answers, at which address, and if not, why.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:default={observedGeneration: 0}
	// +optional
	Status InferenceServiceStatus `json:"status,omitzero"`
}

// InferenceServiceSpec lists the components of a service.
type InferenceServiceSpec struct {
	// predictor runs the model.
	Predictor PredictorSpec `json:"predictor"`
	// transformer receives each request first, calls the predictor, and reshapes its reply.
	Transformer *TransformerSpec `json:"transformer,omitempty"`
	// explainer answers :explain requests by querying the predictor.
	Explainer *ExplainerSpec `json:"explainer,omitempty"`
	// canary lists further predictors, each of which gets a share of the requests while it is
	// ready. It needs Standard mode.
	// +listType=atomic
	Canary []CanarySpec `json:"canary,omitempty"`

	Zeros serving.Zeros `json:"-"`
}

// SpecZeros returns the place of the spec's Zeros.
func (s *InferenceService) SpecZeros() *serving.Zeros { return &s.Spec.Zeros }

// CanarySpec is a predictor that runs beside spec.predictor.
type CanarySpec struct {
	// predictor is laid over spec.predictor, and has the same fields. It needs a name, and a model
	// or containers. To promote it, move those to spec.predictor and remove this entry.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Predictor PredictorSpec `json:"predictor"`
	// trafficPercent is its share of the requests. All shares may add up to 100 at most.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	TrafficPercent int32 `json:"trafficPercent"`
}

// InferenceServiceList is a list of InferenceService objects.
// +kubebuilder:object:root=true
type InferenceServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []InferenceService `json:"items"`
}

// DeploymentMode decides which kind of workload and routing a service gets.
type DeploymentMode string

// The deployment modes.
const (
	Standard  DeploymentMode = "Standard"
	Knative   DeploymentMode = "Knative"
	ModelMesh DeploymentMode = "ModelMesh"
)

// ParseDeploymentMode accepts the three modes, and the former names RawDeployment and Serverless.
func ParseDeploymentMode(name string) (mode DeploymentMode, ok bool) {
	switch mode = DeploymentMode(name); mode {
	case Standard, Knative, ModelMesh:
		return mode, true
	case "RawDeployment":
		return Standard, true
	case "Serverless":
		return Knative, true
	}
	return "", false
}

// Annotations that control when a service's pods restart.
const (
	// DisableAutoUpdateAnnotation, when "true", keeps an edit of the runtime from restarting the pods.
	DisableAutoUpdateAnnotation = "serving.kserve.io/disable-auto-update"
	// ReleaseAnnotation rolls out a waiting pod template each time its value changes.
	ReleaseAnnotation = "berth.serving.kserve.io/release"
)

// Annotations that choose a component's children. A component's own value wins over the service's.
const (
	// WorkloadAnnotation is Deployment, the default, or Rollout for Argo Rollouts.
	WorkloadAnnotation = "berth.serving.kserve.io/workload"
	// RolloutStepsAnnotation is a JSON list of Argo Rollouts' canary steps.
	RolloutStepsAnnotation = "berth.serving.kserve.io/rollout-steps"
	// CanaryDeadlineAnnotation is how long a canary may take to become ready, such as 30m.
	CanaryDeadlineAnnotation = "berth.serving.kserve.io/canary-deadline"
	// PodMonitorAnnotation, "true" or "false", says whether the component gets a PodMonitor.
	PodMonitorAnnotation = "berth.serving.kserve.io/pod-monitor"
)

// Names of containers with a role.
const (
	// ServerContainer is the model server, transformer or explainer of a pod.
	ServerContainer = "kserve-container"
	// TransformerContainer is a transformer that shares the predictor's pod.
	TransformerContainer = "transformer-container"
	// WorkerContainer is the model server in the further pods of a multi-node predictor.
	WorkerContainer = "worker-container"
)

// Labels that every child and pod of a service carries.
const (
	// ServiceLabel holds the service's name.
	ServiceLabel = "serving.kserve.io/inferenceservice"
	// ComponentLabel holds a ComponentType.
	ComponentLabel = "component"
)
