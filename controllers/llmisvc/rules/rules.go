// Package rules says what is wrong with the spec of an LLMInferenceService, and what has no effect.
package rules

import (
	"fmt"
	"strings"

	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/serving/podspec"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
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
		errs = append(errs, labels(w.Labels, at.Child("labels"))...)
	})
	if p := spec.Prefill; p != nil && actuator(p) != "" && actuator(&spec.WorkloadSpec) != "" && actuator(p) != actuator(&spec.WorkloadSpec) {
		errs = append(errs, field.Invalid(root.Child("prefill", "scaling", "wva"), actuator(p), "must be what spec.scaling.wva uses, which is "+actuator(&spec.WorkloadSpec)))
	}
	return append(append(errs, containers(spec)...), router(spec)...)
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
		if strings.HasPrefix(adapter.URI, "oci://") {
			errs = append(errs, field.Invalid(at.Index(i).Child("uri"), adapter.URI, "an adapter cannot be an image; keep it in a bucket, on the Hub or on a claim"))
		}
		switch name := strings.TrimSpace(ptr.Deref(adapter.Name, "")); {
		case name == "":
			errs = append(errs, field.Required(at.Index(i).Child("name"), "clients choose an adapter by its name"))
		case taken.Has(name):
			errs = append(errs, field.Invalid(at.Index(i).Child("name"), name, "must differ from the names of the model and the other adapters"))
		default:
			taken.Insert(name)
		}
	}
	return errs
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

const maxParallelSize = 4096

func parallelism(w *v1alpha2.WorkloadSpec, parent *field.Path, partial bool) (errs field.ErrorList) {
	p, at := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{}), parent.Child("parallelism")
	hasData := p.Data != nil || p.DataLocal != nil
	switch {
	case max(ptr.Deref(p.Tensor, 0), ptr.Deref(p.Pipeline, 0), ptr.Deref(p.Data, 0)) > maxParallelSize:
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, fmt.Sprintf("tensor, pipeline and data may each be at most %d", maxParallelSize)))
	case p.Pipeline != nil && hasData:
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, "pipeline excludes data and dataLocal; remove one or the other"))
	case p.Data != nil && p.DataLocal != nil:
		if *p.DataLocal > 0 && *p.Data%*p.DataLocal != 0 {
			errs = append(errs, field.Invalid(at.Child("data"), *p.Data, fmt.Sprintf("must be a multiple of dataLocal, which is %d", *p.DataLocal)))
		}
	case partial:
	case p.Data != nil:
		errs = append(errs, field.Invalid(at.Child("dataLocal"), field.OmitValueType{}, "data needs dataLocal, the number of ranks in each pod"))
	case p.DataLocal != nil:
		errs = append(errs, field.Invalid(at.Child("data"), field.OmitValueType{}, "dataLocal needs data, the number of ranks in all"))
	case w.Worker != nil && p.Pipeline == nil:
		errs = append(errs, field.Invalid(parent.Child("worker"), field.OmitValueType{}, "needs parallelism.pipeline, or parallelism.data and dataLocal"))
	}
	return errs
}

// GroupSize returns the number of pods in each copy of a workload that has workers, its leader included.
func GroupSize(w *v1alpha2.WorkloadSpec) int32 {
	p := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{})
	if p.Data != nil {
		return max(1, *p.Data/max(1, ptr.Deref(p.DataLocal, 1)))
	}
	return ptr.Deref(p.Pipeline, 1)
}

// Update refuses a change to the size of a group. Pods of two sizes could not serve together.
func Update(old, now *compose.Spec) (errs field.ErrorList) {
	check := func(old, now *v1alpha2.WorkloadSpec, at *field.Path) {
		if old == nil || now == nil || (old.Worker == nil && now.Worker == nil) || GroupSize(old) == GroupSize(now) {
			return
		}
		errs = append(errs, &field.Error{Type: field.ErrorTypeNotSupported, Field: at.Child("parallelism").String(), BadValue: GroupSize(now),
			Detail: fmt.Sprintf("the number of pods in a group must stay %d; create a new service for another size", GroupSize(old))})
	}
	check(&old.WorkloadSpec, &now.WorkloadSpec, root)
	check(old.Prefill, now.Prefill, root.Child("prefill"))
	return errs
}
