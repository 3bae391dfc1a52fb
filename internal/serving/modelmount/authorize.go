package modelmount

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// Authorize gives a container that uses the storage library what an initializer would get:
// credentials, and a CA bundle.
func Authorize(pod *corev1.PodTemplateSpec, namespace string, c *corev1.Container, access credentials.Access, cfg *settings.Settings) {
	podspec.SetEnv(c, access.Env...)
	for _, m := range access.Mounts {
		podspec.AddMount(c, m)
	}
	for _, v := range access.Volumes {
		podspec.AddVolume(&pod.Spec, v)
	}
	(&injection{pod: pod, namespace: namespace, settings: cfg, result: Result{Access: access}}).mountCABundle(c)
}

// SharesCA reports whether Authorize may mount the namespace's copy of the cluster's CA bundle.
func SharesCA(namespace string, cfg *settings.Settings) bool {
	return cfg.StorageInitializer.CABundleConfigMap != "" && namespace != cfg.Installation.Namespace
}
