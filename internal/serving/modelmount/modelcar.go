package modelmount

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// The containers of a modelcar: an image whose /models the server reads through /proc.
const (
	ModelcarName     = "modelcar"
	ModelcarInitName = origin.ModelcarInitName
)

// The image's name and the path are arguments of these scripts, never part of them.
const (
	// checkScript runs first, so that the image is on the node before the server starts.
	checkScript = `[ -n "$(ls -A /models 2>/dev/null)" ] || { echo "image $1 has no files in /models" >&2; exit 1; }`
	// linkScript waits in the background, because a shell runs no trap while a command is in the foreground.
	linkScript = `ln -sfn "/proc/$$/root/models" "$1" || exit; trap 'exit 0' TERM; while :; do sleep 86400 & wait $!; done`
)

// numbered gives the first image's containers and volume their plain names.
func numbered(name string, index int) string {
	if index == 0 {
		return name
	}
	return fmt.Sprint(name, "-", index)
}

// Fetchers names the init containers that may fetch files for r, without a ClusterStorageContainer's.
func (r Request) Fetchers() []string {
	all := []string{InitializerName, CheckerName}
	for i := range min(max(len(r.Many), 1), MaxImages) {
		all = append(all, numbered(ModelcarInitName, i))
	}
	return all
}

func (j *injection) addModelcar(image, mountPath string, index int) error {
	cfg := j.settings.StorageInitializer
	mount := corev1.VolumeMount{Name: numbered(downloadVolume, index), MountPath: path.Dir(mountPath)}
	if mount.MountPath == "/" {
		return failure.Stall(ReasonInvalidURI, "image %s needs a volume above its path %s; use a path such as /mnt%[2]s", image, mountPath)
	}
	if shared := j.serverMount(mount.MountPath); shared != nil {
		mount.Name, mount.SubPath = shared.Name, shared.SubPath
	}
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
	if name := numbered(ModelcarName, index); podspec.Container(pod.Containers, name) == nil {
		sidecar := container(name, linkScript, mountPath)
		sidecar.VolumeMounts = []corev1.VolumeMount{mount}
		pod.Containers = append(pod.Containers, sidecar)
		pod.InitContainers = append(pod.InitContainers, container(numbered(ModelcarInitName, index), checkScript, image))
	}
	return nil
}
