package podspec

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Unprivileged returns the part of the restricted Pod Security level that suits any image.
func Unprivileged() *corev1.SecurityContext {
	return &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
}

// Restricted returns all that the restricted level asks of a container. The image must name its user by number.
func Restricted() *corev1.SecurityContext {
	context := Unprivileged()
	context.RunAsNonRoot, context.SeccompProfile = new(true), &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	return context
}

// Confine gives c the runAsNonRoot and the seccomp profile of like, where neither c nor its pod
// has chosen one. A container that Berth adds then never keeps a pod out of a restricted namespace.
func Confine(pod *corev1.PodSpec, c *corev1.Container, like *corev1.SecurityContext) {
	if like == nil || c.SecurityContext == nil {
		return
	}
	own, shared := c.SecurityContext, ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{})
	user := cmp.Or(own.RunAsUser, shared.RunAsUser)
	if ptr.Deref(like.RunAsNonRoot, false) && own.RunAsNonRoot == nil && shared.RunAsNonRoot == nil && (user == nil || *user != 0) {
		own.RunAsNonRoot = new(true)
	}
	if own.SeccompProfile == nil && shared.SeccompProfile == nil {
		own.SeccompProfile = like.SeccompProfile.DeepCopy()
	}
}
