package apply

import (
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/digest"
)

// drift returns a hash of the fields in which live lacks what r asks for, with their stored values.
// It is empty if there are none.
func drift(r request, live client.Object) string {
	var want map[string]any
	_ = json.Unmarshal(r.json, &want)                                   // It was marshalled from an object.
	got, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live) // Every API type converts.
	delete(want, "status")
	found, differs := difference(got, want)
	if !differs {
		return ""
	}
	hash, _ := digest.JSON(found) // It came from JSON.
	return hash
}

// difference returns the parts of got that are not as in want. Maps may have further keys, as defaults
// and other controllers add them. Lists and selectors may not, since an addition changes their meaning.
func difference(got, want any) (_ any, differs bool) {
	var found map[string]any
	compare := func(key string, got, want any) {
		part, differs := difference(got, want)
		if !differs && (key == "selector" || key == "nodeSelector") {
			part = got
			_, differs = difference(want, got)
		}
		if differs && found == nil {
			found = map[string]any{}
		}
		if differs {
			found[key] = part
		}
	}
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key, value := range want {
			compare(key, got[key], value)
		}
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			return got, true
		}
		for i := range want {
			compare(strconv.Itoa(i), got[i], want[i])
		}
	default:
		return got, want != nil && got != want
	}
	return found, found != nil
}
