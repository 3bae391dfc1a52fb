package modelmount

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// The containers of a modelcar: an image whose /models the server reads through /proc.
const (
	ModelcarName     = "modelcar"
	ModelcarInitName = "modelcar-init"
)

// The image's name and the path are arguments of these scripts, never part of them.
const (
	// checkScript runs first, so that the image is on the node before the server starts.
	checkScript = `[ -n "$(ls -A /models 2>/dev/null)" ] || { echo "image $1 has no files in /models" >&2; exit 1; }`
	// linkScript waits in the background, because a shell runs no trap while a command is in the foreground.
	linkScript = `ln -sfn "/proc/$$/root/models" "$1" || exit; trap 'exit 0' TERM; while :; do sleep 86400 & wait $!; done`
)

func (j *injection) mountImage(source v1beta1.StorageURI) error {
	cfg := j.settings.StorageInitializer
	image := strings.TrimRight(strings.TrimPrefix(source.URI, "oci://"), "/")
	switch {
	case !bool(cfg.EnableModelcar):
		return failure.Stall(ReasonInvalidURI, "oci:// sources are switched off; set storageInitializer.enableModelcar")
	case len(j.request.Many) > 0:
		return failure.Stall(ReasonInvalidURI, "storageUris cannot hold an oci:// source; give it as storageUri")
	case image == "" || strings.ContainsAny(image, " \t\r\n"):
		return failure.Stall(ReasonInvalidURI, "%q must be oci://<image>", source.URI)
	}

	mount := corev1.VolumeMount{Name: downloadVolume, MountPath: path.Dir(source.MountPath)}
	// One process may follow another's /proc/<pid>/root only if both have the same user.
	sameUser := func(c *corev1.Container) {
		if uid := cfg.ModelcarUID.Count(); uid != nil {
			podspec.RunAs(c, int64(*uid))
		}
	}
	container := func(name, script, argument string) corev1.Container {
		c := corev1.Container{
			Name:                     name,
			Image:                    image,
			ImagePullPolicy:          corev1.PullIfNotPresent,
			Args:                     []string{"sh", "-c", podspec.Literal(script), name, podspec.Literal(argument)},
			Resources:                cfg.Modelcar().Requirements(),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			SecurityContext:          podspec.Unprivileged(),
		}
		sameUser(&c)
		j.confine(&c)
		return c
	}

	pod := &j.pod.Spec
	pod.ShareProcessNamespace = new(true)
	podspec.AddVolume(pod, emptyDir(mount.Name))
	j.eachTarget(func(c *corev1.Container) {
		podspec.AddMount(c, mount)
		podspec.DefaultEnv(c, "MODEL_INIT_MODE", "async") // the link may appear after the server starts
		sameUser(c)
	})
	if podspec.Container(pod.Containers, ModelcarName) == nil {
		sidecar := container(ModelcarName, linkScript, source.MountPath)
		sidecar.VolumeMounts = []corev1.VolumeMount{mount}
		pod.Containers = append(pod.Containers, sidecar)
		pod.InitContainers = append(pod.InitContainers, container(ModelcarInitName, checkScript, image))
	}
	return nil
}
