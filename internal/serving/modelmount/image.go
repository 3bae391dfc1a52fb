package modelmount

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// MaxImages bounds the images of one pod, each of which may need two containers.
	MaxImages = 10

	nativeScheme = "oci+native"
)

// mountImage makes an image's /models appear: as a volume, or through a modelcar.
func (j *injection) mountImage(source v1beta1.StorageURI) error {
	kind, image, _ := strings.Cut(source.URI, "://")
	mode, index := j.settings.StorageInitializer.OCI(), j.images
	j.images++
	switch image = strings.TrimRight(image, "/"); {
	case image == "" || strings.ContainsAny(image, " \t\r\n"):
		return failure.Stall(ReasonInvalidURI, "%q must be %s://<image>", source.URI, kind)
	case j.images > MaxImages:
		return failure.Stall(ReasonInvalidURI, "a pod may have at most %d images as sources", MaxImages)
	case kind == nativeScheme || mode == settings.OCINative:
		return j.mountImageVolume(image, source.MountPath)
	case mode == "":
		return failure.Stall(ReasonInvalidURI, "oci:// sources are switched off; set storageInitializer.enableModelcar, or write oci+fetch:// or oci+native://")
	}
	return j.addModelcar(image, source.MountPath, index)
}

func (j *injection) mountImageVolume(image, mountPath string) error {
	mount := corev1.VolumeMount{Name: nameAfter(mountPath, "oci-model"), MountPath: mountPath, SubPath: "models", ReadOnly: true}
	if own := j.serverMount(mountPath); own != nil && own.Name != mount.Name {
		return failure.Stall(ReasonInvalidURI, "image %s cannot be mounted at %s, where the pod has the volume %s; move that mount", image, mountPath, own.Name)
	}
	if err := j.reserve(mount); err != nil {
		return err
	}
	j.mounted = append(j.mounted, mountedSource{nativeScheme + "://" + image, mount})
	podspec.AddVolume(&j.pod.Spec, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
		Image: &corev1.ImageVolumeSource{Reference: image, PullPolicy: corev1.PullIfNotPresent},
	}})
	j.eachTarget(func(c *corev1.Container) { podspec.AddMount(c, mount) })
	j.result.ImageVolume = true
	return nil
}

// ImageVolumeState says why the cluster may not mount the image volumes of a service's pods, and
// reports whether there is any doubt.
func ImageVolumeState(in settings.Installation, mounted ...Result) (_ conditions.State, relevant bool) {
	if in.Kubernetes == nil || !slices.ContainsFunc(mounted, func(m Result) bool { return m.ImageVolume }) {
		return conditions.State{}, false
	}
	var reason, why string
	switch minor := in.Kubernetes.Minor(); {
	case minor < 31:
		reason, why = "ImageVolumeUnsupported", "has no image volumes"
	case minor < 33:
		reason, why = "ImageVolumeSubPathUnsupported", "cannot mount a folder of an image"
	case minor < 35:
		reason, why = "ImageVolumeAlpha", "mounts an image only with the feature gate ImageVolume"
	default:
		return conditions.State{}, false
	}
	return conditions.False(reason, fmt.Sprintf("Kubernetes %s %s; if the pods have no model, use oci:// as a modelcar", in.Kubernetes, why)), true
}
