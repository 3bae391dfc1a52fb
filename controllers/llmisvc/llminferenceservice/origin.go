package llminferenceservice

// The engine reads the signature policies, keeps the versions of a service's sources in a ConfigMap, and
// deletes a pod that has another version.

// +kubebuilder:rbac:groups=berth.serving.kserve.io,resources=signaturepolicies;clustersignaturepolicies,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=create;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete
