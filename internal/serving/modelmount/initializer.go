package modelmount

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	// ReasonInvalidContainer is the reason of the error for a ClusterStorageContainer that cannot be used.
	ReasonInvalidContainer = "InvalidStorageContainer"

	// UIDAnnotation sets the initializer's user, so that a mesh's CNI lets its traffic through.
	UIDAnnotation = "serving.kserve.io/storage-initializer-uid"
)

// builtInSchemes are those that the storage initializer downloads. The empty one is a local path.
var builtInSchemes = []string{"s3", "gs", "hf", "modelscope", origin.FetchScheme, "https", "http", "hdfs", "webhdfs", "file", ""}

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
	if parent == "/" {
		return failure.Stall(ReasonInvalidURI, "downloads share one volume, so put their mount paths in one folder, such as /mnt/models")
	}
	if err := j.reserve(mount); err != nil {
		return err
	}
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
	} else if err := j.admitOverride(*own); err != nil {
		return err
	} else if *own, err = podspec.MergeContainer(c, *own); err != nil {
		return err
	}
	added := podspec.Container(j.pod.Spec.InitContainers, c.Name)
	if added.Image == j.settings.StorageInitializer.Image {
		j.confine(added)
	}
	j.shareHubToken(added, sources)
	if slices.ContainsFunc(j.result.URIs, IsFetched) {
		ReachRegistries(&j.pod.Spec, added, j.inputs.PullSecrets, j.settings)
	}
	j.inputs.Hold.Refer(added)
	if j.inputs.Hold.ConfigMap != "" && added.Image == j.settings.StorageInitializer.Image && len(added.Command) == 0 {
		j.result.Reporter = added.Name
	}
	signaturepolicy.Enforce(j.pod, added)
	return cmp.Or(j.requireOwnDownloader(added), j.decrypt(added))
}

// hubVariables has, for each hub's scheme, the variables of its token and of its address.
var hubVariables = map[string]struct{ token, address string }{
	"hf":         {"HF_TOKEN", "HF_ENDPOINT"},
	"modelscope": {"MODELSCOPE_API_TOKEN", "MODELSCOPE_ENDPOINT"},
}

// shareHubToken gives a download that has no token the server's, since that is where people put it.
// The server's address for the hub comes along, so that the token goes only where it was meant to.
func (j *injection) shareHubToken(download *corev1.Container, sources []v1beta1.StorageURI) {
	for _, source := range sources {
		hub, known := hubVariables[scheme(source.URI)]
		j.eachTarget(func(server *corev1.Container) {
			token := podspec.EnvVar(server, hub.token)
			if !known || token == nil || podspec.EnvVar(download, hub.token) != nil || len(download.EnvFrom) > 0 {
				return
			}
			podspec.SetEnv(download, *token.DeepCopy())
			if address := podspec.EnvVar(server, hub.address); address != nil && podspec.EnvVar(download, hub.address) == nil {
				podspec.SetEnv(download, *address.DeepCopy())
			}
		})
	}
}

// namedContainer returns the ClusterStorageContainer that the request names. No other takes its place.
func (j *injection) namedContainer(uri string) (*v1alpha1.ClusterStorageContainer, error) {
	name := j.request.Container
	i := slices.IndexFunc(j.inputs.Containers, func(c v1alpha1.ClusterStorageContainer) bool { return c.Name == name })
	var why string
	switch {
	case i < 0:
		why = "does not exist"
	case ptr.Deref(j.inputs.Containers[i].Disabled, false):
		why = "is disabled"
	case cmp.Or(j.inputs.Containers[i].Spec.WorkloadType, v1alpha1.InitContainer) != j.workload:
		why = "is not of the workloadType " + string(j.workload)
	case uri != "" && specificity(&j.inputs.Containers[i], uri) < 0:
		why = "does not list this source in its supportedUriFormats"
	default:
		return &j.inputs.Containers[i], nil
	}
	return nil, failure.Stall(ReasonInvalidContainer, "ClusterStorageContainer %q %s; fix that, or correct storageContainerName", name, why)
}

// chooseContainer picks the ClusterStorageContainer for the first source. Only one that is named is
// used with a storage path, since it may not understand the storage Secret.
func (j *injection) chooseContainer(sources []v1beta1.StorageURI) (err error) {
	var chosen *v1alpha1.ClusterStorageContainer
	if j.request.Container != "" {
		if chosen, err = j.namedContainer(sources[0].URI); err != nil {
			return err
		}
	} else if sources[0].URI != "" {
		chosen = BestContainer(j.inputs.Containers, j.workload, sources[0].URI)
	}
	for _, s := range sources {
		if !slices.Contains(builtInSchemes, scheme(s.URI)) && (chosen == nil || specificity(chosen, s.URI) < 0) {
			return failure.Stall(ReasonInvalidURI, "nothing can download %s:// sources; use pvc, oci, oci+native, %sor add a ClusterStorageContainer for them",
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
