package modelmount

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// CheckerName is the name of the container that checks the signatures of what is mounted and not downloaded.
const CheckerName = "model-signature"

// PullerVolume holds the models that the sidecar loads.
const PullerVolume = "model-dir"

// A Role says what a pod does with models, and so what a signature policy asks of it.
type Role int

// The roles.
const (
	// Helps is for a transformer or an explainer. It need not have files, and those that it has must be signed.
	Helps Role = iota
	// Tokenizes is Helps for a pod that takes only some files of the model.
	Tokenizes
	// Serves is for a model server, which must have a model that can be checked.
	Serves
	// ServesMany is for a model server whose sidecar downloads and checks its models.
	ServesMany
)

// admit refuses what the policies cannot check, and marks the pod with their rules.
func (j *injection) admit(sources []v1beta1.StorageURI) error {
	policies, role := j.inputs.Policies, j.inputs.Role
	if len(policies) == 0 || (len(sources) == 0 && role < Serves) {
		return nil
	}
	j.before = j.pod.Spec.DeepCopy()
	// A pod with adapters is injected several times, and only the first sees it as its owner wrote it.
	if signaturepolicy.RulesOf(j.pod) == "" {
		if err := cmp.Or(j.admitPod(sources), policies.Mark(j.pod, role == Tokenizes)); err != nil {
			return err
		}
	}
	for i, source := range sources {
		if err := j.admitSource(source, sources[:i]); err != nil {
			return err
		}
	}
	return nil
}

func (j *injection) admitPod(sources []v1beta1.StorageURI) error {
	policies, role, pod := j.inputs.Policies, j.inputs.Role, &j.pod.Spec
	switch own := podspec.Container(pod.InitContainers, InitializerName); {
	case len(sources) == 0 && role == Serves:
		return policies.Refuse("Berth can check only one that it fetches; name the model's URI, and leave the storage initializer on")
	case j.isWritable():
		return policies.Refuse("its files must not change after the check; remove the annotation %s", modelcache.ReadOnlyAnnotation)
	case role == ServesMany && podspec.Container(pod.Containers, sidecarapi.Container) != nil:
		return policies.Refuse("only Berth's own %s checks it; rename the pod's container of that name", sidecarapi.Container)
	case podspec.Container(pod.InitContainers, CheckerName) != nil:
		return policies.Refuse("only Berth's own %s checks it; rename the pod's container of that name", CheckerName)
	case own != nil:
		if err := policies.CheckOverride(*own); err != nil {
			return err
		}
	}
	err := policies.CheckPod(pod)
	if role == ServesMany {
		err = cmp.Or(err, policies.CheckPlace(pod, j.request.Targets, DefaultPath, PullerVolume))
	}
	if role >= Serves {
		err = cmp.Or(err, policies.CheckVolumes(pod, j.request.Targets, func(corev1.Volume) bool { return false }))
	}
	return err
}

func (j *injection) admitSource(source v1beta1.StorageURI, earlier []v1beta1.StorageURI) error {
	policies, kind := j.inputs.Policies, scheme(source.URI)
	switch {
	case kind == "pvc":
		return policies.Refuse("a claim's files could change after the check; keep the model in a bucket, a hub or a registry")
	case kind == "oci" && j.settings.StorageInitializer.OCI() != settings.OCINative:
		return policies.Refuse("a modelcar could change its files after the check; write oci+fetch:// or oci+native://")
	case IsImage(source.URI) && !strings.Contains(source.URI, "@"):
		return policies.Refuse("nodes may have different images under one tag; name the image by its digest, or write oci+fetch://")
	case kind == "file", kind == "" && source.URI != "":
		return policies.Refuse("a local path could change after the check; keep the model in a bucket, a hub or a registry")
	}
	for _, other := range earlier {
		if parent := CommonParent([]v1beta1.StorageURI{source, other}); parent == source.MountPath || parent == other.MountPath {
			return policies.Refuse("the sources at %s and %s would be mixed; give each a folder of its own", other.MountPath, source.MountPath)
		}
	}
	return nil
}

// reserve refuses a pod whose own volumes would take the place of a mount that is about to be added.
func (j *injection) reserve(mount corev1.VolumeMount) error {
	if len(j.inputs.Policies) == 0 {
		return nil
	}
	return j.inputs.Policies.CheckPlace(j.before, j.request.Targets, mount.MountPath, mount.Name)
}

// admitOverride checks the owner's container that has the name of the download, which a storage container may have chosen.
func (j *injection) admitOverride(own corev1.Container) error {
	if len(j.inputs.Policies) == 0 {
		return nil
	}
	return j.inputs.Policies.CheckOverride(own)
}

// requireOwnDownloader refuses a storage container that runs another program, which would check nothing.
func (j *injection) requireOwnDownloader(c *corev1.Container) error {
	if len(j.inputs.Policies) == 0 || j.result.Container == nil {
		return nil
	}
	chosen := j.result.Container
	if own := chosen.Spec.Container; c.Image != j.settings.StorageInitializer.Image || len(own.Command)+len(own.Args) > 0 {
		return j.inputs.Policies.Refuse("ClusterStorageContainer %s runs another program than Berth's initializer; use a source that it does not match, or remove its image, command and args", chosen.Name)
	}
	return nil
}

// checkMounted adds the container that checks the sources which a cache or an image supplies.
func (j *injection) checkMounted() {
	if len(j.inputs.Policies) == 0 || len(j.mounted) == 0 {
		return
	}
	cfg := j.settings.StorageInitializer
	c := corev1.Container{
		Name: CheckerName, Image: cfg.Image, Resources: cfg.Requirements(), Args: []string{"--" + origin.MountedFlag},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError, SecurityContext: podspec.Unprivileged(),
	}
	for i, m := range j.mounted {
		// The owner's path could be that of the checker's own program.
		m.mount.MountPath, m.mount.ReadOnly = fmt.Sprint("/mnt/check/", i), true
		c.Args, c.VolumeMounts = append(c.Args, podspec.Literal(m.uri), m.mount.MountPath), append(c.VolumeMounts, m.mount)
	}
	j.confine(&c)
	signaturepolicy.Enforce(j.pod, &c)
	modelversion.Trust(j.pod, c.Name)
	j.pod.Spec.InitContainers = append(j.pod.Spec.InitContainers, c)
}

// A mountedSource is one that is not downloaded, and that nothing in the pod can change.
type mountedSource struct {
	uri   string
	mount corev1.VolumeMount
}

// CheckLateVolumes is for a pod that has gained volumes of its owner's since Inject, as a language
// model's does for its KV cache.
func CheckLateVolumes(pod *corev1.PodTemplateSpec, in Inputs) error {
	checker := ptr.Deref(podspec.Container(pod.Spec.InitContainers, CheckerName), corev1.Container{})
	return in.Policies.CheckVolumes(&pod.Spec, nil, func(v corev1.Volume) bool {
		i := slices.IndexFunc(checker.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
		isUnchecked := func(m corev1.VolumeMount) bool {
			return m.Name == v.Name && (m.SubPath != checker.VolumeMounts[i].SubPath || m.SubPathExpr != "")
		}
		return i >= 0 && !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return slices.ContainsFunc(c.VolumeMounts, isUnchecked) })
	})
}
