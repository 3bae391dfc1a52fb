package render

import (
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/base/names"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A service that has a canary runs everything that takes part in a request twice: decode, prefill, the
// picker and the pool. The second slot's names and labels end in alternateSuffix, so no selector spans both.
const alternateSuffix = "-alt"

// In returns a copy that renders for a slot.
func (res *Resolved) In(slot int) *Resolved {
	other := *res
	other.Slot = slot
	return &other
}

// inSlot returns the slot's form of a name or of a label's value.
func (res *Resolved) inSlot(name string) string {
	if res.Slot == 0 {
		return name
	}
	return names.Label(name, alternateSuffix)
}

// servingValue is that of servingLabel on the slot's pods.
func (res *Resolved) servingValue() string {
	if rules.SharesPods(res.Spec) {
		return "workload"
	}
	return res.inSlot("workload")
}

// In returns a copy of the workload that renders for a slot.
func (w *Workload) In(slot int) *Workload {
	other, first := *w, w.Resolved.In(0)
	if other.Resolved = w.Resolved.In(slot); slot == 0 {
		return &other
	}
	deployment, group := w.names(alternateSuffix)
	if other.Name, other.Pods = deployment, nil; w.IsGroup() {
		other.Name = group
	}
	// Presets and owners write these names into flags and variables.
	var renames []string
	if compose.Scheduler(first.Spec) != nil {
		renames = []string{first.PoolName(), other.Resolved.PoolName(), first.PickerName(), other.Resolved.PickerName()}
	}
	for _, pod := range w.Pods {
		moved := *pod
		moved.Template = *pod.Template.DeepCopy()
		if moved.Template.Labels[ComponentLabel] += alternateSuffix; moved.Template.Labels[servingLabel] == "workload" {
			moved.Template.Labels[servingLabel] = other.Resolved.servingValue()
		}
		rename(&moved.Template.Spec, strings.NewReplacer(renames...))
		other.Pods = append(other.Pods, &moved)
	}
	return &other
}

func rename(pod *corev1.PodSpec, renamer *strings.Replacer) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, line := range [][]string{c.Command, c.Args} {
			for i := range line {
				line[i] = renamer.Replace(line[i])
			}
		}
		for i := range c.Env {
			c.Env[i].Value = renamer.Replace(c.Env[i].Value)
		}
	}
}

// Split gives the canary its share of what a route sends to the service alone.
func (res *Resolved) Split(route *gatewayv1.HTTPRoute, traffic engine.Traffic) {
	if len(traffic.Split) < 2 {
		return
	}
	for i, rule := range route.Spec.Rules {
		if len(rule.BackendRefs) != 1 {
			continue
		}
		stable, canary := rule.BackendRefs[0], *rule.BackendRefs[0].DeepCopy()
		switch name := string(stable.Name); {
		case isPool(&stable.BackendObjectReference) && name == res.PoolName():
			canary.Name = gatewayv1.ObjectName(res.In(1 - res.Slot).PoolName())
		case !isPool(&stable.BackendObjectReference) && name == res.ServiceName():
			stable.Name, canary.Name = gatewayv1.ObjectName(traffic.Split[0].Service.Name), gatewayv1.ObjectName(traffic.Split[1].Service.Name)
		default:
			continue
		}
		stable.Weight, canary.Weight = new(int32(traffic.Split[0].Percent)), new(int32(traffic.Split[1].Percent))
		route.Spec.Rules[i].BackendRefs = []gatewayv1.HTTPBackendRef{stable, canary}
	}
}
