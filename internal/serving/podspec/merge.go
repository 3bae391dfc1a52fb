// Package podspec merges and edits pod specs.
package podspec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// MergeContainer lays over on top of base as a strategic merge patch, and returns a new container.
// Where a plain patch would give an invalid container, what over says wins: a probe gets one
// handler, a variable one source, and no request exceeds its limit.
func MergeContainer(base, over corev1.Container) (corev1.Container, error) {
	base = *base.DeepCopy()
	if over.Name == "" {
		over.Name = base.Name
	}
	for i, env := range base.Env {
		if EnvVar(&over, env.Name) != nil {
			base.Env[i] = corev1.EnvVar{Name: env.Name}
		}
	}
	AvoidConflicts(&base, &over)
	return merge(base, over)
}

// AvoidConflicts prepares two containers for a merge, so that each probe of the result has one
// handler, and no request exceeds its limit.
func AvoidConflicts(base, over *corev1.Container) {
	yieldHandler(base.LivenessProbe, over.LivenessProbe)
	yieldHandler(base.ReadinessProbe, over.ReadinessProbe)
	yieldHandler(base.StartupProbe, over.StartupProbe)
	over.Resources = FillResources(over.Resources, base.Resources)
}

// yieldHandler clears base's handler if over has one of another type.
func yieldHandler(base, over *corev1.Probe) {
	if base == nil || over == nil || over.ProbeHandler == (corev1.ProbeHandler{}) {
		return
	}
	if base.HTTPGet == nil || over.HTTPGet == nil {
		base.ProbeHandler = corev1.ProbeHandler{}
	}
}

// MergePod lays over on top of base as a strategic merge patch, and returns a new spec. A volume
// in over replaces the one of the same name. Containers are not merged: the result has none.
func MergePod(base, over corev1.PodSpec) (corev1.PodSpec, error) {
	base.Containers, over.Containers = nil, nil
	base.Volumes = slices.DeleteFunc(slices.Clone(base.Volumes), func(v corev1.Volume) bool {
		return slices.ContainsFunc(over.Volumes, func(o corev1.Volume) bool { return o.Name == v.Name })
	})
	return merge(base, over)
}

func merge[T any](base, over T) (merged T, err error) {
	original, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&base)
	if err != nil {
		return merged, err
	}
	patch, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&over)
	if err != nil {
		return merged, err
	}
	result, err := strategicpatch.StrategicMergeMapPatch(original, patch, merged)
	if err != nil {
		return merged, err
	}
	return merged, runtime.DefaultUnstructuredConverter.FromUnstructured(result, &merged)
}

// FillResources returns given, completed from defaults. A default gives way to the other half of
// its pair, so a request above the default limit raises that limit.
func FillResources(given, defaults corev1.ResourceRequirements) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Limits:   fill(given.Limits, defaults.Limits, given.Requests, +1),
		Requests: fill(given.Requests, defaults.Requests, given.Limits, -1),
		Claims:   given.Claims,
	}
}

// fill completes one half of the pairs. It takes the other half's value where that compares with
// the default as conflict says.
func fill(given, defaults, other corev1.ResourceList, conflict int) corev1.ResourceList {
	if len(defaults) == 0 {
		return given
	}
	filled := maps.Clone(defaults)
	for name, value := range defaults {
		// Extended resources such as GPUs, and huge pages, must have request and limit equal.
		exact := strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		if counterpart, set := other[name]; set && (exact || counterpart.Cmp(value) == conflict) {
			filled[name] = counterpart
		}
	}
	maps.Copy(filled, given)
	return filled
}
