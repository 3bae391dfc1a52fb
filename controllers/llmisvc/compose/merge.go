package compose

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/internal/base/overlay"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// Merge lays over on top of base, and returns a spec that shares no memory with either. Pods merge
// as in a strategic merge patch. Elsewhere objects merge by key, and a list replaces a list.
func Merge(base, over *Spec) (*Spec, error) {
	base, over = base.DeepCopy(), over.DeepCopy()
	over.Zeros = nil
	dropDefaultRule(over)
	dropAlternatives(base, over)
	var merged [podCount]*corev1.PodSpec
	basePods, overPods := pods(base), pods(over)
	for i := range merged {
		var err error
		if merged[i], err = mergePod(take(basePods[i]), take(overPods[i])); err != nil {
			return nil, err
		}
	}
	if !reflect.DeepEqual(over, &Spec{}) {
		var err error
		if base, err = overlay.Merge(base, over); err != nil {
			return nil, err
		}
	}
	for i, place := range pods(base) {
		if place != nil {
			*place = merged[i]
		}
	}
	return base, nil
}

// dropDefaultRule removes the rule that the API server gives a route spec without rules. It matches
// every path and has no backend, and would replace the rules that its author meant to inherit.
func dropDefaultRule(spec *Spec) {
	route := routeSpec(spec)
	if rules, _ := json.Marshal(route.Rules); string(rules) == `[{"matches":[{"path":{"type":"PathPrefix","value":"/"}}]}]` {
		route.Rules = nil
	}
}

// routeSpec returns the route that a spec spells out, or an empty one.
func routeSpec(spec *Spec) *gatewayv1.HTTPRouteSpec {
	if spec.Router == nil || spec.Router.Route == nil || spec.Router.Route.HTTP == nil || spec.Router.Route.HTTP.Spec == nil {
		return &gatewayv1.HTTPRouteSpec{}
	}
	return spec.Router.Route.HTTP.Spec
}

const podCount = 6

// podPaths name the results of pods.
var podPaths = [podCount]string{"template", "worker", "prefill.template", "prefill.worker", "router.scheduler.template", "router.scheduler.tokenizer.template"}

// pods returns the places of a spec's pods. A place is nil if its parent is unset.
func pods(spec *Spec) (places [podCount]**corev1.PodSpec) {
	places[0], places[1] = &spec.Template, &spec.Worker
	if spec.Prefill != nil {
		places[2], places[3] = &spec.Prefill.Template, &spec.Prefill.Worker
	}
	if s := Scheduler(spec); s != nil {
		if places[4] = &s.Template; s.Tokenizer != nil {
			places[5] = &s.Tokenizer.Template
		}
	}
	return places
}

// EachPod visits the pods that a spec has, with their paths below spec.
func EachPod(spec *Spec, visit func(path string, pod *corev1.PodSpec)) {
	for i, place := range pods(spec) {
		if place != nil && *place != nil {
			visit(podPaths[i], *place)
		}
	}
}

func take(place **corev1.PodSpec) (pod *corev1.PodSpec) {
	if place != nil {
		pod, *place = *place, nil
	}
	return pod
}

func removeContainers(spec *Spec, names []string) {
	listed := func(c corev1.Container) bool { return slices.Contains(names, c.Name) }
	EachPod(spec, func(_ string, pod *corev1.PodSpec) {
		pod.Containers, pod.InitContainers = slices.DeleteFunc(pod.Containers, listed), slices.DeleteFunc(pod.InitContainers, listed)
	})
}

func mergePod(base, over *corev1.PodSpec) (*corev1.PodSpec, error) {
	if base == nil || over == nil {
		return cmp.Or(base, over), nil
	}
	containers, err := mergeContainers(base.Containers, over.Containers)
	if err != nil {
		return nil, err
	}
	initContainers, err := mergeContainers(base.InitContainers, over.InitContainers)
	if err != nil {
		return nil, err
	}
	base.InitContainers, over.InitContainers = nil, nil
	merged, err := podspec.MergePod(*base, *over)
	merged.Containers, merged.InitContainers = containers, initContainers
	return &merged, err
}

// mergeContainers puts the overlay's containers first, as a strategic merge does.
func mergeContainers(base, over []corev1.Container) (merged []corev1.Container, err error) {
	for _, c := range over {
		if inherited := podspec.Container(base, c.Name); inherited != nil {
			if c, err = mergeContainer(*inherited, c); err != nil {
				return nil, err
			}
		}
		merged = append(merged, c)
	}
	for _, c := range base {
		if podspec.Container(over, c.Name) == nil {
			merged = append(merged, c)
		}
	}
	return merged, nil
}

// mergeContainer lets an empty probe remove the inherited one.
func mergeContainer(base, over corev1.Container) (corev1.Container, error) {
	merged, err := podspec.MergeContainer(base, over)
	for probe, given := range map[**corev1.Probe]*corev1.Probe{
		&merged.StartupProbe: over.StartupProbe, &merged.LivenessProbe: over.LivenessProbe, &merged.ReadinessProbe: over.ReadinessProbe,
	} {
		if given != nil && *given == (corev1.Probe{}) {
			*probe = nil
		}
	}
	return merged, err
}
