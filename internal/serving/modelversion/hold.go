// Package modelversion keeps all pods of a revision on one version of each source.
//
// No manager can reach a source, so the pods find the versions. An initializer leaves them in its
// termination message. Once such a pod is ready, the manager copies them into a ConfigMap, from which
// the initializers of later pods get them as a variable. The reference is optional, so a pod starts
// whether or not a manager runs.
package modelversion

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// KeyLabel is on the pods that are held, and has their revision's key in the ConfigMap.
	KeyLabel = "berth.serving.kserve.io/versions-key"
	// KindLabel is on the ConfigMap, and has the kind of its resource.
	KindLabel = "berth.serving.kserve.io/versions-of"
)

// ConfigMapName is that of a resource's versions. Resources of two kinds may have one name.
func ConfigMapName(kind, resource string) string {
	return names.Label(resource, fmt.Sprintf("-versions-%.4s", digest.Bytes([]byte(kind))))
}

// A Hold says where a pod finds its versions. The zero value holds nothing.
type Hold struct {
	ConfigMap string
	// Key is empty in a template, until SetKey. It is made from the template, and so cannot be part of that.
	Key string
}

// Refer gives a download its revision's versions, whatever the owner has set.
func (h Hold) Refer(c *corev1.Container) {
	if h.ConfigMap != "" {
		podspec.ForceEnv(c, corev1.EnvVar{Name: origin.HeldVariable, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: h.ConfigMap}, Key: h.Key, Optional: new(true),
		}}})
	}
}

// SetKey completes the references that Refer has made, and reports whether there are any.
func SetKey(pod *corev1.PodSpec, key string) (found bool) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if v := podspec.EnvVar(&c, origin.HeldVariable); v != nil && v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
			v.ValueFrom.ConfigMapKeyRef.Key, found = key, true
		}
	}
	return found
}
