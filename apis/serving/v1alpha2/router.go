package v1alpha2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// RouterSpec says how requests reach the service. An empty object for a part asks for a managed one.
type RouterSpec struct {
	// route is the HTTPRoute to create or use.
	Route *GatewayRoutesSpec `json:"route,omitempty"`
	// gateway names the Gateways to attach to. The default comes from the cluster's settings.
	Gateway *GatewaySpec `json:"gateway,omitempty"`
	// ingress exposes the service through an Ingress.
	Ingress *IngressSpec `json:"ingress,omitempty"`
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

	EndpointPickerSpec `json:",inline"`
}

// InferencePoolSpec gives a pool in full, or refers to one.
type InferencePoolSpec struct {
	// spec is the spec of the pool to create.
	Spec *InferencePool `json:"spec,omitempty"`
	// ref names an existing pool in this namespace.
	Ref *corev1.LocalObjectReference `json:"ref,omitempty"`
}

// GatewayRoutesSpec holds the routes of each protocol.
type GatewayRoutesSpec struct {
	// http is the HTTPRoute.
	HTTP *HTTPRouteSpec `json:"http,omitempty"`
	// group joins the services of this namespace that have the same one. They share the requests
	// that ask for their model by name. It needs weight.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`
	Group *string `json:"group,omitempty"`
	// weight is this service's share of those requests, relative to the other members' weights.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`
}

// HTTPRouteSpec gives a route in full, or refers to routes. Set at most one field.
type HTTPRouteSpec struct {
	// refs name existing HTTPRoutes in this namespace.
	Refs []corev1.LocalObjectReference `json:"refs,omitempty"`
	// spec is the spec of the HTTPRoute to create.
	Spec *gatewayv1.HTTPRouteSpec `json:"spec,omitempty"`
}

// GatewaySpec refers to Gateways.
type GatewaySpec struct {
	// refs are the Gateways that the route attaches to.
	Refs []GatewayReference `json:"refs,omitempty"`
}

// IngressSpec refers to Ingresses.
type IngressSpec struct {
	// refs are existing Ingresses that lead to the service.
	Refs []ObjectReference `json:"refs,omitempty"`
}

// ObjectReference names an object whose kind is implied.
type ObjectReference struct {
	// name is the object's name.
	Name gatewayv1.ObjectName `json:"name,omitempty"`
	// namespace is the object's namespace. The default is the service's.
	Namespace gatewayv1.Namespace `json:"namespace,omitempty"`
}

// GatewayReference names a Gateway, or one of its listeners.
type GatewayReference struct {
	ObjectReference `json:",inline"`
	// sectionName is the listener. Unset, the route attaches to all that allow it.
	SectionName *gatewayv1.SectionName `json:"sectionName,omitempty"`
}

// EndpointPickerSpec describes the endpoint picker's Deployment.
type EndpointPickerSpec struct {
	// template is merged over the preset's pod.
	Template *corev1.PodSpec `json:"template,omitempty"`
	// replicas is the number of picker pods.
	Replicas *int32 `json:"replicas,omitempty"`
	// labels go on the picker's pods.
	Labels map[string]string `json:"labels,omitempty"`
	// annotations go on the picker's pods.
	Annotations map[string]string `json:"annotations,omitempty"`
	// config is the picker's EndpointPickerConfig.
	Config *SchedulerConfigSpec `json:"config,omitempty"`
	// tokenizer runs a Deployment that turns prompts into tokens for the picker. An empty object
	// takes the preset's.
	Tokenizer *TokenizerSpec `json:"tokenizer,omitempty"`
}

// TokenizerSpec describes the tokenizer's Deployment.
type TokenizerSpec struct {
	// template is merged over the preset's pod, and has the fields of any pod.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template *corev1.PodSpec `json:"template,omitempty"`
}

// SchedulerConfigSpec holds an EndpointPickerConfig. Set exactly one field.
type SchedulerConfigSpec struct {
	// inline is the config itself.
	Inline *runtime.RawExtension `json:"inline,omitempty"`
	// ref is a ConfigMap key that holds the config.
	Ref *corev1.ConfigMapKeySelector `json:"ref,omitempty"`
}

// InferencePool is the spec of an inference.networking.k8s.io/v1 InferencePool.
type InferencePool struct {
	// selector chooses the pool's pods.
	Selector PoolSelector `json:"selector"`
	// targetPorts are the ports on which each pod serves.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.number == b.number))",message="each port may be listed once"
	TargetPorts []Port `json:"targetPorts"`
	// appProtocol is what the pods speak: http, or kubernetes.io/h2c for HTTP/2 without TLS.
	// +kubebuilder:validation:Enum=http;"kubernetes.io/h2c"
	// +kubebuilder:default=http
	AppProtocol string `json:"appProtocol,omitempty"`
	// endpointPickerRef is the picker that the Gateway consults. The default is the service's own.
	// +optional
	EndpointPickerRef EndpointPickerRef `json:"endpointPickerRef,omitzero"`
}

// PoolSelector chooses pods by label.
type PoolSelector struct {
	// matchLabels must all be on a pod.
	MatchLabels map[string]string `json:"matchLabels"`
}

// Port is a network port.
type Port struct {
	// number is the port's number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Number int32 `json:"number"`
}

// EndpointPickerRef locates an endpoint picker.
type EndpointPickerRef struct {
	PickerReference `json:",inline"`
	// port is the picker's port. The default for a Service is 9002.
	Port *Port `json:"port,omitempty"`
}

// PickerReference names the object in front of an endpoint picker.
type PickerReference struct {
	// group is the object's API group. The default is the core group.
	// +kubebuilder:default=""
	Group *gatewayv1.Group `json:"group,omitempty"`
	// kind is the object's kind.
	// +kubebuilder:default=Service
	Kind gatewayv1.Kind `json:"kind,omitempty"`
	// name is the object's name.
	Name gatewayv1.ObjectName `json:"name"`
	// failureMode says what the Gateway does while the picker is down: FailOpen sends requests
	// to any pod, FailClose refuses them.
	// +kubebuilder:validation:Enum=FailOpen;FailClose
	// +kubebuilder:default=FailClose
	FailureMode string `json:"failureMode,omitempty"`
}
