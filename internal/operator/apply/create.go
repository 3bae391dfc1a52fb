package apply

import (
	"bytes"
	"context"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// create writes a child that the cache lacks. It returns a conflict if the name is in use.
//
// A plain create spares the API server a read from etcd and the parsing of YAML. It is tried only once
// this pass has found a name to be free, since one that fails still counts against a quota for a while.
func (p *Pass) create(ctx context.Context, r request) (client.Object, error) {
	if p.Created() && isPlain(r.obj) {
		r.record(hashAnnotation, createdAnnotation)
		stored := r.obj.DeepCopyObject().(client.Object)
		// Any refusal is left to the apply, which tells a name that is in use from a full quota.
		if p.applier.cluster.GetClient().Create(ctx, stored, client.FieldOwner(p.applier.fieldManager)) == nil {
			p.note(ctx, r, nil, stored)
			return stored, nil
		}
	}
	return p.send(ctx, r, nil)
}

// isPlain picks the children that are created without an apply. They seldom change, and the first
// change costs a read and a write more. None has a part that users write, such as a pod template or
// a behavior: a create would drop a field of it that the cluster does not know, where an apply fails.
func isPlain(child client.Object) bool {
	switch child := child.(type) {
	case *corev1.Service:
		return child.Spec.Type == "" && child.Spec.SessionAffinity == "" && child.Spec.InternalTrafficPolicy == nil
	case *autoscalingv2.HorizontalPodAutoscaler:
		return child.Spec.Behavior == nil
	case *networkingv1.Ingress:
		return true
	}
	return false
}

// defaults are what the API server fills in of a plain child. Only a Service has any.
var defaults = fieldpath.NewSet(
	fieldpath.MakePathOrDie("spec", "type"),
	fieldpath.MakePathOrDie("spec", "sessionAffinity"),
	fieldpath.MakePathOrDie("spec", "internalTrafficPolicy"),
)

// disownDefaults takes the defaults out of what the creators own. An admission policy may have
// changed them, and the first apply would put them back.
func disownDefaults(live client.Object, creators sets.Set[string]) error {
	entries := live.GetManagedFields()
	for i, entry := range entries {
		if !creators.Has(entry.Manager) || entry.Operation != metav1.ManagedFieldsOperationUpdate || entry.FieldsV1 == nil {
			continue
		}
		var owned fieldpath.Set
		if err := owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return err
		}
		kept, err := owned.Difference(defaults).ToJSON()
		if err != nil {
			return err
		}
		entries[i].FieldsV1 = metav1.NewFieldsV1(string(kept))
	}
	live.SetManagedFields(entries)
	return nil
}
