package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SignaturePolicy requires that the models of its namespace are signed. A model must satisfy every
// policy that applies to it, so this one cannot loosen a ClusterSignaturePolicy.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Services",type=string,JSONPath=".spec.services"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type SignaturePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says which services the policy covers, and who may sign their models.
	Spec SignaturePolicySpec `json:"spec"`
}

// SignaturePolicyList is a list of SignaturePolicy objects.
// +kubebuilder:object:root=true
type SignaturePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []SignaturePolicy `json:"items"`
}

// SignaturePolicySpec is an owner's rule.
type SignaturePolicySpec struct {
	// services are names of InferenceServices and LLMInferenceServices. A name that ends in "*" stands
	// for all that start so. Unset, the policy covers the whole namespace.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9][-a-z0-9]*\*?|\*)$`
	Services []string `json:"services,omitempty"`

	SignatureRule `json:",inline"`
}

// ClusterSignaturePolicy requires that the models of some namespaces are signed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Namespaces",type=string,JSONPath=".spec.namespaces"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type ClusterSignaturePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says which namespaces the policy covers, and who may sign their models.
	Spec ClusterSignaturePolicySpec `json:"spec"`
}

// ClusterSignaturePolicyList is a list of ClusterSignaturePolicy objects.
// +kubebuilder:object:root=true
type ClusterSignaturePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ClusterSignaturePolicy `json:"items"`
}

// ClusterSignaturePolicySpec is an administrator's rule.
type ClusterSignaturePolicySpec struct {
	// namespaces are those that the policy covers. A name that ends in "*" stands for all that start so.
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9][-a-z0-9]*\*?|\*)$`
	Namespaces []string `json:"namespaces"`
	// exceptNamespaces are left out of those, and are written in the same way.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9][-a-z0-9]*\*?|\*)$`
	ExceptNamespaces []string `json:"exceptNamespaces,omitempty"`

	SignatureRule `json:",inline"`
}

// SignatureRule requires a file model.sig, in the OpenSSF model-signing format, at the top of each source.
// +kubebuilder:validation:XValidation:rule="has(self.trustedRoot) == self.signers.exists(s, has(s.keyless))",message="set trustedRoot if there is a keyless signer, and only then"
type SignatureRule struct {
	// signers may each sign a model. One signature is enough.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Signers []Signer `json:"signers"`
	// trustedRoot is the text of a Sigstore instance's trusted_root.json, against which keyless signatures are checked.
	// +kubebuilder:validation:MaxLength=65536
	TrustedRoot string `json:"trustedRoot,omitempty"`
	// allowPatterns lets STORAGE_ALLOW_PATTERNS and STORAGE_IGNORE_PATTERNS leave out signed files.
	// Unset, a pod must have all of them.
	AllowPatterns bool `json:"allowPatterns,omitempty"`
	// allowOtherVolumes lets a model server's pod have claims, images and other volumes from which it
	// could load weights that nobody has checked.
	AllowOtherVolumes bool `json:"allowOtherVolumes,omitempty"`
}

// Signer is someone whose signature is accepted.
// +kubebuilder:validation:XValidation:rule="[has(self.key), has(self.certificate), has(self.keyless)].exists_one(set, set)",message="set exactly one of key, certificate and keyless"
type Signer struct {
	// name is what a service's status calls the signer.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// key is a public key in PEM.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.contains('BEGIN PUBLIC KEY') && !self.contains('PRIVATE KEY')",message="must be a public key in PEM, as openssl pkey -pubout prints it"
	Key string `json:"key,omitempty"`
	// certificate accepts the holders of an authority's certificates.
	Certificate *CertificateSigner `json:"certificate,omitempty"`
	// keyless accepts an identity that Sigstore has vouched for.
	Keyless *KeylessSigner `json:"keyless,omitempty"`
}

// CertificateSigner describes a certificate, which must be valid whenever a pod starts.
type CertificateSigner struct {
	// roots are the certificates of the authorities, in PEM.
	// +kubebuilder:validation:MaxLength=16384
	// +kubebuilder:validation:XValidation:rule="self.contains('BEGIN CERTIFICATE') && !self.contains('PRIVATE KEY')",message="must be certificates in PEM, without any private key"
	Roots string `json:"roots"`
	// identity must be the certificate's common name, or one of its e-mail addresses, DNS names or URIs.
	// Unset, any certificate for signing will do.
	// +kubebuilder:validation:MaxLength=1024
	Identity string `json:"identity,omitempty"`
}

// KeylessSigner describes an identity in a certificate from Fulcio.
// +kubebuilder:validation:XValidation:rule="has(self.identity) != has(self.identityPattern)",message="set exactly one of identity and identityPattern"
type KeylessSigner struct {
	// issuer is the URL of the OpenID provider, such as https://token.actions.githubusercontent.com.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Issuer string `json:"issuer"`
	// identity is an e-mail address, or the URI of a workflow.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Identity string `json:"identity,omitempty"`
	// identityPattern is a regular expression that matches the whole identity.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	IdentityPattern string `json:"identityPattern,omitempty"`
}
