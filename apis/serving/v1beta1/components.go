package v1beta1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// ComponentType is the role of one workload in a service.
type ComponentType string

// The components of a service.
const (
	PredictorComponent   ComponentType = "predictor"
	TransformerComponent ComponentType = "transformer"
	ExplainerComponent   ComponentType = "explainer"
)

// ComponentExtensionSpec holds the settings that all three components have beside their pod fields.
type ComponentExtensionSpec struct {
	// minReplicas is the least number of pods. The default is 1. With 0, the activator or
	// Knative takes an idle component to zero, and wakes it on a request.
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// maxReplicas is the greatest number of pods. Unset, it equals minReplicas in Standard mode.
	MaxReplicas int32 `json:"maxReplicas,omitempty"`
	// scaleMetric is what the autoscaler watches: cpu (the default) or memory with an HPA,
	// concurrency or rps with the activator or Knative, or queue for a language model.
	ScaleMetric *ScaleMetric `json:"scaleMetric,omitempty"`
	// scaleTarget is the value of scaleMetric to aim for. For cpu and memory it is a
	// percentage of the request, 80 by default. For queue it is a percentage of what a pod can hold.
	ScaleTarget *int32 `json:"scaleTarget,omitempty"`
	// scaleMetricType says how to read scaleTarget. Only Utilization has an effect; use
	// autoScaling for absolute values.
	ScaleMetricType *MetricTargetType `json:"scaleMetricType,omitempty"`
	// autoScaling lists metrics in full, and replaces scaleMetric and scaleTarget.
	AutoScaling *AutoScalingSpec `json:"autoScaling,omitempty"`
	// containerConcurrency is how many requests one pod takes at once. Knative enforces it;
	// a transformer or explainer also receives it as --workers.
	ContainerConcurrency *int64 `json:"containerConcurrency,omitempty"`
	// timeout is how many seconds the route waits for a reply. An HTTPRoute's default is 60.
	TimeoutSeconds *int64 `json:"timeout,omitempty"`
	// canaryTrafficPercent is the share of traffic for the newest revision. The rest goes to
	// the last one that was fully rolled out. 0 rolls back, and removing the field promotes.
	CanaryTrafficPercent *int64 `json:"canaryTrafficPercent,omitempty"`
	// rollout adds steps and checks to the canary of an edit, in Standard mode.
	Rollout *serving.RolloutSpec `json:"rollout,omitempty"`
	// logger sends a copy of requests and replies to a sink.
	Logger *LoggerSpec `json:"logger,omitempty"`
	// batcher joins concurrent requests into one call to the model.
	Batcher *Batcher `json:"batcher,omitempty"`
	// labels go on this component's objects and pods, over the service's own.
	Labels map[string]string `json:"labels,omitempty"`
	// annotations go on this component's objects and pods, over the service's own.
	Annotations map[string]string `json:"annotations,omitempty"`
	// deploymentStrategy is how old pods are replaced in Standard mode. Unset, the cluster's
	// setting applies, else a rolling update by 25%.
	DeploymentStrategy *appsv1.DeploymentStrategy `json:"deploymentStrategy,omitempty"`
	// storageUris lists several sources, each with its own mount path. It excludes storageUri.
	// +kubebuilder:validation:MinItems=1
	StorageURIs []StorageURI `json:"storageUris,omitempty"`
}

// StorageURI is one source of model files and the place where they appear.
type StorageURI struct {
	// uri is the source, such as s3://bucket/path or pvc://claim/path.
	URI string `json:"uri"`
	// mountPath is the absolute path of the files in the model's container.
	// +kubebuilder:default="/mnt/models"
	// +kubebuilder:validation:Pattern="^/.*"
	// +kubebuilder:validation:MaxLength=255
	MountPath string `json:"mountPath,omitempty"`
}

// TransformerSpec is a pod, given in containers, that stands in front of the predictor.
type TransformerSpec struct {
	corev1.PodSpec         `json:",inline"`
	ComponentExtensionSpec `json:",inline"`
}

// ExplainerSpec is either the built-in art explainer or a pod given in containers.
type ExplainerSpec struct {
	// art runs the Adversarial Robustness Toolbox against the predictor. It excludes containers.
	ART *ARTExplainerSpec `json:"art,omitempty"`

	corev1.PodSpec         `json:",inline"`
	ComponentExtensionSpec `json:",inline"`
}

// ARTExplainerSpec configures the Adversarial Robustness Toolbox. Container fields override its container.
type ARTExplainerSpec struct {
	// type is the attack to run, such as SquareAttack.
	Type string `json:"type,omitempty"`
	// storageUri is the source of a trained explainer, if it needs one.
	StorageURI string `json:"storageUri,omitempty"`
	// runtimeVersion is the image tag. The default comes from the cluster's settings.
	RuntimeVersion *string `json:"runtimeVersion,omitempty"`
	// config entries are passed to the explainer as --key value.
	Config map[string]string `json:"config,omitempty"`
	// storage names the source through an entry of the namespace's storage Secret.
	Storage *ModelStorageSpec `json:"storage,omitempty"`

	corev1.Container `json:",inline"`
}

// LoggerMode selects the payloads to log.
// +kubebuilder:validation:Enum=all;request;response
type LoggerMode string

// The logger modes.
const (
	LogAll      LoggerMode = "all"
	LogRequest  LoggerMode = "request"
	LogResponse LoggerMode = "response"
)

// LoggerSpec configures payload logging.
type LoggerSpec struct {
	// url is the sink: an HTTP endpoint for CloudEvents, or a bucket. The default comes from
	// the cluster's settings.
	URL *string `json:"url,omitempty"`
	// mode is all, request or response.
	Mode LoggerMode `json:"mode,omitempty"`
	// metadataHeaders are the request headers to copy into each event.
	MetadataHeaders []string `json:"metadataHeaders,omitempty"`
	// metadataAnnotations are the pod annotations to copy into each event.
	MetadataAnnotations []string `json:"metadataAnnotations,omitempty"`
	// storage is needed when url is a bucket.
	Storage *LoggerStorageSpec `json:"storage,omitempty"`
	// marshallerUrl is a service that encodes each batch before it is stored.
	MarshallerURL *string `json:"marshallerUrl,omitempty"`
	// batchSize is the most records in one stored object.
	BatchSize *int32 `json:"batchSize,omitempty"`
	// batchInterval is the longest time a record waits for its batch, such as 5s.
	BatchInterval *string `json:"batchInterval,omitempty"`
}

// LoggerStorageSpec says where in a bucket payloads go.
type LoggerStorageSpec struct {
	StorageSpec `json:",inline"`
	// serviceAccountName is the account whose credentials write to the bucket. The default is logger-sa.
	ServiceAccountName *string `json:"serviceAccountName,omitempty"`
}

// Batcher configures request batching.
type Batcher struct {
	// maxBatchSize is the number of instances at which a batch is sent.
	MaxBatchSize *int32 `json:"maxBatchSize,omitempty"`
	// maxLatency is how many milliseconds a request waits for others.
	MaxLatency *int32 `json:"maxLatency,omitempty"`
	// timeout is how many seconds the model has to answer a batch.
	Timeout *int32 `json:"timeout,omitempty"`
}
