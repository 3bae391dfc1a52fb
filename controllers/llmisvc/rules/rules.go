// Package rules says what is wrong with the spec of an LLMInferenceService, and what has no effect.
package rules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/serving/judge"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// MaxAdapters bounds a pod's init containers, of which each adapter may have one.
const MaxAdapters = 64

var root = field.NewPath("spec")

// Name checks a service's name, which starts the names of Services and is a label's value.
func Name(name string) (errs field.ErrorList) {
	if len(validation.IsDNS1035Label(name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), name,
			"must start with a letter, and have at most 63 lower-case letters, digits and hyphens; put the model's own name in spec.model.name"))
	}
	return errs
}

// Service checks a service's spec. If partial, configs may still supply what it lacks.
func Service(spec *compose.Spec, partial bool) field.ErrorList {
	errs := model(spec, partial)
	if len(spec.BaseRefs) > compose.MaxBaseRefs {
		errs = append(errs, field.TooMany(root.Child("baseRefs"), len(spec.BaseRefs), compose.MaxBaseRefs))
	}
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, at *field.Path) {
		errs = append(errs, parallelism(w, at, partial)...)
		errs = append(errs, scaling(w, at)...)
		errs = append(errs, rolloutStrategy(w.RolloutStrategy, at.Child("rolloutStrategy"))...)
		errs = append(errs, offloading(w.KVCacheOffloading, at.Child("kvCacheOffloading"))...)
		errs = append(errs, labels(w.Labels, at.Child("labels"))...)
	})
	if p := spec.Prefill; p != nil && actuator(p) != "" && actuator(&spec.WorkloadSpec) != "" && actuator(p) != actuator(&spec.WorkloadSpec) {
		errs = append(errs, field.Invalid(root.Child("prefill", "scaling", "wva"), actuator(p), "must be what spec.scaling.wva uses, which is "+actuator(&spec.WorkloadSpec)))
	}
	return slices.Concat(errs, containers(spec), router(spec, partial), engineName(spec), judge.Validate(spec.Rollout, rolloutPath))
}

// Config checks a config's spec, apart from its templates.
func Config(spec *compose.Spec) field.ErrorList {
	errs := append(containers(spec), schedulerReplicas(spec)...)
	if len(spec.BaseRefs) > 0 {
		errs = append(errs, field.Forbidden(root.Child("baseRefs"), "a config cannot inherit; list both configs in the service's baseRefs"))
	}
	return errs
}

func eachWorkload(spec *compose.Spec, visit func(*v1alpha2.WorkloadSpec, *field.Path)) {
	visit(&spec.WorkloadSpec, root)
	if spec.Prefill != nil {
		visit(spec.Prefill, root.Child("prefill"))
	}
}

// Downloads reports whether it is Berth that puts the model into the pods.
func Downloads(spec *compose.Spec) bool {
	return spec.StorageInitializer == nil || ptr.Deref(spec.StorageInitializer.Enabled, true)
}

// Adapters returns a spec's LoRA adapters.
func Adapters(spec *compose.Spec) []v1alpha2.LLMModelSpec {
	return ptr.Deref(spec.Model.LoRA, v1alpha2.LoRASpec{}).Adapters
}

func model(spec *compose.Spec, partial bool) (errs field.ErrorList) {
	at := root.Child("model")
	if name := strings.TrimSpace(ptr.Deref(spec.Model.Name, "")); strings.HasPrefix(name, "-") {
		errs = append(errs, field.Invalid(at.Child("name"), name, "must not start with a hyphen, since the server would take it for a flag"))
	}
	errs = append(errs, confidential(spec).Errors...)
	if !Downloads(spec) {
		return errs
	}
	if !partial || spec.Model.URI != "" {
		errs = append(errs, uri(spec.Model.URI, at.Child("uri"))...)
	}
	adapters, at := Adapters(spec), at.Child("lora", "adapters")
	if len(adapters) > MaxAdapters {
		return append(errs, field.TooMany(at, len(adapters), MaxAdapters))
	}
	taken := sets.New(ptr.Deref(spec.Model.Name, ""))
	for i, adapter := range adapters {
		errs = append(errs, uri(adapter.URI, at.Index(i).Child("uri"))...)
		if modelmount.IsImage(adapter.URI) {
			errs = append(errs, field.Invalid(at.Index(i).Child("uri"), adapter.URI, "an adapter cannot be an image that is mounted; write oci+fetch://, or keep it in a bucket, on the Hub or on a claim"))
		}
		switch name := strings.TrimSpace(ptr.Deref(adapter.Name, "")); {
		case name == "":
			errs = append(errs, field.Required(at.Index(i).Child("name"), "clients choose an adapter by its name"))
		case name == "." || name == "..":
			errs = append(errs, field.Invalid(at.Index(i).Child("name"), name, "must be more than dots"))
		case taken.Has(name):
			errs = append(errs, field.Invalid(at.Index(i).Child("name"), name, "must differ from the names of the model and the other adapters"))
		default:
			taken.Insert(name)
		}
	}
	return errs
}

func confidential(spec *compose.Spec) admit.Verdict {
	given := modelmount.Decryption(spec.Model.Confidential)
	if given != nil && strings.Contains(given.ResourceID, "{{") {
		return admit.Verdict{}
	}
	return modelmount.CheckConfidential(given, root.Child("model", "confidential"), spec.Model.URI)
}

// uri leaves the value out of its message, since a URL may carry a signature.
func uri(text string, at *field.Path) field.ErrorList {
	if strings.Contains(text, "://") || strings.Contains(text, "{{") {
		return admit.URI(at, text)
	}
	return field.ErrorList{field.Invalid(at, field.OmitValueType{}, "must be a URI such as hf://owner/name, s3://bucket/path or pvc://claim/path")}
}

func labels(given map[string]string, at *field.Path) field.ErrorList {
	plain := map[string]string{}
	for key, value := range given {
		if !strings.Contains(value, "{{") {
			plain[key] = value
		}
	}
	return metav1validation.ValidateLabels(plain, at)
}

func containers(spec *compose.Spec) (errs field.ErrorList) {
	compose.EachPod(spec, func(path string, pod *corev1.PodSpec) {
		for i, c := range pod.Containers {
			errs = append(errs, podspec.ValidateMemory(&c, root.Child(path, "containers").Index(i))...)
			if c.Name == "" {
				errs = append(errs, field.Required(root.Child(path, "containers").Index(i).Child("name"), `use "main" to change the preset's container`))
			}
		}
	})
	return errs
}
