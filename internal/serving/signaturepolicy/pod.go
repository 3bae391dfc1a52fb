package signaturepolicy

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// CheckPod refuses an owner's pod in which another container could change the model after its check.
// Call it before anything is mounted.
func (all Policies) CheckPod(pod *corev1.PodSpec) error {
	if ptr.Deref(pod.ShareProcessNamespace, false) {
		return all.Refuse("shareProcessNamespace would let a container change the files; remove it")
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, m := range c.VolumeMounts {
			// A volume that the owner has not defined can only be one that Berth adds.
			if !m.ReadOnly && volume(pod, m.Name) == nil {
				return all.Refuse("container %s could write to its volume %s; make that mount readOnly", c.Name, m.Name)
			}
		}
	}
	return nil
}

// CheckPlace refuses a pod that has a volume of its own where the model goes, or under the name that the model's will have.
func (all Policies) CheckPlace(pod *corev1.PodSpec, servers []string, mountPath string, volumeNames ...string) error {
	for _, name := range volumeNames {
		if volume(pod, name) != nil {
			return all.Refuse("the pod's own volume %s would take the place of the model's; rename it", name)
		}
	}
	for _, c := range pod.Containers {
		for _, m := range c.VolumeMounts {
			if slices.Contains(servers, c.Name) && strings.HasPrefix(path.Join("/", m.MountPath)+"/", mountPath+"/") {
				return all.Refuse("container %s has the volume %s at %s, where the checked files go; move that mount", c.Name, m.Name, m.MountPath)
			}
		}
	}
	return nil
}

// CheckVolumes refuses a model server's pod that has another place to load weights from. Checked picks
// the volumes that hold the checked model.
func (all Policies) CheckVolumes(pod *corev1.PodSpec, servers []string, checked func(corev1.Volume) bool) error {
	strict := slices.DeleteFunc(slices.Clone(all), func(p Policy) bool { return p.AllowOtherVolumes })
	if len(strict) == 0 {
		return nil
	}
	const cure = "remove it, or set allowOtherVolumes in the policy"
	for _, v := range pod.Volumes {
		switch {
		case checked(v), v.ConfigMap != nil, v.Secret != nil, v.Projected != nil, v.DownwardAPI != nil:
		case v.EmptyDir == nil && v.VolumeSource != (corev1.VolumeSource{}): // A volume without a source is an emptyDir.
			return strict.Refuse("the volume %s could hold other weights; %s", v.Name, cure)
		default:
			if writer := otherWriter(pod, servers, v.Name); writer != "" {
				return strict.Refuse("container %s could put other weights into the server's volume %s; %s", writer, v.Name, cure)
			}
		}
	}
	return nil
}

// otherWriter names a container that can write to a volume which a server, other than itself, mounts.
func otherWriter(pod *corev1.PodSpec, servers []string, volume string) string {
	mounts := func(c corev1.Container, writable bool) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && (!writable || !m.ReadOnly) })
	}
	readers := slices.DeleteFunc(slices.Clone(pod.Containers), func(c corev1.Container) bool { return !slices.Contains(servers, c.Name) || !mounts(c, false) })
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if mounts(c, true) && slices.ContainsFunc(readers, func(reader corev1.Container) bool { return reader.Name != c.Name }) {
			return c.Name
		}
	}
	return ""
}

// CheckOverride refuses an owner's settings for the initializer that could make it run another program.
func (all Policies) CheckOverride(own corev1.Container) error {
	harmless := corev1.Container{
		Name: own.Name, Env: own.Env, EnvFrom: own.EnvFrom, Resources: own.Resources, SecurityContext: own.SecurityContext,
		TerminationMessagePolicy: own.TerminationMessagePolicy, ImagePullPolicy: own.ImagePullPolicy,
	}
	if !equality.Semantic.DeepEqual(own, harmless) {
		return all.Refuse("only Berth's own %s checks it; give that container only env, envFrom, resources and securityContext", own.Name)
	}
	return nil
}

func volume(pod *corev1.PodSpec, name string) *corev1.Volume {
	if i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &pod.Volumes[i]
	}
	return nil
}
