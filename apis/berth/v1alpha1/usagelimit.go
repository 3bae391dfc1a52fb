package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Limits bound the use of language models. One that is unset is no bound, and 0 allows nothing.
// Tokens are charged when a request ends, so the requests under way may go past a limit on them.
type Limits struct {
	// requestsPerMinute counts the requests that were admitted.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	RequestsPerMinute *int64 `json:"requestsPerMinute,omitempty"`
	// tokensPerMinute counts input and output tokens.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	TokensPerMinute *int64 `json:"tokensPerMinute,omitempty"`
	// concurrentRequests counts those that run or wait.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	ConcurrentRequests *int64 `json:"concurrentRequests,omitempty"`
	// tokensPerDay is a budget that starts anew at midnight, UTC.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	TokensPerDay *int64 `json:"tokensPerDay,omitempty"`
	// tokensPerMonth is a budget that starts anew on the first of each month, UTC.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	TokensPerMonth *int64 `json:"tokensPerMonth,omitempty"`
}

// UsageLimit bounds all callers of its namespace together. Of several limits, the lowest holds.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type UsageLimit struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec has the limits.
	Spec UsageLimitSpec `json:"spec"`
}

// UsageLimitList is a list of UsageLimit objects.
// +kubebuilder:object:root=true
type UsageLimitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []UsageLimit `json:"items"`
}

// UsageLimitSpec describes a namespace's own limits.
type UsageLimitSpec struct {
	// limits bound the namespace.
	Limits Limits `json:"limits"`
}

// ClusterUsageLimit is an administrator's cap on each of some namespaces. A UsageLimit can only lower it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type ClusterUsageLimit struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec has the limits, and the namespaces that they bound.
	Spec ClusterUsageLimitSpec `json:"spec"`
}

// ClusterUsageLimitList is a list of ClusterUsageLimit objects.
// +kubebuilder:object:root=true
type ClusterUsageLimitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ClusterUsageLimit `json:"items"`
}

// ClusterUsageLimitSpec describes a cap.
type ClusterUsageLimitSpec struct {
	// namespaces are those that it bounds. Unset, it is the default for every namespace that no other ClusterUsageLimit names.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
	// limits bound each of them separately.
	Limits Limits `json:"limits"`
}
