// Package v1alpha1 defines Berth's own kinds, which say who may call a language model through the
// gateway and how much, and who must have signed a model.
//
// +kubebuilder:object:generate=true
// +groupName=berth.serving.kserve.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "berth.serving.kserve.io", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&APIKey{}, &APIKeyList{}, &ModelGrant{}, &ModelGrantList{},
		&UsageLimit{}, &UsageLimitList{}, &ClusterUsageLimit{}, &ClusterUsageLimitList{}, &UsageReport{}, &UsageReportList{},
		&SignaturePolicy{}, &SignaturePolicyList{}, &ClusterSignaturePolicy{}, &ClusterSignaturePolicyList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
