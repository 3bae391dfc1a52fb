package apply

import "sigs.k8s.io/controller-runtime/pkg/client"

// Unsettle marks a copy of a stored child so that a pass applies it even if nothing has changed.
// That is how a rehearsal learns what is wanted of each child.
func Unsettle(child client.Object) {
	if annotations := child.GetAnnotations(); annotations[hashAnnotation] != "" {
		annotations[hashAnnotation] = "unsettled"
		child.SetAnnotations(annotations)
	}
}

// IsApplied reports whether Berth has ever applied a child.
func IsApplied(child client.Object) bool { return child.GetAnnotations()[hashAnnotation] != "" }
