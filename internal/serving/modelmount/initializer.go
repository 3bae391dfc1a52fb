package modelmount

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// ReasonInvalidContainer is the reason of the error for a ClusterStorageContainer that cannot be used.
	ReasonInvalidContainer = "InvalidStorageContainer"

	// UIDAnnotation sets the initializer's user, so that a mesh's CNI lets its traffic through.
	UIDAnnotation = "serving.kserve.io/storage-initializer-uid"
)

// builtInSchemes are those that the storage initializer downloads. The empty one is a local path.
var builtInSchemes = []string{"s3", "gs", "hf", "https", "http", "hdfs", "webhdfs", "file", ""}

func (j *injection) download(sources []v1beta1.StorageURI) error {
	if err := j.chooseContainer(sources); err != nil {
		return err
	}
	if spec := j.request.Storage; spec == nil {
		j.result.Access, j.result.AccessError = credentials.FromAccount(j.settings.Credentials, j.inputs.Credentials)
	} else {
		var uri string
		j.result.Access, uri, j.result.AccessError = credentials.FromStorageSpec(*spec, j.inputs.Credentials)
		if sources[0].URI == "" {
			sources[0].URI = uri
		}
	}

	parent := CommonParent(sources)
	mount := corev1.VolumeMount{Name: j.volumeName(downloadVolume, parent), MountPath: parent}
	if own := j.serverMount(parent); own != nil {
		mount.Name, mount.SubPath = own.Name, own.SubPath // the owner has chosen where downloads go
	} else {
		podspec.AddVolume(&j.pod.Spec, emptyDir(mount.Name))
	}
	j.mountInTargets(mount)

	c, err := j.initializer(sources, mount)
	if err != nil {
		return err
	}
	// A container of this name in the owner's spec has the last word.
	if own := podspec.Container(j.pod.Spec.InitContainers, c.Name); own == nil {
		j.pod.Spec.InitContainers = append(j.pod.Spec.InitContainers, c)
	} else if *own, err = podspec.MergeContainer(c, *own); err != nil {
		return err
	}
	if added := podspec.Container(j.pod.Spec.InitContainers, c.Name); added.Image == j.settings.StorageInitializer.Image {
		j.confine(added)
	}
	return nil
}

// chooseContainer picks the ClusterStorageContainer for the first source. One is never used with
// a storage path, since it may not understand the storage Secret.
func (j *injection) chooseContainer(sources []v1beta1.StorageURI) error {
	var chosen *v1alpha1.ClusterStorageContainer
	if sources[0].URI != "" {
		chosen = BestContainer(j.inputs.Containers, j.workload, sources[0].URI)
	}
	for _, s := range sources {
		if !slices.Contains(builtInSchemes, scheme(s.URI)) && (chosen == nil || specificity(chosen, s.URI) < 0) {
			return failure.Stall(ReasonInvalidURI, "nothing can download %s:// sources; use pvc, oci, %sor add a ClusterStorageContainer for them",
				scheme(s.URI), strings.Join(builtInSchemes, ", "))
		}
	}
	if chosen == nil {
		return nil
	}
	if err := decode.Fault(chosen); err != nil {
		return failure.Stall(ReasonInvalidContainer, "fix ClusterStorageContainer %s: %v", chosen.Name, err)
	}
	if len(sources) > 1 && !ptr.Deref(chosen.Spec.SupportsMultiModelDownload, false) {
		return failure.Stall(ReasonInvalidContainer,
			"ClusterStorageContainer %s matches storageUris but takes one source; set its supportsMultiModelDownload if it can take more", chosen.Name)
	}
	j.result.Container = chosen
	return nil
}

func (j *injection) initializer(sources []v1beta1.StorageURI, mount corev1.VolumeMount) (c corev1.Container, err error) {
	cfg, access := j.settings.StorageInitializer, j.result.Access
	c = corev1.Container{
		Name:                     InitializerName,
		Image:                    cfg.Image,
		Env:                      slices.Clone(access.Env),
		Resources:                cfg.Requirements(),
		VolumeMounts:             []corev1.VolumeMount{mount},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          podspec.Unprivileged(),
	}
	for _, s := range sources {
		c.Args = append(c.Args, podspec.Literal(s.URI), podspec.Literal(s.MountPath))
		j.result.URIs = append(j.result.URIs, s.URI)
	}
	for _, m := range access.Mounts {
		podspec.AddMount(&c, m)
	}
	for _, v := range access.Volumes {
		podspec.AddVolume(&j.pod.Spec, v)
	}
	j.mountCABundle(&c)

	if chosen := j.result.Container; chosen != nil {
		if chosen.Spec.Container.Image != "" && chosen.Spec.Container.Image != c.Image {
			c.SecurityContext = nil // what another image needs is its author's to say
		}
		if c, err = podspec.MergeContainer(c, chosen.Spec.Container); err != nil {
			return c, failure.Stall(ReasonInvalidContainer, "fix ClusterStorageContainer %s: %v", chosen.Name, err)
		}
	}
	if uid, err := strconv.ParseInt(strings.TrimSpace(j.pod.Annotations[UIDAnnotation]), 10, 32); err == nil {
		podspec.RunAs(&c, uid)
	}
	return c, nil
}
