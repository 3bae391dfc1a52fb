package serving

import "strings"

// Labels and annotations with the same meaning on several kinds.
const (
	// DeploymentModeAnnotation chooses Standard, Knative or ModelMesh when a resource is created.
	DeploymentModeAnnotation = "serving.kserve.io/deploymentMode"
	// AutoscalerClassAnnotation chooses who sets the replica count: hpa, keda, external or none.
	AutoscalerClassAnnotation = "serving.kserve.io/autoscalerClass"
	// StopAnnotation, when "true", removes a resource's workloads and routes and keeps the resource.
	StopAnnotation = "serving.kserve.io/stop"
	// RestoreAnnotation is written by Berth. It holds what a restored resource must know before its
	// other objects arrive, since a backup seldom keeps status.
	RestoreAnnotation = "berth.serving.kserve.io/restore"
	// VisibilityLabel, when ClusterLocal, keeps a resource off every public route.
	VisibilityLabel = "networking.kserve.io/visibility"
	// KnativeVisibilityLabel is Knative's name for VisibilityLabel. Either works in every mode.
	KnativeVisibilityLabel = "networking.knative.dev/visibility"
	// ClusterLocal is the value of the two visibility labels that KServe has.
	ClusterLocal = "cluster-local"
	// GatewayOnly, as the value of VisibilityLabel, also closes a service's pods to all but the gateway for language models.
	GatewayOnly = "gateway-only"
	// OpenAIPathAnnotation, on an InferenceService or its runtime, says that the server speaks OpenAI's
	// API, and has the path before /v1: "/" or a prefix such as "/openai".
	OpenAIPathAnnotation = "berth.serving.kserve.io/openai-path"
	// LLMChildSelector selects the children of all LLMInferenceServices.
	LLMChildSelector = "app.kubernetes.io/part-of=llminferenceservice"
	// BuiltInLabel marks the cluster-scoped objects that Berth's own charts ship. Its value is
	// the object's name, so that a copy under another name does not count.
	BuiltInLabel = "berth.serving.kserve.io/built-in"
)

// IsClusterLocal reports whether either visibility label keeps a resource inside the cluster.
func IsClusterLocal(labels map[string]string) bool {
	return strings.EqualFold(labels[VisibilityLabel], ClusterLocal) || strings.EqualFold(labels[KnativeVisibilityLabel], ClusterLocal) || IsGatewayOnly(labels)
}

// IsGatewayOnly reports whether only the gateway for language models may reach a service.
func IsGatewayOnly(labels map[string]string) bool {
	return strings.EqualFold(labels[VisibilityLabel], GatewayOnly)
}
