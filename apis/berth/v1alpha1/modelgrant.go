package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AllNamespaces stands for every namespace in a ModelGrant.
const AllNamespaces = "*"

// ModelGrant shares models of its namespace with other namespaces. Their callers name such a model
// publishers/<namespace>/models/<name>, so it never takes the place of one of their own.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Models",type=string,JSONPath=".spec.models"
// +kubebuilder:printcolumn:name="Namespaces",type=string,JSONPath=".spec.namespaces"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type ModelGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says what is shared, and with whom.
	Spec ModelGrantSpec `json:"spec"`
}

// ModelGrantList is a list of ModelGrant objects.
// +kubebuilder:object:root=true
type ModelGrantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ModelGrant `json:"items"`
}

// ModelGrantSpec describes a grant.
type ModelGrantSpec struct {
	// models are the names of models and adapters. An adapter is shared only if it is listed itself.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=512
	Models []string `json:"models"`
	// namespaces may call them. "*" stands for all.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Pattern=`^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$`
	Namespaces []string `json:"namespaces"`
}
