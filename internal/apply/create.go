package apply

import (
	"context"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// create writes a child that the cache lacks. It returns a conflict if the name is in use.
//
// A plain create spares the API server a read from etcd and the parsing of YAML. It is tried only once
// this pass has found a name to be free, since one that fails still counts against a quota for a while.
func (p *Pass) create(ctx context.Context, r request) (client.Object, error) {
	if p.Created() && seldomChanges(r.obj) {
		r.record(createdAnnotation)
		stored := r.obj.DeepCopyObject().(client.Object)
		// Any refusal is left to the apply, which tells a name that is in use from a full quota.
		if p.applier.cluster.GetClient().Create(ctx, stored, client.FieldOwner(p.applier.fieldManager)) == nil {
			p.note(ctx, r, nil, stored)
			return stored, nil
		}
	}
	return p.send(ctx, r, nil)
}

// seldomChanges picks the kinds that gain from a plain create, after which the first apply costs a read
// and a write more. Workloads do not: each rollout changes them, and only an apply is refused for a
// field that the cluster does not know.
func seldomChanges(child client.Object) bool {
	switch child.(type) {
	case *corev1.Service, *networkingv1.Ingress, *autoscalingv2.HorizontalPodAutoscaler:
		return true
	}
	return false
}
