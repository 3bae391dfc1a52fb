package validate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/admit"
)

// Group returns the webhook of LocalModelNodeGroup. KServe accepts any group, so only a mistyped size is
// refused, and other mistakes give a warning.
func Group() *admission.Webhook {
	return admit.Validator(func(_ context.Context, _, g *v1alpha1.LocalModelNodeGroup) (v admit.Verdict, _ error) {
		v.Errors = GroupSizes(&g.Spec)
		_, err := NodeSelector(&g.Spec)
		for _, fault := range []error{err, Volume(&g.Spec)} {
			if fault != nil {
				v.Warnings = append(v.Warnings, fault.Error())
			}
		}
		if policy := g.Spec.PersistentVolumeSpec.PersistentVolumeReclaimPolicy; policy != "" && policy != corev1.PersistentVolumeReclaimRetain {
			v.Warnings = append(v.Warnings, "spec.persistentVolumeSpec.persistentVolumeReclaimPolicy has no effect: the agent frees the disk")
		}
		return v, nil
	})
}

// GroupSizes checks each of a group's numbers of bytes, and whose shares they are.
func GroupSizes(spec *v1alpha1.LocalModelNodeGroupSpec) field.ErrorList {
	at, claim := field.NewPath("spec"), spec.PersistentVolumeClaimSpec.Resources
	var shares field.ErrorList
	for i, share := range spec.NamespaceShares {
		at := at.Child("namespaceShares").Index(i)
		if len(validation.IsDNS1123Label(share.Namespace)) > 0 {
			shares = append(shares, field.Invalid(at.Child("namespace"), share.Namespace, "must be the name of a namespace"))
		}
		if share.Size.Sign() < 0 {
			shares = append(shares, field.Invalid(at.Child("size"), share.Size.String(), "must be 0 or a size such as 100Gi"))
		}
		shares = append(shares, admit.Bytes(at.Child("size"), share.Size)...)
	}
	return slices.Concat(
		shares,
		admit.Bytes(at.Child("storageLimit"), spec.StorageLimit),
		admit.Bytes(at.Child("persistentVolumeSpec", "capacity", "storage"), *spec.PersistentVolumeSpec.Capacity.Storage()),
		admit.Bytes(at.Child("persistentVolumeClaimSpec", "resources", "requests", "storage"), *claim.Requests.Storage()),
		admit.Bytes(at.Child("persistentVolumeClaimSpec", "resources", "limits", "storage"), *claim.Limits.Storage()),
	)
}

// NodeSelector returns what selects a group's nodes.
func NodeSelector(spec *v1alpha1.LocalModelNodeGroupSpec) (*nodeaffinity.NodeSelector, error) {
	at, affinity := field.NewPath("spec", "persistentVolumeSpec", "nodeAffinity", "required"), spec.PersistentVolumeSpec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return nil, fmt.Errorf("%s is not set, so the group has no nodes", at)
	}
	return nodeaffinity.NewNodeSelector(affinity.Required, field.WithPath(at))
}

// Path returns the folder on the nodes that a group's volume names, or "".
func Path(spec *v1alpha1.LocalModelNodeGroupSpec) string {
	switch source := spec.PersistentVolumeSpec.PersistentVolumeSource; {
	case source.Local != nil && path.IsAbs(source.Local.Path):
		return path.Clean(source.Local.Path)
	case source.HostPath != nil && path.IsAbs(source.HostPath.Path):
		return path.Clean(source.HostPath.Path)
	}
	return ""
}

// Volume says why a group's claim could never be bound to its volume and mounted, or returns nil.
func Volume(spec *v1alpha1.LocalModelNodeGroupSpec) error {
	volume, claim := &spec.PersistentVolumeSpec, &spec.PersistentVolumeClaimSpec
	differ := func(name string, ofVolume, ofClaim any) error {
		return fmt.Errorf("the claim cannot bind: %s is %q in spec.persistentVolumeSpec and %q in spec.persistentVolumeClaimSpec; make them agree", name, ofVolume, ofClaim)
	}
	isBlock := func(mode *corev1.PersistentVolumeMode) bool {
		return ptr.Deref(mode, "") == corev1.PersistentVolumeBlock
	}
	switch capacity, request := volume.Capacity.Storage(), claim.Resources.Requests.Storage(); {
	case Path(spec) == "":
		return errors.New("spec.persistentVolumeSpec needs local.path or hostPath.path, with the absolute path of the agent's folder")
	case isBlock(volume.VolumeMode) || isBlock(claim.VolumeMode):
		return errors.New("volumeMode is Block; set it to Filesystem")
	case ptr.Deref(claim.StorageClassName, volume.StorageClassName) != volume.StorageClassName:
		return differ("storageClassName", volume.StorageClassName, *claim.StorageClassName)
	case slices.ContainsFunc(claim.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(volume.AccessModes, mode) }):
		return differ("accessModes", volume.AccessModes, claim.AccessModes)
	case request.Cmp(*capacity) > 0:
		return differ("the storage", capacity, request)
	}
	return nil
}
