package conversion

import (
	"fmt"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// A place is a field that only v1alpha2 has. Its parent is nil if the spec lacks that.
type place struct {
	parent object
	field  string
}

var newerPaths = []string{
	"model.confidential", "kvCacheOffloading", "prefill.kvCacheOffloading", "router.scheduler.pool.spec.appProtocol",
	"engine", "engineProfile", "canaryTrafficPercent", "rollout",
}

// newerPlaces returns each such field by its path. An adapter goes by its name, so that a reordered list keeps its values.
func newerPlaces(spec object) map[string]place {
	places := map[string]place{}
	for _, path := range newerPaths {
		steps := strings.Split(path, ".")
		places[path] = place{child(spec, steps[:len(steps)-1]...), steps[len(steps)-1]}
	}
	for _, item := range adapters(child(spec, "model")) {
		adapter, _ := item.(object)
		places[fmt.Sprintf("model.lora.adapters[%v].confidential", adapter["name"])] = place{adapter, "confidential"}
	}
	return places
}

// stowNewerFields keeps those fields in an annotation, which a client that knows only v1alpha1 writes back unchanged.
func (a annotations) stowNewerFields(spec object) {
	stowed := object{}
	for path, at := range newerPlaces(spec) {
		// The schema puts the default protocol back.
		if value, found := at.parent[at.field]; found && fmt.Sprint(value) != "http" {
			stowed[path] = value
		}
		delete(at.parent, at.field)
	}
	if delete(a, newerFields); len(stowed) > 0 {
		a.setJSON(newerFields, stowed)
	}
}

// restoreNewerFields drops a field whose parent the client has removed.
func (a annotations) restoreNewerFields(spec object) {
	var stowed object
	_ = utiljson.Unmarshal([]byte(a[newerFields]), &stowed) // It is usually absent.
	delete(a, newerFields)
	for path, at := range newerPlaces(spec) {
		if value, found := stowed[path]; found && at.parent != nil {
			at.parent[at.field] = value
		}
	}
}
