package modelmount

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	// URIVariable names the source of a custom server. In the pod it holds DefaultPath instead.
	URIVariable = "STORAGE_URI"

	downloadVolume = "kserve-provision-location"
	claimVolume    = "kserve-pvc-source"
)

// Result tells the caller what went into the pod.
type Result struct {
	// URIs are the sources that are downloaded.
	URIs []string
	// Container is the ClusterStorageContainer that was used, or nil.
	Container *v1alpha1.ClusterStorageContainer
	// Access refers to the credentials.
	Access credentials.Access
	// AccessError says why the credentials will not do. The pod is complete without them.
	AccessError error
	// Reporter names the container that downloads, if its report of versions can be trusted.
	Reporter string
	// SharedCA is true if the pod mounts its namespace's copy of the cluster's CA bundle.
	SharedCA bool
	// ImageVolume is true if an image is mounted as a volume.
	ImageVolume bool
	// Cached is true if a cache supplies all that would be downloaded. Container and Access are
	// then those of the download that is left out, so that a new cache changes no hash of them.
	Cached bool
}

// An injection is one call of Inject.
type injection struct {
	pod       *corev1.PodTemplateSpec
	namespace string
	request   Request
	inputs    Inputs
	settings  *settings.Settings
	// workload is the type of ClusterStorageContainer that downloads.
	workload v1alpha1.WorkloadType
	// images counts those that have been mounted.
	images int
	// before is the pod as the call found it. It is set only under a signature policy.
	before  *corev1.PodSpec
	mounted []mountedSource
	result  Result
}

// Inject adds to pod the volumes and containers that r needs. It is a pure function. Doing it twice
// changes nothing, or fails under a signature policy, which takes the volumes for the owner's.
func Inject(pod *corev1.PodTemplateSpec, namespace string, r Request, in Inputs, cfg *settings.Settings) (Result, error) {
	j := &injection{pod: pod, namespace: namespace, request: r.AsConfigured(cfg), inputs: in, settings: cfg, workload: v1alpha1.InitContainer}
	sources := j.request.sources()
	if err := j.admit(sources); err != nil {
		return j.result, err
	}
	var downloads []v1beta1.StorageURI
	for _, source := range sources {
		var err error
		switch scheme(source.URI) {
		case "pvc":
			err = j.mountClaim(source)
		case "oci", nativeScheme:
			err = j.mountImage(source)
		default:
			downloads = append(downloads, source)
		}
		if err != nil {
			return j.result, err
		}
	}
	if err := j.cacheOrDownload(downloads); err != nil {
		return j.result, err
	}
	if j.result.Reporter != "" {
		modelversion.Trust(pod, j.result.Reporter)
	}
	j.checkMounted()
	// An oci:// source does not count, since its pods may still be modelcars that an upgrade must not restart.
	if j.result.Access.Rules = signaturepolicy.RulesOf(pod); slices.ContainsFunc(r.URIs(), IsFetched) {
		j.result.Access.PullSecrets = in.PullSecrets
	}
	j.eachTarget(func(c *corev1.Container) {
		if v := podspec.EnvVar(c, URIVariable); v != nil && v.Value != "" && !r.IsEmpty() {
			v.Value = DefaultPath
		}
	})
	return j.result, nil
}

func (j *injection) eachTarget(edit func(*corev1.Container)) {
	for _, name := range j.request.Targets {
		if c := podspec.Container(j.pod.Spec.Containers, name); c != nil {
			edit(c)
		}
	}
}

// serverMount returns the mount that the model server has at a path, or nil.
func (j *injection) serverMount(mountPath string) (found *corev1.VolumeMount) {
	j.eachTarget(func(c *corev1.Container) { found = cmp.Or(found, podspec.Mount(c, mountPath)) })
	return found
}

func (j *injection) mountInTargets(mount corev1.VolumeMount) {
	mount.ReadOnly = !j.isWritable()
	j.eachTarget(func(c *corev1.Container) { podspec.AddMount(c, mount) })
}

func (j *injection) isWritable() bool {
	return strings.EqualFold(strings.TrimSpace(j.pod.Annotations[modelcache.ReadOnlyAnnotation]), "false")
}

func (j *injection) mountClaim(source v1beta1.StorageURI) error {
	claim, subPath, _ := strings.Cut(strings.TrimPrefix(source.URI, "pvc://"), "/")
	if len(validation.IsDNS1123Subdomain(claim)) > 0 || slices.Contains(strings.Split(subPath, "/"), "..") {
		return failure.Stall(ReasonInvalidURI, "%q must be pvc://<claim> or pvc://<claim>/<path>, with no \"..\"", source.URI)
	}
	volume := podspec.ClaimVolume(&j.pod.Spec, j.volumeName(claimVolume, source.MountPath), claim)
	if own := j.serverMount(source.MountPath); own != nil && own.Name != volume.Name {
		return failure.Stall(ReasonInvalidURI, "claim %s cannot be mounted at %s, where the pod has the volume %s; move that mount", claim, source.MountPath, own.Name)
	}
	podspec.AddVolume(&j.pod.Spec, volume)
	j.mountInTargets(corev1.VolumeMount{Name: volume.Name, MountPath: source.MountPath, SubPath: strings.TrimLeft(subPath, "/")})
	return nil
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// volumeName returns single for a lone source, and otherwise a name made from the path.
func (j *injection) volumeName(single, mountPath string) string {
	if len(j.request.Many) == 0 {
		return single
	}
	return nameAfter(mountPath, single)
}

func nameAfter(mountPath, fallback string) string {
	name := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(mountPath), "-"), "-")
	return names.Label(cmp.Or(name, fallback), "")
}

// CommonParent returns the deepest folder that holds all the mount paths.
func CommonParent(sources []v1beta1.StorageURI) string {
	parent := path.Clean(sources[0].MountPath)
	for _, s := range sources[1:] {
		for path.IsAbs(parent) && parent != "/" && !strings.HasPrefix(path.Clean(s.MountPath)+"/", parent+"/") {
			parent = path.Dir(parent)
		}
	}
	return parent
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

// confine makes a container that Berth adds as restricted as the model server is.
func (j *injection) confine(c *corev1.Container) {
	j.eachTarget(func(server *corev1.Container) { podspec.Confine(&j.pod.Spec, c, server.SecurityContext) })
}
