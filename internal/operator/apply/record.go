package apply

import (
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// hashAnnotation records what was last written, which shows when a field is no longer wanted.
	hashAnnotation = "berth.serving.kserve.io/applied-hash"
	// OwnerAnnotation is "Kind/name". It still names a child's owner after a restore has dropped the reference.
	OwnerAnnotation = "berth.serving.kserve.io/owner"
	// createdAnnotation is on the children that Berth 0.2 made with a plain create, until their first apply.
	createdAnnotation = "berth.serving.kserve.io/created-hash"
)

// record puts r's hash and owner in its object.
func (r request) record() {
	kind, name := OwnerOf(r.obj)
	annotations := labels.Merge(r.obj.GetAnnotations(), labels.Set{hashAnnotation: r.hash, OwnerAnnotation: kind + "/" + name})
	delete(annotations, createdAnnotation)
	r.obj.SetAnnotations(annotations)
}

// OwnerOf returns the resource that a child belongs to, or nothing.
func OwnerOf(child client.Object) (kind, name string) {
	if controller := metav1.GetControllerOfNoCopy(child); controller != nil {
		return controller.Kind, controller.Name
	}
	kind, name, _ = strings.Cut(child.GetAnnotations()[OwnerAnnotation], "/")
	return kind, name
}

// Owns reports whether child is owner's. That includes an orphan that Berth once wrote, as a restore
// or `kubectl delete --cascade=orphan` leaves them.
func Owns(owner, child client.Object) bool {
	if controller := metav1.GetControllerOfNoCopy(child); controller != nil {
		return controller.UID == owner.GetUID()
	}
	kind, name := OwnerOf(child)
	return IsWritten(child) && (name == "" || (name == owner.GetName() && kind == reflect.TypeOf(owner).Elem().Name()))
}

// IsWritten reports whether Berth has ever created or applied a child.
func IsWritten(child client.Object) bool { return child.GetAnnotations()[hashAnnotation] != "" }

func isOrphan(child client.Object) bool { return metav1.GetControllerOfNoCopy(child) == nil }

// isOnlyCreated reports whether a child's fields still belong to a plain create.
func isOnlyCreated(child client.Object) bool { return child.GetAnnotations()[createdAnnotation] != "" }
