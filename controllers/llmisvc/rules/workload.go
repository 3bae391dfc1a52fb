package rules

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/admit"
)

// maxTiers bounds a pod's volumes for its KV cache.
const maxTiers = 16

var countOrPercent = regexp.MustCompile(`^\d{1,9}%?$`)

// Limit returns a value of a rolloutStrategy, in which a count in quotes is still a count.
func Limit(given *intstr.IntOrString) *intstr.IntOrString {
	if given == nil {
		return nil
	}
	return new(intstr.Parse(strings.TrimSpace(given.String())))
}

func rolloutStrategy(s *v1alpha2.RolloutStrategy, at *field.Path) (errs field.ErrorList) {
	if s == nil {
		return nil
	}
	isZero := func(name string, given *intstr.IntOrString) bool {
		if given == nil {
			return false
		}
		text := Limit(given).String()
		n, _ := strconv.Atoi(strings.TrimSuffix(text, "%"))
		if !countOrPercent.MatchString(text) || (name == "maxUnavailable" && strings.HasSuffix(text, "%") && n > 100) {
			errs = append(errs, field.Invalid(at.Child(name), text, "must be a count such as 1 or a percentage such as 25%"))
			return false
		}
		return n == 0
	}
	if noSurge, noneUnavailable := isZero("maxSurge", s.MaxSurge), isZero("maxUnavailable", s.MaxUnavailable); noSurge && noneUnavailable {
		errs = append(errs, field.Invalid(at.Child("maxUnavailable"), 0, "must not be 0 while maxSurge is, or no pod could be replaced"))
	}
	return errs
}

func offloading(kv *v1alpha2.KVCacheOffloadingSpec, at *field.Path) (errs field.ErrorList) {
	if kv == nil {
		return nil
	}
	if errs = admit.Bytes(at.Child("cpu"), kv.CPU); kv.CPU.Sign() < 0 || (kv.CPU.IsZero() && len(kv.Secondary) > 0) {
		errs = append(errs, field.Required(at.Child("cpu"), "give an amount such as 8Gi, since blocks reach the other tiers through it"))
	}
	if policies := []string{"", "lru", "arc"}; !slices.Contains(policies, kv.EvictionPolicy) {
		errs = append(errs, field.NotSupported(at.Child("evictionPolicy"), kv.EvictionPolicy, policies[1:]))
	}
	if len(kv.Secondary) > maxTiers {
		return append(errs, field.TooMany(at.Child("secondary"), len(kv.Secondary), maxTiers))
	}
	for i, tier := range kv.Secondary {
		errs = append(errs, fileSystem(tier.FileSystem, at.Child("secondary").Index(i).Child("fileSystem"))...)
	}
	return errs
}

func fileSystem(fs *v1alpha2.FileSystemTier, at *field.Path) field.ErrorList {
	switch {
	case fs == nil || (fs.EmptyDir == nil && fs.PVC == nil):
		return field.ErrorList{field.Required(at, "give it emptyDir or pvc")}
	case fs.EmptyDir != nil && fs.PVC != nil:
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, "emptyDir and pvc exclude each other; remove one")}
	case fs.EmptyDir != nil && fs.EmptyDir.Size.Sign() <= 0:
		return field.ErrorList{field.Required(at.Child("emptyDir", "size"), "give an amount such as 20Gi")}
	case fs.EmptyDir != nil:
		return admit.Bytes(at.Child("emptyDir", "size"), fs.EmptyDir.Size)
	case fs.PVC.Spec == nil && fs.PVC.Ref == nil:
		return field.ErrorList{field.Required(at.Child("pvc"), "give it spec or ref")}
	case fs.PVC.Spec != nil && fs.PVC.Ref != nil:
		return field.ErrorList{field.Invalid(at.Child("pvc"), field.OmitValueType{}, "spec and ref exclude each other; remove one")}
	case fs.PVC.Ref != nil && strings.TrimSpace(fs.PVC.Ref.Name) == "":
		return field.ErrorList{field.Required(at.Child("pvc", "ref", "name"), "name a claim")}
	case fs.PVC.Ref != nil && slices.Contains(strings.Split(fs.PVC.Ref.Path, "/"), ".."):
		return field.ErrorList{field.Invalid(at.Child("pvc", "ref", "path"), fs.PVC.Ref.Path, `must have no ".."`)}
	}
	return nil
}
