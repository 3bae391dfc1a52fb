package servingruntime

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// Validator returns the webhook for one of the two kinds of runtime.
func Validator[T any, P admit.Object[T]](cache client.Reader, store *settings.Store) *admission.Webhook {
	return admit.Validator(func(ctx context.Context, old, obj P) (admit.Verdict, error) {
		r, _ := From(obj)
		cfg, err := store.Get(ctx)
		if err != nil {
			return admit.Verdict{}, err
		}
		others, err := List(ctx, cache, r.Namespace)
		verdict := Validate(r, others, cfg)
		if old != nil {
			if before, _ := From(old); before.Spec.WorkerSpec != nil && r.Spec.WorkerSpec == nil && !ptr.Deref(r.Spec.Disabled, false) {
				verdict.Errors = append(verdict.Errors, field.Forbidden(field.NewPath("spec", "workerSpec"),
					"cannot be removed, since multi-node services rely on it; create another runtime"))
			}
		}
		return verdict, err
	})
}

// Validate checks r by itself and against the other runtimes. A disabled runtime always passes.
func Validate(r Runtime, others []Runtime, cfg *settings.Settings) (v admit.Verdict) {
	if ptr.Deref(r.Spec.Disabled, false) {
		return v
	}
	spec := field.NewPath("spec")
	v.Errors = slices.Concat(
		validateContainers(r.Spec.Containers, spec.Child("containers")),
		validatePriorities(r, others, spec.Child("supportedModelFormats")),
		validateWorker(r.Spec, cfg, spec),
	)
	if r.Spec.HostIPC {
		v.Warnings = append(v.Warnings, "spec.hostIPC has no effect; set hostIPC on the service's predictor")
	}
	return v
}

func validateContainers(containers []corev1.Container, at *field.Path) field.ErrorList {
	errs := podspec.ValidateContainers(containers, at)
	for i, c := range containers {
		if c.Name == "" {
			errs = append(errs, field.Required(at.Index(i).Child("name"), "name the model server kserve-container"))
		}
	}
	return errs
}

func validatePriorities(r Runtime, others []Runtime, at *field.Path) (errs field.ErrorList) {
	first := map[string]*int32{}
	for i, f := range r.Spec.SupportedModelFormats {
		if !ptr.Deref(f.AutoSelect, false) {
			continue
		}
		at, priority := at.Index(i).Child("priority"), ptr.Deref(f.Priority, 0)
		if earlier, seen := first[f.Name]; !seen {
			first[f.Name] = f.Priority
		} else if earlier != nil && f.Priority != nil && *earlier != priority {
			errs = append(errs, field.Invalid(at, priority, fmt.Sprintf("must equal that of the other %s entries, which is %d", f.Name, *earlier)))
		}
		var rivals []string
		for _, other := range others {
			if competes(r, other) && slices.ContainsFunc(other.Spec.SupportedModelFormats, func(o v1alpha1.SupportedModelFormat) bool { return ties(f, o) }) {
				rivals = append(rivals, other.String())
			}
		}
		if len(rivals) > 0 {
			errs = append(errs, field.Invalid(at, priority, fmt.Sprintf("%s auto-selects %s with the same priority; choose another", slices.Min(rivals), f.Name)))
		}
	}
	return errs
}

// competes reports whether one service could have both runtimes as equal candidates.
func competes(a, b Runtime) bool {
	return a.Namespace == b.Namespace && a.Name != b.Name && !ptr.Deref(b.Spec.Disabled, false) &&
		ptr.Deref(a.Spec.MultiModel, false) == ptr.Deref(b.Spec.MultiModel, false) &&
		slices.ContainsFunc(a.Spec.ProtocolVersions, func(p string) bool { return slices.Contains(b.Spec.ProtocolVersions, p) })
}

func ties(a, b v1alpha1.SupportedModelFormat) bool {
	return ptr.Deref(b.AutoSelect, false) && strings.EqualFold(a.Name, b.Name) && ptr.Equal(a.Version, b.Version) &&
		a.Priority != nil && ptr.Equal(a.Priority, b.Priority)
}
