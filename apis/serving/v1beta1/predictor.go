package v1beta1

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// PredictorSpec is either a model for a runtime to serve, or a server of your own given in
// containers. Pod fields override the runtime's.
type PredictorSpec struct {
	// name makes the predictor's children <service>-<name>-predictor. After a change of name,
	// requests go to the old pods until the new ones are ready.
	Name string `json:"name,omitempty"`
	// storageContainerName names the ClusterStorageContainer that downloads the model. Unset, one
	// is chosen by the source's URI.
	StorageContainerName *string `json:"storageContainerName,omitempty"`

	// model names a format and a source; a ServingRuntime supplies the server. Container
	// fields given here override the runtime's, and args are added after the runtime's.
	Model *ModelSpec `json:"model,omitempty"`

	// sklearn is short for model with modelFormat.name sklearn, and is stored in that form.
	SKLearn *PredictorExtensionSpec `json:"sklearn,omitempty"`
	// tensorflow is short for model with modelFormat.name tensorflow, and is stored in that form.
	Tensorflow *PredictorExtensionSpec `json:"tensorflow,omitempty"`
	// xgboost is short for model with modelFormat.name xgboost, and is stored in that form.
	XGBoost *PredictorExtensionSpec `json:"xgboost,omitempty"`
	// pytorch is short for model with modelFormat.name pytorch, and is stored in that form.
	PyTorch *PredictorExtensionSpec `json:"pytorch,omitempty"`
	// triton is short for model with modelFormat.name triton, and is stored in that form.
	Triton *PredictorExtensionSpec `json:"triton,omitempty"`
	// onnx is short for model with modelFormat.name onnx, and is stored in that form.
	ONNX *PredictorExtensionSpec `json:"onnx,omitempty"`
	// huggingface is short for model with modelFormat.name huggingface, and is stored in that form.
	HuggingFace *PredictorExtensionSpec `json:"huggingface,omitempty"`
	// pmml is short for model with modelFormat.name pmml, and is stored in that form.
	PMML *PredictorExtensionSpec `json:"pmml,omitempty"`
	// lightgbm is short for model with modelFormat.name lightgbm, and is stored in that form.
	LightGBM *PredictorExtensionSpec `json:"lightgbm,omitempty"`
	// paddle is short for model with modelFormat.name paddle, and is stored in that form.
	Paddle *PredictorExtensionSpec `json:"paddle,omitempty"`

	// workerSpec spreads one copy of the model over several nodes.
	WorkerSpec *WorkerSpec `json:"workerSpec,omitempty"`

	corev1.PodSpec         `json:",inline"`
	ComponentExtensionSpec `json:",inline"`
}

// ModelSpec is a model and the way to choose its runtime.
type ModelSpec struct {
	// modelFormat is matched against each runtime's supportedModelFormats.
	// +optional
	ModelFormat ModelFormat `json:"modelFormat"`
	// runtime names a ServingRuntime in this namespace, else a ClusterServingRuntime. Unset,
	// the best runtime that auto-selects the format is used.
	Runtime *string `json:"runtime,omitempty"`

	PredictorExtensionSpec `json:",inline"`
}

// ModelFormat identifies how a model was saved.
type ModelFormat struct {
	// name is the format, such as sklearn or huggingface. Case matters.
	Name string `json:"name"`
	// version, if given, must equal the version that the runtime lists.
	Version *string `json:"version,omitempty"`
}

// PredictorExtensionSpec is a model's source and the overrides for its server's container.
type PredictorExtensionSpec struct {
	// storageUri is the source of the model's files, which appear in /mnt/models. Examples:
	// s3://bucket/path, https://host/model.tar.gz, hf://owner/name, pvc://claim/path.
	StorageURI *string `json:"storageUri,omitempty"`
	// storage names the source through an entry of the namespace's storage Secret.
	Storage *ModelStorageSpec `json:"storage,omitempty"`
	// confidential decrypts the model's files after their download.
	Confidential *serving.ConfidentialSpec `json:"confidential,omitempty"`
	// runtimeVersion replaces the tag of the runtime's image.
	RuntimeVersion *string `json:"runtimeVersion,omitempty"`
	// protocolVersion is v1, v2, grpc-v1 or grpc-v2. A runtime is chosen for v1 if it is unset.
	ProtocolVersion *string `json:"protocolVersion,omitempty"`

	corev1.Container `json:",inline"`
}

// StorageSpec locates files through an entry of the namespace's storage Secret.
type StorageSpec struct {
	// path is the location within the bucket.
	Path *string `json:"path,omitempty"`
	// parameters override the entry's settings, such as bucket or type. They are copied into
	// the pod, so keep credentials in the Secret.
	Parameters map[string]string `json:"parameters,omitempty"`
	// key is the entry's key in the Secret. Unset, it is default_<type> or default.
	Key *string `json:"key,omitempty"`
}

// ModelStorageSpec is a StorageSpec for a model.
type ModelStorageSpec struct {
	StorageSpec `json:",inline"`
	// schemaPath is the location of the model's schema within the bucket. Only ModelMesh reads it.
	SchemaPath *string `json:"schemaPath,omitempty"`
}

// WorkerSpec describes the further pods of a model that spans nodes.
type WorkerSpec struct {
	corev1.PodSpec `json:",inline"`
	// pipelineParallelSize is the number of stages that the layers are split into. The default
	// is the runtime's, else 1.
	PipelineParallelSize *int32 `json:"pipelineParallelSize,omitempty"`
	// tensorParallelSize is the number of GPUs that share each layer. The default is the
	// runtime's, else 1.
	TensorParallelSize *int32 `json:"tensorParallelSize,omitempty"`
}
