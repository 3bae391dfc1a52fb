package v1alpha2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// WorkloadSpec describes the pods of the main or the prefill workload.
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.scaling)",message="replicas and scaling exclude each other; remove one"
type WorkloadSpec struct {
	// replicas is a fixed number of copies of the model. It excludes scaling.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// scaling lets an autoscaler set the number of copies.
	Scaling *ScalingSpec `json:"scaling,omitempty"`
	// parallelism splits each copy over GPUs and nodes.
	Parallelism *ParallelismSpec `json:"parallelism,omitempty"`
	// labels go on the pods.
	Labels map[string]string `json:"labels,omitempty"`
	// annotations go on the pods.
	Annotations map[string]string `json:"annotations,omitempty"`
	// template is merged over the preset's pod. With worker, it is the leader of each group.
	Template *corev1.PodSpec `json:"template,omitempty"`
	// worker makes each copy a group of pods, and describes all but the leader. It needs data or
	// pipeline parallelism.
	Worker *corev1.PodSpec `json:"worker,omitempty"`
	// rolloutStrategy says how many copies an update may add, and take away.
	RolloutStrategy *RolloutStrategy `json:"rolloutStrategy,omitempty"`
	// kvCacheOffloading lets the model server keep blocks of its KV cache outside the GPU.
	KVCacheOffloading *KVCacheOffloadingSpec `json:"kvCacheOffloading,omitempty"`
}

// RolloutStrategy bounds a rolling update. With no GPU to spare, set maxSurge to 0 and maxUnavailable to 1.
type RolloutStrategy struct {
	// maxUnavailable is how many copies may be missing, as a count or a percentage.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// maxSurge is how many copies may be added, as a count or a percentage.
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
}

// KVCacheOffloadingSpec lists the places for blocks of the KV cache, fastest first.
type KVCacheOffloadingSpec struct {
	// cpu is the room in the pod's memory, such as 8Gi.
	CPU resource.Quantity `json:"cpu"`
	// evictionPolicy chooses the blocks that leave it: lru or arc.
	// +kubebuilder:validation:Enum=lru;arc
	// +kubebuilder:default=lru
	EvictionPolicy string `json:"evictionPolicy,omitempty"`
	// secondary are the tiers behind it.
	// +listType=atomic
	Secondary []SecondaryTier `json:"secondary,omitempty"`
}

// SecondaryTier is one place for blocks behind the pod's memory.
type SecondaryTier struct {
	// fileSystem keeps them on a volume.
	FileSystem *FileSystemTier `json:"fileSystem,omitempty"`
}

// FileSystemTier is a volume. Set exactly one field.
type FileSystemTier struct {
	// emptyDir is on the node's disk.
	EmptyDir *EmptyDirTier `json:"emptyDir,omitempty"`
	// pvc is a claim.
	PVC *ClaimTier `json:"pvc,omitempty"`
}

// EmptyDirTier is room on the node's disk.
type EmptyDirTier struct {
	// size limits it, and is added to the server's request of ephemeral-storage.
	Size resource.Quantity `json:"size"`
}

// ClaimTier is a PersistentVolumeClaim. Set exactly one field.
type ClaimTier struct {
	// spec is that of a claim which each pod gets for as long as it lives.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec *corev1.PersistentVolumeClaimSpec `json:"spec,omitempty"`
	// ref is an existing claim, which all pods share.
	Ref *ClaimReference `json:"ref,omitempty"`
}

// ClaimReference names a folder on a claim.
type ClaimReference struct {
	// name is the claim's name.
	Name string `json:"name"`
	// path is the folder. The default is the claim's root.
	Path string `json:"path,omitempty"`
}

// ParallelismSpec says how one copy of the model is split.
type ParallelismSpec struct {
	// tensor is the number of GPUs that share each layer.
	// +kubebuilder:validation:Minimum=1
	Tensor *int32 `json:"tensor,omitempty"`
	// pipeline is the number of stages that the layers are split into. It excludes data.
	// +kubebuilder:validation:Minimum=1
	Pipeline *int32 `json:"pipeline,omitempty"`
	// data is the number of data-parallel ranks. It needs dataLocal.
	// +kubebuilder:validation:Minimum=1
	Data *int32 `json:"data,omitempty"`
	// dataLocal is the number of those ranks in each pod.
	// +kubebuilder:validation:Minimum=1
	DataLocal *int32 `json:"dataLocal,omitempty"`
	// dataRPCPort is the port on which the ranks talk to each other.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	DataRPCPort *int32 `json:"dataRPCPort,omitempty"`
	// expert spreads the experts of a mixture-of-experts model over the ranks.
	Expert bool `json:"expert,omitempty"`
}
