package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// The conditions from which an InferenceService's Ready is derived.
const (
	PredictorReady   serving.ConditionType = "PredictorReady"
	TransformerReady serving.ConditionType = "TransformerReady"
	ExplainerReady   serving.ConditionType = "ExplainerReady"
	IngressReady     serving.ConditionType = "IngressReady"
	// CredentialsReady is present when a download uses a Secret.
	CredentialsReady serving.ConditionType = "CredentialsReady"
)

// Conditions that have no bearing on Ready.
const (
	// TemplatePending is present, and True, while a newer pod template waits for the service's owner.
	TemplatePending serving.ConditionType = "TemplatePending"
	// AutoscalerReady is present, and False, while KEDA reports that it cannot scale a component.
	AutoscalerReady serving.ConditionType = "AutoscalerReady"
	// MonitoringReady is present, and False, while a PodMonitor is wanted and cannot be made.
	MonitoringReady serving.ConditionType = "MonitoringReady"
	// NeedsManager is present while new pods get their model only from isvc-manager's pod webhook.
	NeedsManager serving.ConditionType = "NeedsManager"
	// CanaryReady is present while a component in Standard mode, or a language model, keeps an older revision than its spec.
	CanaryReady serving.ConditionType = "CanaryReady"
	// CanaryPredictorReady is present while spec.canary has entries, and True if all of them are ready.
	CanaryPredictorReady serving.ConditionType = "CanaryPredictorReady"
	// RoutesReady sums up the components' Knative routes.
	RoutesReady serving.ConditionType = "RoutesReady"
	// LatestDeploymentReady sums up the components' newest Knative revisions.
	LatestDeploymentReady serving.ConditionType = "LatestDeploymentReady"
)

// Reasons of CanaryReady.
const (
	ReasonCanaryStarting = "CanaryStarting"
	ReasonSplitting      = "Splitting"
	ReasonPromoting      = "Promoting"
	ReasonRolledBack     = "RolledBack"
	ReasonCanaryFailed   = "CanaryFailed"
	ReasonCanaryDeadline = "CanaryDeadlineExceeded"
	ReasonErrorRate      = "CanaryErrorRate"
	ReasonLatency        = "CanaryLatency"
	ReasonSample         = "CanarySampleFailed"
	ReasonQuery          = "CanaryQueryFailed"
)

// InferenceServiceStatus is the observed state of a service.
type InferenceServiceStatus struct {
	serving.Status `json:",inline"`
	// url is the address for callers outside the cluster.
	URL string `json:"url,omitempty"`
	// address is the address for callers inside the cluster.
	Address *serving.Address `json:"address,omitempty"`
	// components has an entry for the predictor, and for the transformer and explainer if any.
	Components map[ComponentType]ComponentStatus `json:"components,omitempty"`
	// modelStatus follows the model in the newest predictor pod.
	ModelStatus ModelStatus `json:"modelStatus,omitempty"`
	// canaryStatuses has an entry for each of spec.canary.
	// +listType=atomic
	CanaryStatuses []CanaryStatus `json:"canaryStatuses,omitempty"`
	// rollouts has an entry for each workload whose stable revision is older than the spec.
	// +listType=atomic
	Rollouts []serving.RolloutStatus `json:"rollouts,omitempty"`
	// modelVersions are the versions of its sources that each revision serves.
	// +listType=atomic
	ModelVersions []serving.ModelVersion `json:"modelVersions,omitempty"`
	// deploymentMode is the mode that the service was created in. It never changes.
	DeploymentMode DeploymentMode `json:"deploymentMode,omitempty"`
	// servingRuntimeName is the ServingRuntime in use, if the runtime is namespaced.
	ServingRuntimeName string `json:"servingRuntimeName,omitempty"`
	// clusterServingRuntimeName is the ClusterServingRuntime in use, if the runtime is cluster-wide.
	ClusterServingRuntimeName string `json:"clusterServingRuntimeName,omitempty"`
}

// CanaryStatus is the observed state of one entry of spec.canary.
type CanaryStatus struct {
	// name is the name of its predictor.
	Name string `json:"name"`
	// ready is true while one of its pods serves.
	Ready bool `json:"ready"`
	// trafficPercent is the share of the requests that it really gets.
	TrafficPercent int32 `json:"trafficPercent"`
	// modelStatus follows the model in its newest pod.
	ModelStatus ModelStatus `json:"modelStatus,omitzero,omitempty"`
}

// ComponentStatus is the observed state of one component.
type ComponentStatus struct {
	// url reaches this component directly from outside the cluster.
	URL string `json:"url,omitempty"`
	// restUrl is the REST endpoint that ModelMesh reports.
	RestURL string `json:"restUrl,omitempty"`
	// grpcUrl is the gRPC endpoint that ModelMesh reports.
	GrpcURL string `json:"grpcUrl,omitempty"`
	// address reaches this component directly from inside the cluster.
	Address *serving.Address `json:"address,omitempty"`
	// latestCreatedRevision is the newest revision, ready or not.
	LatestCreatedRevision string `json:"latestCreatedRevision,omitempty"`
	// latestReadyRevision is the newest revision that became ready.
	LatestReadyRevision string `json:"latestReadyRevision,omitempty"`
	// latestRolledoutRevision is the newest revision that has had all the traffic.
	LatestRolledoutRevision string `json:"latestRolledoutRevision,omitempty"`
	// previousRolledoutRevision is the one that had all the traffic before that.
	PreviousRolledoutRevision string `json:"previousRolledoutRevision,omitempty"`
	// traffic is the present split between revisions.
	Traffic []TrafficTarget `json:"traffic,omitempty"`
}

// TrafficTarget is one revision's share of the traffic.
type TrafficTarget struct {
	// revisionName is the revision that receives the share.
	RevisionName string `json:"revisionName,omitempty"`
	// configurationName is the Knative Configuration whose newest revision receives the share.
	ConfigurationName string `json:"configurationName,omitempty"`
	// latestRevision is true if the share follows the newest ready revision.
	LatestRevision *bool `json:"latestRevision,omitempty"`
	// percent is the share.
	Percent *int64 `json:"percent,omitempty"`
	// tag gives the revision an address of its own.
	Tag string `json:"tag,omitempty"`
	// url is that address.
	URL string `json:"url,omitempty"`
}

// TransitionStatus says whether the model that is served is the one in the spec.
// +kubebuilder:validation:Enum="";UpToDate;InProgress;BlockedByFailedLoad;InvalidSpec
type TransitionStatus string

// The transition statuses.
const (
	UpToDate            TransitionStatus = "UpToDate"
	InProgress          TransitionStatus = "InProgress"
	BlockedByFailedLoad TransitionStatus = "BlockedByFailedLoad"
	InvalidSpec         TransitionStatus = "InvalidSpec"
)

// ModelState is a step in loading a model.
// +kubebuilder:validation:Enum="";Pending;Standby;Loading;Loaded;FailedToLoad
type ModelState string

// The model states.
const (
	Pending      ModelState = "Pending"
	Standby      ModelState = "Standby"
	Loading      ModelState = "Loading"
	Loaded       ModelState = "Loaded"
	FailedToLoad ModelState = "FailedToLoad"
)

// FailureReason classifies a failure to serve the model.
// +kubebuilder:validation:Enum=ModelLoadFailed;RuntimeUnhealthy;RuntimeDisabled;NoSupportingRuntime;RuntimeNotRecognized;InvalidPredictorSpec
type FailureReason string

// The failure reasons.
const (
	ModelLoadFailed      FailureReason = "ModelLoadFailed"
	RuntimeUnhealthy     FailureReason = "RuntimeUnhealthy"
	RuntimeDisabled      FailureReason = "RuntimeDisabled"
	NoSupportingRuntime  FailureReason = "NoSupportingRuntime"
	RuntimeNotRecognized FailureReason = "RuntimeNotRecognized"
	InvalidPredictorSpec FailureReason = "InvalidPredictorSpec"
)

// ModelStatus is the state of the model itself.
type ModelStatus struct {
	// transitionStatus is UpToDate when the model in the spec is served, InProgress on the way
	// there, and BlockedByFailedLoad or InvalidSpec when lastFailureInfo says why not.
	// +kubebuilder:default=UpToDate
	// +required
	TransitionStatus TransitionStatus `json:"transitionStatus"`
	// states compares the model that is served with the one in the spec.
	States *ModelStates `json:"states,omitempty"`
	// lastFailureInfo describes the present failure. It is removed on recovery.
	LastFailureInfo *FailureInfo `json:"lastFailureInfo,omitempty"`
	// copies counts the pods that hold the model.
	Copies *ModelCopies `json:"copies,omitempty"`
}

// ModelStates are the states of the served and the wanted model.
type ModelStates struct {
	// activeModelState is Loaded once some version of the model has been served.
	// +kubebuilder:default=Pending
	// +required
	Active ModelState `json:"activeModelState"`
	// targetModelState is the state of the model in the spec.
	// +kubebuilder:default=""
	Target ModelState `json:"targetModelState,omitempty"`
}

// ModelCopies counts predictor pods.
type ModelCopies struct {
	// failedCopies is the number of pods that fail.
	// +kubebuilder:default=0
	// +required
	Failed int32 `json:"failedCopies"`
	// totalCopies is the number of ready pods.
	Total int32 `json:"totalCopies,omitempty"`
}

// FailureInfo describes a failure to serve the model.
type FailureInfo struct {
	// reason classifies the failure.
	Reason FailureReason `json:"reason,omitempty"`
	// message is the error, in the failing container's own words if there is one.
	Message string `json:"message,omitempty"`
	// location is the pod that failed.
	Location string `json:"location,omitempty"`
	// modelRevisionName is the revision that failed.
	ModelRevisionName string `json:"modelRevisionName,omitempty"`
	// time is when it failed.
	Time *metav1.Time `json:"time,omitempty"`
	// exitCode is the failing container's exit code.
	ExitCode int32 `json:"exitCode,omitempty"`
}
