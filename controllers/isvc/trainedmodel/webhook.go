package trainedmodel

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/admit"
)

const maxURI = 16 << 10

var (
	modelName = regexp.MustCompile(`^[\w-]+$`)
	// schemes are those that the sidecar downloads. A local path would expose its own files.
	schemes = []string{"s3", "gs", "https", "http", "hf", origin.FetchScheme, "hdfs", "webhdfs"}
)

// Validator returns the validating webhook.
func Validator() *admission.Webhook {
	return admit.Validator(func(_ context.Context, old, m *v1alpha1.TrainedModel) (admit.Verdict, error) {
		errs := validate(m)
		if memory := m.Spec.Model.Memory; old != nil && !memory.Equal(old.Spec.Model.Memory) && len(checkUnit(old)) == 0 {
			errs = append(errs, field.Invalid(field.NewPath("spec", "model", "memory"), memory.String(),
				fmt.Sprintf("cannot be changed from %s; delete the model and create it again", &old.Spec.Model.Memory)))
		}
		return admit.Verdict{Errors: errs}, nil
	})
}

func validate(m *v1alpha1.TrainedModel) (errs field.ErrorList) {
	if !modelName.MatchString(m.Name) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), m.Name, "may have only letters, digits, hyphens and underscores"))
	}
	if len(validation.IsDNS1035Label(hostOf(m))) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "inferenceService"), m.Spec.InferenceService, "must be the name of an InferenceService in this namespace"))
	}
	at, model := field.NewPath("spec", "model"), m.Spec.Model
	// The URI is not repeated, since it may be signed.
	if scheme, rest, _ := strings.Cut(strings.TrimSpace(model.StorageURI), "://"); !slices.Contains(schemes, scheme) || rest == "" {
		errs = append(errs, field.Invalid(at.Child("storageUri"), field.OmitValueType{}, "must be a location that starts with one of "+strings.Join(schemes, "://, ")+"://"))
	}
	if len(model.StorageURI) > maxURI {
		errs = append(errs, field.TooLong(at.Child("storageUri"), "", maxURI))
	}
	if model.Memory.Sign() < 0 {
		errs = append(errs, field.Invalid(at.Child("memory"), model.Memory.String(), "must not be negative"))
	}
	return append(errs, checkUnit(m)...)
}

// checkUnit finds a memory that was mistyped, and that may therefore be changed.
func checkUnit(m *v1alpha1.TrainedModel) field.ErrorList {
	return admit.Bytes(field.NewPath("spec", "model", "memory"), m.Spec.Model.Memory)
}

// hostOf returns the name of a model's service.
func hostOf(m *v1alpha1.TrainedModel) string { return strings.TrimSpace(m.Spec.InferenceService) }
