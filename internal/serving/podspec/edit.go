package podspec

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Container returns the container with the given name, or nil.
func Container(containers []corev1.Container, name string) *corev1.Container {
	return find(containers, func(c corev1.Container) bool { return c.Name == name })
}

// EnvVar returns c's variable with the given name, or nil.
func EnvVar(c *corev1.Container, name string) *corev1.EnvVar {
	return find(c.Env, func(e corev1.EnvVar) bool { return e.Name == name })
}

// SetEnv adds variables to c, replacing any of the same name.
func SetEnv(c *corev1.Container, vars ...corev1.EnvVar) {
	for _, v := range vars {
		if present := EnvVar(c, v.Name); present != nil {
			*present = v
		} else {
			c.Env = append(c.Env, v)
		}
	}
}

// DefaultEnv adds a variable to c unless c has it.
func DefaultEnv(c *corev1.Container, name, value string) {
	if EnvVar(c, name) == nil {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// AddVolume adds a volume to pod unless pod has one of that name.
func AddVolume(pod *corev1.PodSpec, volume corev1.Volume) {
	if !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
		pod.Volumes = append(pod.Volumes, volume)
	}
}

// Mount returns c's mount at a path, or nil.
func Mount(c *corev1.Container, mountPath string) *corev1.VolumeMount {
	return find(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(mountPath) })
}

// AddMount adds a mount to c unless c has one at that path.
func AddMount(c *corev1.Container, mount corev1.VolumeMount) {
	if Mount(c, mount.MountPath) == nil {
		c.VolumeMounts = append(c.VolumeMounts, mount)
	}
}

// RunAs sets c's user.
func RunAs(c *corev1.Container, uid int64) {
	if c.SecurityContext == nil {
		c.SecurityContext = &corev1.SecurityContext{}
	}
	c.SecurityContext.RunAsUser = &uid
}

var expandable = regexp.MustCompile(`\$+\(|\$\$+`)

// Literal escapes text for a container's args or env, where the kubelet would expand $(NAME) and $$.
func Literal(text string) string {
	return expandable.ReplaceAllStringFunc(text, func(match string) string { return strings.ReplaceAll(match, "$", "$$") })
}

func find[T any](items []T, match func(T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return &items[i]
	}
	return nil
}

// stopDelay is how many seconds proxies need to hear that a pod is going.
const stopDelay = 5

// DelayStop has each container go on serving for a moment after its pod is deleted, unless it has a
// hook of its own. Requests still arrive then, and many servers exit at once on SIGTERM.
func DelayStop(pod *corev1.PodSpec, containers []corev1.Container) {
	// The API server refuses a sleep that is longer than the grace period.
	seconds := min(stopDelay, ptr.Deref(pod.TerminationGracePeriodSeconds, stopDelay))
	for _, named := range containers {
		c := Container(pod.Containers, named.Name)
		if c == nil || seconds <= 0 {
			continue
		}
		if c.Lifecycle = cmp.Or(c.Lifecycle, &corev1.Lifecycle{}); c.Lifecycle.PreStop == nil {
			c.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}
		}
	}
}

// ClaimVolume returns the pod's volume for a claim, or else a new one of the given name. The kubelet
// never finishes mounting a claim that a pod lists twice.
func ClaimVolume(pod *corev1.PodSpec, name, claim string) corev1.Volume {
	for _, v := range pod.Volumes {
		if v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim {
			return v
		}
	}
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}
