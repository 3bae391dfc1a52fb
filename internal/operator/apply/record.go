package apply

import (
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// hashAnnotation records what was last written, which reveals fields that are no longer wanted.
	hashAnnotation = "berth.serving.kserve.io/applied-hash"
	// createdAnnotation records a plain create too. The first apply removes it.
	createdAnnotation = "berth.serving.kserve.io/created-hash"
)

// record puts r's hash in its object under the given keys alone.
func (r request) record(keys ...string) {
	annotations := map[string]string{}
	maps.Copy(annotations, r.obj.GetAnnotations())
	delete(annotations, createdAnnotation)
	for _, key := range keys {
		annotations[key] = r.hash
	}
	r.obj.SetAnnotations(annotations)
}

// IsWritten reports whether Berth has ever created or applied a child.
func IsWritten(child client.Object) bool { return child.GetAnnotations()[hashAnnotation] != "" }

// isOnlyCreated reports whether a child's fields still belong to Berth's plain create.
func isOnlyCreated(child client.Object) bool { return child.GetAnnotations()[createdAnnotation] != "" }

// Unsettle marks a copy of a stored child so that a pass applies it even if nothing has changed.
// That is how a rehearsal learns what is wanted of each child.
func Unsettle(child client.Object) {
	if IsWritten(child) {
		request{obj: child, hash: "unsettled"}.record(hashAnnotation)
	}
}
