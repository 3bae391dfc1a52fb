package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-serving/berth/apis/serving"
)

// LocalModelNodeGroup is a set of nodes, and the place on their disks where models are cached.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=".status.used"
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=".status.available"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type LocalModelNodeGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec selects the nodes and describes the volume.
	Spec LocalModelNodeGroupSpec `json:"spec,omitempty"`
	// status says how much of the storage limit is taken.
	Status LocalModelNodeGroupStatus `json:"status,omitempty,omitzero"`
}

// LocalModelNodeGroupList is a list of LocalModelNodeGroup objects.
// +kubebuilder:object:root=true
type LocalModelNodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LocalModelNodeGroup `json:"items"`
}

// LocalModelNodeGroupSpec describes a group.
type LocalModelNodeGroupSpec struct {
	// storageLimit is the most disk space that cached models may take on each node.
	StorageLimit resource.Quantity `json:"storageLimit"`
	// namespaceShares say how much of storageLimit a namespace may gain by evicting the copies of
	// others. The namespaces that are not listed, and the cluster caches as one, divide the rest evenly.
	// +listType=map
	// +listMapKey=namespace
	// +kubebuilder:validation:MaxItems=1024
	NamespaceShares []NamespaceShare `json:"namespaceShares,omitempty"`
	// persistentVolumeSpec is the template for the cache's volumes. The nodes that match its
	// nodeAffinity form the group.
	PersistentVolumeSpec corev1.PersistentVolumeSpec `json:"persistentVolumeSpec"`
	// persistentVolumeClaimSpec is the template for claims on those volumes.
	PersistentVolumeClaimSpec corev1.PersistentVolumeClaimSpec `json:"persistentVolumeClaimSpec"`
}

// NamespaceShare is one namespace's part of each node of a group. Its caches may take more while space is free.
type NamespaceShare struct {
	// namespace is the namespace's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// size is the share. With 0 the namespace evicts only its own copies, and pins none.
	Size resource.Quantity `json:"size"`
}

// LocalModelNodeGroupStatus is the observed state of a group.
type LocalModelNodeGroupStatus struct {
	serving.Status `json:",inline"`
	// used is the space that is set aside for caches on the fullest node.
	Used *resource.Quantity `json:"used,omitempty"`
	// available is what remains of storageLimit on that node.
	Available *resource.Quantity `json:"available,omitempty"`
}

// LocalModelNode lists the models that the node of the same name should hold. The cache's
// manager writes it, and that node's agent acts on it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
type LocalModelNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec lists the models.
	Spec LocalModelNodeSpec `json:"spec,omitempty"`
	// status gives the state of each.
	Status LocalModelNodeStatus `json:"status,omitempty,omitzero"`
}

// LocalModelNodeList is a list of LocalModelNode objects.
// +kubebuilder:object:root=true
type LocalModelNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LocalModelNode `json:"items"`
}

// LocalModelNodeSpec lists a node's models.
type LocalModelNodeSpec struct {
	// localModels has one entry for each version of a cache that has space on this node.
	LocalModels []LocalModelInfo `json:"localModels"`
	// nodeUID is that of the Node. A new Node of the same name does not inherit this object.
	NodeUID types.UID `json:"nodeUID,omitempty"`
	// checkPeriodSeconds is the time between two checks of all copies. The default is 60.
	CheckPeriodSeconds int32 `json:"checkPeriodSeconds,omitempty"`
}

// LocalModelInfo is one model on a node.
type LocalModelInfo struct {
	// modelName is the cache's name.
	ModelName string `json:"modelName"`
	// namespace is the cache's namespace, or empty for a LocalModelCache.
	Namespace string `json:"namespace,omitempty"`
	// sourceModelUri is the source to download.
	SourceModelURI string `json:"sourceModelUri"`
	// nodeGroup is the group through which the cache includes this node.
	NodeGroup string `json:"nodeGroup,omitempty"`
	// modelSize is the most space that the copy may take. Unset, there is no limit.
	ModelSize *resource.Quantity `json:"modelSize,omitempty"`
	// revision is the version of the source that the copy must have. Unset, any will do.
	Revision string `json:"revision,omitempty"`
	// version is the name of the cache's version.
	Version string `json:"version,omitempty"`
	// versionState is that version's state. Unset, it is Current.
	VersionState VersionState `json:"versionState,omitempty"`
	// inUse is true while a pod on this node uses the copy, or waits for it.
	InUse bool `json:"inUse,omitempty"`
	// lastUsed is when the last such pod ended. It decides which copy is evicted first.
	LastUsed *metav1.MicroTime `json:"lastUsed,omitempty"`

	LocalModelCredentials `json:",inline"`
}

// ModelStatus is the state of one model on a node.
// +kubebuilder:validation:Enum="";ModelDownloadPending;ModelDownloading;ModelDownloaded;ModelDownloadError
type ModelStatus string

// The model statuses.
const (
	ModelDownloadPending ModelStatus = "ModelDownloadPending"
	ModelDownloading     ModelStatus = "ModelDownloading"
	ModelDownloaded      ModelStatus = "ModelDownloaded"
	ModelDownloadError   ModelStatus = "ModelDownloadError"
)

// LocalModelNodeStatus is the observed state of a node's models.
type LocalModelNodeStatus struct {
	// modelStatus maps a cache's name, or namespace/name, to the state of its current version's copy.
	ModelStatus map[string]ModelStatus `json:"modelStatus,omitempty"`
	// hostPath is the folder on the node that the agent looks after.
	HostPath string `json:"hostPath,omitempty"`
	// copies maps a folder under models/ to the details of that copy.
	Copies map[string]LocalModelCopy `json:"copies,omitempty"`
}

// LocalModelCopy is one model's folder on one node. Caches of the same source, namespace and version share it.
type LocalModelCopy struct {
	// state is as in modelStatus.
	State ModelStatus `json:"state"`
	// reason is the cause of an error or a wait as one CamelCase word, for programs.
	Reason string `json:"reason,omitempty"`
	// message is that cause as a sentence, for people.
	Message string `json:"message,omitempty"`
	// revision is the version of the source, if it is known.
	Revision string `json:"revision,omitempty"`
	// adopted is true for a copy that KServe downloaded, whose revision nobody recorded.
	Adopted bool `json:"adopted,omitempty"`
	// checksum stands for the names and the content of a whole copy's files, once the agent has read them all.
	Checksum string `json:"checksum,omitempty"`
	// bytes is how much is on the disk.
	Bytes int64 `json:"bytes,omitempty"`
	// reusedBytes is the part of a whole copy that was taken from another version, and not downloaded.
	ReusedBytes int64 `json:"reusedBytes,omitempty"`
	// totalBytes is the size of a download in progress, if the source tells.
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// job is the name of the download Job that the agent asks for. Each attempt has a new one.
	Job string `json:"job,omitempty"`
	// failures counts the attempts that have failed in a row.
	Failures int32 `json:"failures,omitempty"`
	// retryAt is when a failed download is tried again.
	RetryAt *metav1.Time `json:"retryAt,omitempty"`
}
