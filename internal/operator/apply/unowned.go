package apply

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Some objects cannot have an owner reference: they are cluster-wide, several resources share them,
// or they must outlive a restore. Prune does not see these, so their controller deletes them.

// Create stores an object that has no owner. It fails if the name is in use.
func (p *Pass) Create(ctx context.Context, obj client.Object) error {
	c := p.applier.cluster.GetClient()
	gvk, err := c.GroupVersionKindFor(obj)
	if err == nil {
		err = c.Create(ctx, obj, client.FieldOwner(p.applier.fieldManager))
	}
	if err != nil {
		return fmt.Errorf("creating %s %s: %w", gvk.Kind, obj.GetName(), err)
	}
	p.writes = append(p.writes, write{gvk: gvk, key: client.ObjectKeyFromObject(obj), after: absentVersion})
	return nil
}

// Share applies an object that has no owner, whether or not it exists.
func (p *Pass) Share(ctx context.Context, obj client.Object) error {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(obj)
	if err == nil {
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		_, err = p.patch(ctx, obj, p.applier.fieldManager)
	}
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", gvk.Kind, obj.GetName(), err)
	}
	return nil
}

// Delete removes a stored object, unless another has taken its name since.
func (p *Pass) Delete(ctx context.Context, obj client.Object) error {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	return p.prune(ctx, gvk, obj, nil)
}
