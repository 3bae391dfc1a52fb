package apply

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// drifted reports whether live may lack something that r asks for. When in doubt it says yes,
// which costs one apply that changes nothing.
func drifted(r request, live client.Object) bool {
	var want map[string]any
	if json.Unmarshal(r.json, &want) != nil {
		return true
	}
	delete(want, "status")
	got, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	return err != nil || !contains(got, want)
}

// contains reports whether got has all of want. Maps may have further keys, as defaults and other
// controllers add them. Lists and selectors may not, since an addition changes their meaning.
func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key, value := range want {
			if !contains(got[key], value) {
				return false
			}
			if (key == "selector" || key == "nodeSelector") && !contains(value, got[key]) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			return false
		}
		for i := range want {
			if !contains(got[i], want[i]) {
				return false
			}
		}
		return true
	}
	return want == nil || got == want
}
