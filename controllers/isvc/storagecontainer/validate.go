// Package storagecontainer validates ClusterStorageContainers.
package storagecontainer

import (
	"context"
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/admit"
)

// Validator returns the webhook.
func Validator() *admission.Webhook {
	return admit.Validator(func(_ context.Context, _, c *v1alpha1.ClusterStorageContainer) (admit.Verdict, error) {
		return validate(&c.Spec, field.NewPath("spec")), nil
	})
}

func validate(spec *v1alpha1.StorageContainerSpec, at *field.Path) (v admit.Verdict) {
	if t := spec.WorkloadType; t != v1alpha1.InitContainer && t != v1alpha1.LocalModelDownloadJob {
		v.Errors = append(v.Errors, field.NotSupported(at.Child("workloadType"), t,
			[]v1alpha1.WorkloadType{v1alpha1.InitContainer, v1alpha1.LocalModelDownloadJob}))
	}
	for i, format := range spec.SupportedURIFormats {
		at := at.Child("supportedUriFormats").Index(i)
		switch _, err := regexp.Compile(format.Regex); {
		case format.Prefix != "" && format.Regex != "":
			v.Warnings = append(v.Warnings, at.Child("regex").String()+" has no effect beside a prefix; give it an entry of its own")
		case format.Prefix == "" && format.Regex == "":
			v.Errors = append(v.Errors, field.Required(at, "set prefix or regex"))
		case err != nil:
			v.Errors = append(v.Errors, field.Invalid(at.Child("regex"), format.Regex, err.Error()))
		}
	}
	return v
}
