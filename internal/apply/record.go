package apply

import (
	"cmp"
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A child has one of these. Each is a hash of what was last written, which reveals fields that are no longer wanted.
const (
	appliedAnnotation = "berth.serving.kserve.io/applied-hash"
	// createdAnnotation also says that no apply owns the child's fields yet.
	createdAnnotation = "berth.serving.kserve.io/created-hash"
)

// record puts r's hash in its object, under one of the two keys.
func (r request) record(key string) {
	annotations := map[string]string{}
	maps.Copy(annotations, r.obj.GetAnnotations())
	delete(annotations, createdAnnotation)
	delete(annotations, appliedAnnotation)
	annotations[key] = r.hash
	r.obj.SetAnnotations(annotations)
}

func recordedHash(child client.Object) string {
	return cmp.Or(child.GetAnnotations()[appliedAnnotation], child.GetAnnotations()[createdAnnotation])
}

// IsWritten reports whether Berth has ever created or applied a child.
func IsWritten(child client.Object) bool { return recordedHash(child) != "" }

// Unsettle marks a copy of a stored child so that a pass applies it even if nothing has changed.
// That is how a rehearsal learns what is wanted of each child.
func Unsettle(child client.Object) {
	if IsWritten(child) {
		request{obj: child, hash: "unsettled"}.record(appliedAnnotation)
	}
}
