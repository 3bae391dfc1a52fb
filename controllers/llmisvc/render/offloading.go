package render

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// addCacheTiers gives the server the room that its kvCacheOffloading asks for.
func addCacheTiers(pod *corev1.PodSpec, kv *v1alpha2.KVCacheOffloadingSpec) {
	server := podspec.Container(pod.Containers, mainContainer)
	if kv == nil || server == nil {
		return
	}
	growSharedMemory(pod, server, kv.CPU)
	for i, tier := range kv.Secondary {
		volume := corev1.Volume{Name: fmt.Sprint("kv-cache-secondary-", i)}
		mount := corev1.VolumeMount{Name: volume.Name, MountPath: compose.KVCachePath(i)}
		switch fs := tier.FileSystem; {
		case fs.EmptyDir != nil:
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{SizeLimit: new(fs.EmptyDir.Size.DeepCopy())}
			addStorage(server, fs.EmptyDir.Size)
		case fs.PVC.Spec != nil:
			volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: *fs.PVC.Spec.DeepCopy()}}
		default:
			claim := strings.TrimSpace(fs.PVC.Ref.Name)
			volume = podspec.ClaimVolume(pod, volume.Name, claim)
			mount.Name, mount.SubPath = volume.Name, strings.Trim(fs.PVC.Ref.Path, "/ ")
		}
		podspec.AddVolume(pod, volume)
		podspec.AddMount(server, mount)
	}
}

// growSharedMemory makes room in /dev/shm, where vLLM keeps the blocks that it offloads to memory.
// A limit that is larger than they are is taken to allow for them already.
func growSharedMemory(pod *corev1.PodSpec, server *corev1.Container, by resource.Quantity) {
	mount := podspec.Mount(server, "/dev/shm")
	for _, v := range pod.Volumes {
		if mount != nil && v.Name == mount.Name && v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil && v.EmptyDir.SizeLimit.Cmp(by) <= 0 {
			v.EmptyDir.SizeLimit.Add(by)
		}
	}
}

// addStorage has the pod scheduled where the disk has room. A limit grows too, or the kubelet would evict it.
func addStorage(c *corev1.Container, size resource.Quantity) {
	if c.Resources.Requests == nil {
		c.Resources.Requests = corev1.ResourceList{}
	}
	request := c.Resources.Requests[corev1.ResourceEphemeralStorage]
	request.Add(size)
	c.Resources.Requests[corev1.ResourceEphemeralStorage] = request
	if limit, limited := c.Resources.Limits[corev1.ResourceEphemeralStorage]; limited && limit.Cmp(request) < 0 {
		limit.Add(size)
		c.Resources.Limits[corev1.ResourceEphemeralStorage] = limit
	}
}
