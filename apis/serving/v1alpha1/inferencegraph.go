package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

const (
	// GraphLabel is on a graph's children and pods, with its name.
	GraphLabel = "serving.kserve.io/inferencegraph"
	// MaxBodyAnnotation limits a graph's requests, and the replies that its router holds in memory. It is a
	// quantity, 64Mi by default.
	MaxBodyAnnotation = "berth.serving.kserve.io/max-body-size"
	// AuthAnnotation admits, when "true", only callers whose Kubernetes token may get the graph.
	AuthAnnotation = "security.opendatahub.io/enable-auth"
)

// Conditions of a graph, beside Ready and Stopped.
const (
	// ServicesReady is True when every InferenceService that a step names is ready.
	ServicesReady serving.ConditionType = "ServicesReady"
	// RouterReady is True when a pod of the router serves.
	RouterReady serving.ConditionType = "RouterReady"
	// RouteAdmitted is True when OpenShift serves the graph's Route.
	RouteAdmitted serving.ConditionType = "RouteAdmitted"
)

// InferenceGraph puts several services behind one address, and chains, splits or combines their calls.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=ig
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=".status.url"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type InferenceGraph struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the graph and its router's pods.
	Spec InferenceGraphSpec `json:"spec,omitempty"`
	// status says whether the graph answers, and at which address.
	Status InferenceGraphStatus `json:"status,omitempty,omitzero"`
}

// InferenceGraphList is a list of InferenceGraph objects.
// +kubebuilder:object:root=true
type InferenceGraphList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []InferenceGraph `json:"items"`
}

// InferenceGraphSpec describes a graph.
type InferenceGraphSpec struct {
	// nodes maps a name to a node. Each request starts at the node named root.
	Nodes map[string]InferenceRouter `json:"nodes"`
	// resources are the router's. The default comes from the cluster's settings.
	Resources corev1.ResourceRequirements `json:"resources,omitempty"`
	// timeout is how many seconds Knative waits for the router's reply.
	TimeoutSeconds *int64 `json:"timeout,omitempty"`
	// routerTimeouts are the router's own limits.
	RouterTimeouts *RouterTimeouts `json:"routerTimeouts,omitempty"`
	// minReplicas is the least number of router pods. The default is 1.
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// maxReplicas is the greatest number of router pods.
	MaxReplicas int32 `json:"maxReplicas,omitempty"`
	// scaleMetric is what the autoscaler watches.
	ScaleMetric *v1beta1.ScaleMetric `json:"scaleMetric,omitempty"`
	// scaleTarget is the value of scaleMetric to aim for.
	ScaleTarget *int32 `json:"scaleTarget,omitempty"`
	// affinity steers the router towards or away from nodes and other pods.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// tolerations let the router run on tainted nodes.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// nodeSelector limits the router to nodes with these labels.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// nodeName pins the router to one Kubernetes node.
	NodeName string `json:"nodeName,omitempty"`
	// serviceAccountName is the router's account.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// RouterTimeouts are in seconds.
type RouterTimeouts struct {
	// serverRead limits reading a request.
	ServerRead *int64 `json:"serverRead,omitempty"`
	// serverWrite limits writing a reply.
	ServerWrite *int64 `json:"serverWrite,omitempty"`
	// serverIdle limits the wait for the next request on a connection.
	ServerIdle *int64 `json:"serverIdle,omitempty"`
	// serviceClient limits each call to a step.
	ServiceClient *int64 `json:"serviceClient,omitempty"`
}

// RouterType says how a node runs its steps.
// +kubebuilder:validation:Enum=Sequence;Splitter;Ensemble;Switch
type RouterType string

// The router types.
const (
	Sequence RouterType = "Sequence"
	Splitter RouterType = "Splitter"
	Ensemble RouterType = "Ensemble"
	Switch   RouterType = "Switch"
)

// InferenceRouter is a node of a graph.
type InferenceRouter struct {
	// routerType is Sequence (each step in turn), Splitter (one step, by weight), Ensemble (all
	// steps at once) or Switch (the first step whose condition matches).
	RouterType RouterType `json:"routerType"`
	// steps are the calls that the node can make.
	Steps []InferenceStep `json:"steps,omitempty"`
}

// StepDependency says what a step's failure does to its node.
// +kubebuilder:validation:Enum=Soft;Hard
type StepDependency string

// The step dependencies.
const (
	Soft StepDependency = "Soft"
	Hard StepDependency = "Hard"
)

// InferenceStep is one call. Set exactly one of nodeName, serviceName and serviceUrl.
type InferenceStep struct {
	// name is unique in its node, and is the step's key in an Ensemble's reply.
	Name string `json:"name,omitempty"`
	// nodeName runs another node of this graph.
	NodeName string `json:"nodeName,omitempty"`
	// serviceName calls an InferenceService in this namespace.
	ServiceName string `json:"serviceName,omitempty"`
	// serviceUrl posts to this URL.
	ServiceURL string `json:"serviceUrl,omitempty"`
	// data is the step's input in a Sequence: $response for the previous step's reply, else the
	// node's own input.
	Data string `json:"data,omitempty"`
	// mapPredictionsToInstances renames the input's predictions to instances, in a Sequence.
	MapPredictionsToInstances bool `json:"mapPredictionsToInstances,omitempty"`
	// weight is the step's percentage in a Splitter. The weights total 100.
	Weight *int64 `json:"weight,omitempty"`
	// condition is a GJSON path. The step runs if the path finds something.
	Condition string `json:"condition,omitempty"`
	// dependency is Hard if a failed reply ends the node, or Soft (the default) if it is passed on.
	Dependency StepDependency `json:"dependency,omitempty"`
}

// InferenceGraphStatus is the observed state of a graph.
type InferenceGraphStatus struct {
	serving.Status `json:",inline"`
	// url is the graph's address.
	URL string `json:"url,omitempty"`
	// deploymentMode is the mode that the router runs in.
	DeploymentMode v1beta1.DeploymentMode `json:"deploymentMode,omitempty"`
}
