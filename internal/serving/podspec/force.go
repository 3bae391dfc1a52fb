package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ForceEnv gives c a variable that no other entry overrides. A list may have a name twice, and the last one wins.
func ForceEnv(c *corev1.Container, v corev1.EnvVar) {
	c.Env = append(slices.DeleteFunc(slices.Clone(c.Env), func(e corev1.EnvVar) bool { return e.Name == v.Name }), v)
}
