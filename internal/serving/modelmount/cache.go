package modelmount

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// DownloadName is the name of the container in a cache's download Job.
const DownloadName = "kserve-localmodel-download"

// cacheOrDownload mounts the source that the pod's cache holds, and downloads the others.
func (j *injection) cacheOrDownload(sources []v1beta1.StorageURI) error {
	if len(sources) == 0 {
		return nil
	}
	cache := j.inputs.Cache
	i := slices.IndexFunc(sources, func(s v1beta1.StorageURI) bool { return cache != nil && cache.Holds(s.URI) })
	if i < 0 {
		return j.download(sources)
	}
	mount := corev1.VolumeMount{Name: j.volumeName(claimVolume, sources[i].MountPath), MountPath: sources[i].MountPath, SubPath: cache.SubPath}
	if own := j.serverMount(mount.MountPath); own != nil && own.Name != mount.Name {
		return failure.Stall(ReasonInvalidURI, "cache %s cannot be mounted at %s, where the pod has the volume %s; move that mount", cache.Cache, mount.MountPath, own.Name)
	}
	if err := j.reserve(mount); err != nil {
		return err
	}
	j.mounted = append(j.mounted, mountedSource{sources[i].URI, mount})
	// A writable volume would also be given to the pod's fsGroup, file by file.
	podspec.AddVolume(&j.pod.Spec, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: cache.Claim, ReadOnly: true},
	}})
	j.mountInTargets(mount)
	cache.Schedule(j.pod)
	if len(sources) > 1 {
		return j.download(slices.Delete(sources, i, i+1))
	}

	skipped := *j
	skipped.pod = j.pod.DeepCopy()
	_ = skipped.download(sources) // The cache has its own container and credentials.
	j.result = Result{Container: skipped.result.Container, Access: skipped.result.Access, ImageVolume: j.result.ImageVolume, Cached: true}
	return nil
}

// Downloader gives pod, which has no container yet, the one that fills a cache: it downloads r.URI
// into the given volume.
func Downloader(pod *corev1.PodTemplateSpec, namespace, volume string, r Request, in Inputs, cfg *settings.Settings) (Result, error) {
	r.Targets = []string{DownloadName}
	j := &injection{pod: pod, namespace: namespace, request: r, inputs: in, settings: cfg, workload: v1alpha1.LocalModelDownloadJob}
	// A stand-in for the model server says where downloads go.
	pod.Spec.Containers = []corev1.Container{{Name: DownloadName, VolumeMounts: []corev1.VolumeMount{{Name: volume, MountPath: DefaultPath}}}}
	if err := j.download(r.sources()); err != nil {
		return j.result, err
	}
	c := pod.Spec.InitContainers[0]
	c.Name, c.Args = DownloadName, []string{podspec.Literal(tidy(r.URI)), DefaultPath}
	if chosen := j.result.Container; chosen != nil {
		c.Name = cmp.Or(chosen.Spec.Container.Name, c.Name)
	}
	// Whatever the image, the Job runs as the agent's user, who has no use for privileges.
	restricted := podspec.Unprivileged()
	if own := c.SecurityContext; own == nil {
		c.SecurityContext = restricted
	} else {
		own.AllowPrivilegeEscalation = cmp.Or(own.AllowPrivilegeEscalation, restricted.AllowPrivilegeEscalation)
		own.Capabilities = cmp.Or(own.Capabilities, restricted.Capabilities)
	}
	pod.Spec.InitContainers, pod.Spec.Containers = nil, []corev1.Container{c}
	return j.result, nil
}
