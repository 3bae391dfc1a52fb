// Package conversion converts between the two versions of LLMInferenceService and its Config, and
// moves stored objects to the newer one.
//
// It edits JSON rather than Go types, so that it keeps what it does not know, and so that one
// mistyped object cannot fail the conversion of a whole list.
package conversion

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// What one version has no field for waits in an annotation.
const (
	modelCriticality   = "internal.serving.kserve.io/model-criticality"
	adapterCriticality = "internal.serving.kserve.io/lora-criticalities"
	furtherPorts       = "berth.serving.kserve.io/further-target-ports"
	newerFields        = "berth.serving.kserve.io/v1alpha2-fields"
)

var criticalities = []string{"Critical", "Standard", "Sheddable"}

type object = map[string]any

// Convert returns a service or a config, given as JSON, in the given API version.
func Convert(data []byte, apiVersion string) ([]byte, error) {
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &u.Object); err != nil {
		return nil, err
	}
	notes := annotations(u.GetAnnotations())
	if notes == nil {
		notes = annotations{}
	}
	model, pool := child(u.Object, "spec", "model"), child(u.Object, "spec", "router", "scheduler", "pool", "spec")
	switch old, current := v1alpha1.GroupVersion.String(), v1alpha2.GroupVersion.String(); {
	case u.GetAPIVersion() == apiVersion:
		return data, nil
	case u.GetAPIVersion() == old && apiVersion == current:
		notes.stowCriticalities(model)
		notes.raisePool(pool)
		notes.restoreNewerFields(child(u.Object, "spec"))
		spellQuantities(child(u.Object, "spec"))
	case u.GetAPIVersion() == current && apiVersion == old:
		notes.restoreCriticalities(model)
		notes.lowerPool(pool)
		notes.stowNewerFields(child(u.Object, "spec"))
	default:
		return nil, fmt.Errorf("cannot convert %s to %s", u.GetAPIVersion(), apiVersion)
	}
	if len(notes) == 0 {
		notes = nil
	}
	u.SetAnnotations(notes)
	u.SetAPIVersion(apiVersion)
	return json.Marshal(u.Object)
}

// child returns the object at a path, or nil.
func child(parent object, path ...string) object {
	for _, key := range path {
		parent, _ = parent[key].(object)
	}
	return parent
}

// move renames a field, if it is there.
func move(o object, from, to string, change func(any) any) {
	if value, found := o[from]; found {
		delete(o, from)
		if value = change(value); value != nil {
			o[to] = value
		}
	}
}

func same(value any) any { return value }

func wrap(key string) func(any) any { return func(value any) any { return object{key: value} } }

func unwrap(key string) func(any) any {
	return func(value any) any {
		o, _ := value.(object)
		return o[key]
	}
}

func list(parent object, key string) []any {
	items, _ := parent[key].([]any)
	return items
}

func adapters(model object) []any { return list(child(model, "lora"), "adapters") }

// spellQuantities writes the resources of containers as Kubernetes does, so that 4 becomes "4".
// Typed clients of v1alpha2 have always found strings there.
func spellQuantities(spec object) {
	for _, parent := range []object{spec, child(spec, "prefill"), child(spec, "router", "scheduler")} {
		for _, pod := range []object{child(parent, "template"), child(parent, "worker")} {
			for _, item := range slices.Concat(list(pod, "containers"), list(pod, "initContainers")) {
				container, _ := item.(object)
				for _, amounts := range []object{child(container, "resources", "limits"), child(container, "resources", "requests")} {
					for name, amount := range amounts {
						if quantity, err := serving.ParseQuantity(fmt.Sprint(amount)); err == nil {
							amounts[name] = quantity.String()
						}
					}
				}
			}
		}
	}
}

type annotations map[string]string

func (a annotations) setJSON(key string, value any) {
	data, _ := json.Marshal(value) // it came from JSON
	a[key] = string(data)
}

func (a annotations) stowCriticalities(model object) {
	if value, found := model["criticality"].(string); found {
		a[modelCriticality] = value
		delete(model, "criticality")
	}
	byIndex := map[string]string{}
	for i, item := range adapters(model) {
		adapter, _ := item.(object)
		if value, found := adapter["criticality"].(string); found {
			byIndex[strconv.Itoa(i)] = value
			delete(adapter, "criticality")
		}
	}
	if len(byIndex) > 0 {
		a.setJSON(adapterCriticality, byIndex)
	}
}

// restoreCriticalities leaves an annotation in place if it no longer fits the spec.
func (a annotations) restoreCriticalities(model object) {
	if value := a[modelCriticality]; model != nil && slices.Contains(criticalities, value) {
		model["criticality"] = value
		delete(a, modelCriticality)
	}
	var byIndex map[int]string
	all := adapters(model)
	if json.Unmarshal([]byte(a[adapterCriticality]), &byIndex) != nil || len(byIndex) == 0 {
		return
	}
	for i := range byIndex {
		if i < 0 || i >= len(all) {
			return
		} else if _, isObject := all[i].(object); !isObject {
			return
		}
	}
	for i, value := range byIndex {
		all[i].(object)["criticality"] = value
	}
	delete(a, adapterCriticality)
}

func (a annotations) raisePool(pool object) {
	var further []int64
	_ = json.Unmarshal([]byte(a[furtherPorts]), &further) // it is usually absent
	delete(a, furtherPorts)
	move(pool, "selector", "selector", wrap("matchLabels"))
	move(pool, "targetPortNumber", "targetPorts", func(first any) any {
		ports := []any{object{"number": first}}
		for _, number := range further {
			if number != first {
				ports = append(ports, object{"number": number})
			}
		}
		return ports
	})
	move(pool, "extensionRef", "endpointPickerRef", same)
	move(child(pool, "endpointPickerRef"), "portNumber", "port", wrap("number"))
}

func (a annotations) lowerPool(pool object) {
	move(pool, "selector", "selector", unwrap("matchLabels"))
	move(pool, "targetPorts", "targetPortNumber", func(value any) any {
		ports, _ := value.([]any)
		if len(ports) == 0 {
			return nil
		}
		for i := range ports {
			ports[i] = unwrap("number")(ports[i])
		}
		if len(ports) > 1 {
			a.setJSON(furtherPorts, ports[1:])
		}
		return ports[0]
	})
	move(pool, "endpointPickerRef", "extensionRef", same)
	move(child(pool, "extensionRef"), "port", "portNumber", unwrap("number"))
}
