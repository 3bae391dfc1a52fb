package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// APIKey lets its holder call the language models of its namespace, and those that are shared with
// that namespace. `kubectl berth key create` makes one, and prints the key once.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=".spec.expiresAt"
// +kubebuilder:printcolumn:name="Revoked",type=boolean,JSONPath=".spec.revoked"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type APIKey struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec has the key's hash, and what the key may do.
	Spec APIKeySpec `json:"spec"`
}

// APIKeyList is a list of APIKey objects.
// +kubebuilder:object:root=true
type APIKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []APIKey `json:"items"`
}

// APIKeySpec describes a key.
type APIKeySpec struct {
	// hash is the SHA-256 of the whole key, in hexadecimal.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	Hash string `json:"hash"`
	// previous is the key from before a rotation, which works for a while beside the new one.
	// +optional
	Previous *PreviousKey `json:"previous,omitempty"`
	// expiresAt is when the key stops working. Unset, it never does.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// revoked refuses the key. Unlike a deletion, this outlasts a restore that only adds what is missing.
	// +optional
	Revoked bool `json:"revoked,omitempty"`
	// models are the only ones that the key may call, by the names that /v1/models lists. Unset, it may call all.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=1024
	Models []string `json:"models,omitempty"`
	// limits bound this key. Those of its namespace hold too.
	// +optional
	Limits Limits `json:"limits,omitzero"`
}

// PreviousKey is a key that has been replaced.
type PreviousKey struct {
	// hash is the SHA-256 of the whole key, in hexadecimal.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	Hash string `json:"hash"`
	// expiresAt is when it stops working.
	ExpiresAt metav1.Time `json:"expiresAt"`
}
