package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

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

// PresetMarker is in the command of Berth's own presets, whose script can spread one rank over several pods.
const PresetMarker = "--end-of-preset"

// GroupSize returns the number of pods in each copy of a workload that has workers, its leader included.
func GroupSize(w *v1alpha2.WorkloadSpec) int32 {
	p := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{})
	if p.Data != nil {
		return max(1, *p.Data/max(1, ptr.Deref(p.DataLocal, 1))) * podsPerRank(w)
	}
	return ptr.Deref(p.Pipeline, 1) * podsPerRank(w)
}

// podsPerRank is above 1 if the tensor ranks of one stage or data rank need more GPUs than a pod has.
func podsPerRank(w *v1alpha2.WorkloadSpec) int32 {
	p, server := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{}), serverOf(w)
	tensor, gpus := ptr.Deref(p.Tensor, 1), gpusOf(server)
	if w.Worker == nil || gpus == 0 || tensor <= gpus || tensor%gpus != 0 || ptr.Deref(p.DataLocal, 1) > 1 ||
		(len(server.Command) > 0 && !slices.Contains(server.Command, PresetMarker)) {
		return 1
	}
	return tensor / gpus
}

// serverOf returns the container main of a workload's first pod, which is empty if there is none.
func serverOf(w *v1alpha2.WorkloadSpec) *corev1.Container {
	pod := ptr.Deref(cmp.Or(w.Template, w.Worker), corev1.PodSpec{})
	return cmp.Or(podspec.Container(pod.Containers, "main"), &corev1.Container{})
}

// gpusOf returns zero if a container asks for none by number.
func gpusOf(c *corev1.Container) (count int32) {
	for name, limit := range c.Resources.Limits {
		if strings.HasSuffix(string(name), "/gpu") {
			count = max(count, int32(min(limit.Value(), maxParallelSize)))
		}
	}
	return count
}

// gpuWarning says so if a pod has fewer GPUs than it runs ranks.
func gpuWarning(w *v1alpha2.WorkloadSpec, at *field.Path) []string {
	p := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{})
	ranks := int64(ptr.Deref(p.Tensor, 1))
	if w.Worker == nil {
		ranks *= int64(ptr.Deref(p.Pipeline, 1)) * int64(ptr.Deref(p.Data, 1))
	} else {
		ranks = ranks * int64(ptr.Deref(p.DataLocal, 1)) / int64(podsPerRank(w))
	}
	if gpus := gpusOf(serverOf(w)); gpus > 0 && ranks > int64(gpus) {
		return []string{fmt.Sprintf("%s puts %d ranks in each pod, which has %d GPUs; give it more, or add worker with a tensor that is a multiple of them and a dataLocal of 1", at, ranks, gpus)}
	}
	return nil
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
