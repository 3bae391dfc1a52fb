package fleet

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	// shareLabel holds the id of the share that a volume or claim is for.
	shareLabel = "berth.serving.kserve.io/cache-share"
	// hashAnnotation holds a digest of an immutable object's inputs. The object is replaced when they change.
	hashAnnotation = "berth.serving.kserve.io/spec-hash"
)

// A volume is a PersistentVolume and its claim. It exposes one folder of the disk, so a pod with the claim
// sees that model and no other. Unlike a subPath, which would be created empty, it cannot be mounted while
// the folder is absent.
type volume struct {
	*share
	version *version
	// name is the one that KServe gives the PersistentVolume.
	name  string
	claim client.ObjectKey
	// dir is relative to the group's path.
	dir string

	// usable is true once the claim exists. outdated is true if it should be replaced, but pods still mount it.
	usable, outdated bool
	// exposed says why the copy is not safe from writes through a serving volume.
	exposed error
}

// downloadVolume is in a namespace cache's own namespace, where its credentials are.
func (s *share) downloadVolume(of *version, jobNamespace string) *volume {
	v := &volume{
		share: s, version: of, name: s.volumePrefix(of.Name) + "-download", dir: path.Join(modelcache.StagingDir, string(of.copy)),
		claim: client.ObjectKey{Namespace: cmp.Or(s.cache.GetNamespace(), jobNamespace), Name: s.downloadClaim(of.Name)},
	}
	if namespace := s.cache.GetNamespace(); namespace != "" {
		v.name = s.volumePrefix(of.Name) + "-" + namespace + "-download"
	}
	return v
}

func (s *share) servingVolume(of *version, namespace string) *volume {
	return &volume{
		share: s, version: of, name: s.volumePrefix(of.Name) + "-" + namespace, dir: path.Join(modelcache.ModelsDir, string(of.copy)),
		claim: client.ObjectKey{Namespace: namespace, Name: modelcache.ClaimOf(s.ClaimName, of.Name)},
	}
}

// volumeKey identifies a stored PersistentVolume by its share and claim, since its name may have been
// changed to avoid a collision.
func volumeKey(share string, claim client.ObjectKey) string { return share + " " + claim.String() }

func (v *volume) key() string { return volumeKey(v.id(v.version.Name), v.claim) }

func (v *volume) hash() string {
	sum, _ := digest.JSON([]any{v.group.Spec.PersistentVolumeSpec, v.group.Spec.PersistentVolumeClaimSpec, v.dir}) // these always marshal
	return sum
}

func (v *volume) meta(namespace, name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: namespace, Name: name,
		Labels:      map[string]string{modelcache.Label: v.version.copy.ID(), shareLabel: v.id(v.version.Name)},
		Annotations: map[string]string{hashAnnotation: v.hash()},
	}
	if c := v.cache; c.GetNamespace() == "" || c.GetNamespace() == namespace {
		meta.OwnerReferences = ownedBy(c.Kind, c)
	}
	return meta
}

// ownedBy returns an owner reference that does not block the owner's deletion. A claim that is in use
// would otherwise block it indefinitely.
func ownedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
	}}
}

func (v *volume) renderVolume(name string) *corev1.PersistentVolume {
	spec := v.group.Spec.PersistentVolumeSpec.DeepCopy()
	if dir := path.Join(v.group.path, v.dir); spec.Local != nil {
		spec.Local.Path = dir
	} else {
		spec.HostPath = &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)}
	}
	// No other claim may bind it, and releasing one volume must not delete what the others show.
	spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: v.claim.Namespace, Name: v.claim.Name}
	spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	return &corev1.PersistentVolume{ObjectMeta: v.meta("", name), Spec: *spec}
}

func (v *volume) renderClaim(volumeName string) *corev1.PersistentVolumeClaim {
	spec := v.group.Spec.PersistentVolumeClaimSpec.DeepCopy()
	// Left unset, the class would become the cluster's default.
	spec.VolumeName, spec.StorageClassName = volumeName, new(v.group.Spec.PersistentVolumeSpec.StorageClassName)
	return &corev1.PersistentVolumeClaim{ObjectMeta: v.meta(v.claim.Namespace, v.claim.Name), Spec: *spec}
}
