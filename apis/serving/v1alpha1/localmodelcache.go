package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// LocalModelCache keeps a model on the disks of a group of nodes, for services in any namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Copies",type=integer,JSONPath=".status.copies.available"
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=".status.copies.total"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=".status.revision",priority=1
type LocalModelCache struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec names the model and the nodes.
	Spec LocalModelCacheSpec `json:"spec,omitempty"`
	// status says which nodes have the model, and which services use it.
	Status LocalModelCacheStatus `json:"status,omitempty,omitzero"`
}

// LocalModelCacheList is a list of LocalModelCache objects.
// +kubebuilder:object:root=true
type LocalModelCacheList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LocalModelCache `json:"items"`
}

// LocalModelNamespaceCache keeps a model on the disks of a group of nodes, for services in its
// own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Copies",type=integer,JSONPath=".status.copies.available"
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=".status.copies.total"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=".status.revision",priority=1
type LocalModelNamespaceCache struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec names the model and the nodes.
	Spec LocalModelCacheSpec `json:"spec,omitempty"`
	// status says which nodes have the model, and which services use it.
	Status LocalModelCacheStatus `json:"status,omitempty,omitzero"`
}

// LocalModelNamespaceCacheList is a list of LocalModelNamespaceCache objects.
// +kubebuilder:object:root=true
type LocalModelNamespaceCacheList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LocalModelNamespaceCache `json:"items"`
}

// LocalModelCacheSpec names a model to cache.
type LocalModelCacheSpec struct {
	// sourceModelUri is the source. Services whose URI is this one, or lies below it, use the
	// cache. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="sourceModelUri cannot be changed; create another cache"
	SourceModelURI string `json:"sourceModelUri"`
	// modelSize is the disk space that the model needs on each node. A larger model is refused.
	// +kubebuilder:validation:XValidation:rule="type(self) == int || (size(self) <= 64 && !self.matches('[eE][+-]?[0-9]{3}'))",message="must be a size such as 16Gi, in at most 64 characters and with an exponent of at most two digits"
	ModelSize resource.Quantity `json:"modelSize"`
	// nodeGroups name the LocalModelNodeGroups whose nodes hold a copy.
	// +kubebuilder:validation:MinItems=1
	NodeGroups []string `json:"nodeGroups"`
	// refresh fetches the source's newest version each time that it gets a new value, such as
	// today's date. A service keeps the version that it has until its pods next restart.
	// +kubebuilder:validation:MaxLength=128
	Refresh string `json:"refresh,omitempty"`
	// pinned keeps the current version on every node: it evicts other copies to get its space, and
	// is not evicted. A namespace can pin as much as its share of a group.
	Pinned bool `json:"pinned,omitempty"`

	LocalModelCredentials `json:",inline"`
}

// LocalModelCredentials say how a download signs in to its source.
type LocalModelCredentials struct {
	// serviceAccountName is the account that downloads run as, and whose Secrets hold the
	// credentials. It is in the job namespace for a LocalModelCache, and otherwise in the cache's own.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// storage takes the credentials from an entry of the storage Secret instead.
	Storage *LocalModelStorageSpec `json:"storage,omitempty"`
}

// LocalModelStorageSpec refers to an entry of the storage Secret.
type LocalModelStorageSpec struct {
	// key is the entry's key in the Secret.
	Key *string `json:"key,omitempty"`
	// parameters override the entry's settings.
	Parameters map[string]string `json:"parameters,omitempty"`
}

// NodeStatus is the state of a cache's copy on one node.
// +kubebuilder:validation:Enum="";NodeNotReady;NodeDownloadPending;NodeDownloading;NodeDownloaded;NodeDownloadError
type NodeStatus string

// The node statuses.
const (
	NodeNotReady        NodeStatus = "NodeNotReady"
	NodeDownloadPending NodeStatus = "NodeDownloadPending"
	NodeDownloading     NodeStatus = "NodeDownloading"
	NodeDownloaded      NodeStatus = "NodeDownloaded"
	NodeDownloadError   NodeStatus = "NodeDownloadError"
)

// LocalModelCacheStatus is the observed state of a cache.
type LocalModelCacheStatus struct {
	serving.Status `json:",inline"`
	// revision is that of the current version: a commit, an object's version, or a digest of a
	// folder's. It is empty if the source or the download container gives none.
	Revision string `json:"revision,omitempty"`
	// refresh is the last value of spec.refresh that has been carried out.
	Refresh string `json:"refresh,omitempty"`
	// versions are those that the cache has fetched, newest first.
	// +listType=atomic
	Versions []CacheVersion `json:"versions,omitempty"`
	// waits has an entry for each node on which a pod waits for its copy.
	// +listType=atomic
	Waits []CopyWait `json:"waits,omitempty"`
	// nodeGroups says what the cache has been given in each of its groups.
	NodeGroups []NodeGroupShare `json:"nodeGroups,omitempty"`
	// nodeStatus maps a node's name to the state of its copy of the current version. A node that
	// has no space for it counts as NodeDownloadPending.
	NodeStatus map[string]NodeStatus `json:"nodeStatus,omitempty"`
	// copies counts the nodes by state.
	Copies *ModelCopies `json:"copies,omitempty"`
	// inferenceServices are the InferenceServices that use this cache.
	InferenceServices []NamespacedName `json:"inferenceServices,omitempty"`
	// llmInferenceServices are the LLMInferenceServices that use this cache.
	LLMInferenceServices []NamespacedName `json:"llmInferenceServices,omitempty"`
}

// VersionState is the part that a version plays in its cache.
// +kubebuilder:validation:Enum=Fetching;Current;Superseded
type VersionState string

// The states, in the order in which a version has them.
const (
	// VersionFetching is a refresh that services cannot use yet.
	VersionFetching VersionState = "Fetching"
	// VersionCurrent is what new pod templates get.
	VersionCurrent VersionState = "Current"
	// VersionSuperseded stays on the nodes only while a service or a pod uses it.
	VersionSuperseded VersionState = "Superseded"
)

// CacheVersion is the content that a source had at one time. Each has a folder and claims of its own.
type CacheVersion struct {
	// name is empty for the version of a cache that has never been refreshed.
	Name string `json:"name,omitempty"`
	// state is Fetching during a refresh, Current for what new pod templates get, and Superseded after that.
	State VersionState `json:"state"`
	// revision is the source's own name for this content, if it has one.
	Revision string `json:"revision,omitempty"`
	// downloaded is true once some node has had a whole copy. The revision never changes after that.
	Downloaded bool `json:"downloaded,omitempty"`
	// unverified is true while some node has a copy from KServe that is not known to be of this revision.
	Unverified bool `json:"unverified,omitempty"`
}

// CopyWait says why the pods on a node cannot mount a version yet.
type CopyWait struct {
	// node is the node's name.
	Node string `json:"node"`
	// version is the version's name.
	Version string `json:"version,omitempty"`
	// failing is true if something is wrong, and false if the copy is on its way.
	Failing bool `json:"failing,omitempty"`
	// message is the cause, or the download's progress.
	Message string `json:"message"`
}

// Conditions of a cache that have no bearing on Ready.
const (
	// Refreshed is True when the latest spec.refresh has been carried out.
	Refreshed serving.ConditionType = "Refreshed"
	// Pinned is False if spec.pinned asks for more than the namespace's share.
	Pinned serving.ConditionType = "Pinned"
)

// Conditions of a cache. Ready is True when all of them are.
const (
	// SpaceReserved is True when some node has set modelSize aside, and so has each node that needs a copy.
	SpaceReserved serving.ConditionType = "SpaceReserved"
	// VolumesReady is True when the groups are usable, and the cache's volumes and claims exist.
	VolumesReady serving.ConditionType = "VolumesReady"
	// Downloaded is True when every node that is Ready and has space has a whole copy.
	Downloaded serving.ConditionType = "Downloaded"
)

// NodeGroupShare is a cache's part of one group.
type NodeGroupShare struct {
	// name is the group's.
	Name string `json:"name"`
	// claimName is the claim through which pods mount the model, in any namespace. A version with
	// a name has the claim CLAIMNAME.VERSION.cache.berth.
	ClaimName string `json:"claimName"`
	// reserved is the space that is set aside on a node with a copy. It is unset while no node has space.
	Reserved *resource.Quantity `json:"reserved,omitempty"`
	// available is the number of the group's nodes that have a whole copy.
	Available int32 `json:"available,omitempty"`
}

// ModelCopies counts a cache's copies.
type ModelCopies struct {
	// available is the number of nodes with a whole copy.
	Available int32 `json:"available,omitempty"`
	// total is the number of nodes that should have one.
	Total int32 `json:"total,omitempty"`
	// failed is the number of nodes whose download failed.
	Failed int32 `json:"failed,omitempty"`
}

// NamespacedName identifies a service.
type NamespacedName struct {
	// namespace is the service's namespace.
	Namespace string `json:"namespace,omitempty"`
	// name is the service's name.
	Name string `json:"name,omitempty"`
}
