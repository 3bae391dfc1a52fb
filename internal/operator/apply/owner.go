package apply

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

type patchOp struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// The methods in this file fail with a conflict if the owner has changed since it was read. They
// never send or decode its spec, which may not fit its Go type.

// Status replaces the owner's status.
func (p *Pass) Status(ctx context.Context, status any) error {
	patch, err := json.Marshal([]patchOp{{"replace", "/metadata/resourceVersion", p.owner.GetResourceVersion()}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	return p.patchOwner(ctx, func(obj client.Object) error {
		return p.applier.cluster.GetClient().Status().Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(p.applier.fieldManager))
	})
}

// Finalizers replaces the owner's finalizers.
func (p *Pass) Finalizers(ctx context.Context, finalizers []string) error {
	return p.mergeMetadata(ctx, "finalizers", finalizers)
}

// Annotate sets one annotation of the owner, or removes it if the value is empty.
func (p *Pass) Annotate(ctx context.Context, key, value string) error {
	change := map[string]*string{key: &value}
	if value == "" {
		change[key] = nil
	}
	return p.mergeMetadata(ctx, "annotations", change)
}

func (p *Pass) mergeMetadata(ctx context.Context, field string, value any) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": p.owner.GetResourceVersion(), field: value}})
	if err != nil {
		return err
	}
	return p.patchOwner(ctx, func(obj client.Object) error {
		return p.applier.cluster.GetClient().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(p.applier.fieldManager))
	})
}

func (p *Pass) patchOwner(ctx context.Context, send func(client.Object) error) error {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(p.owner)
	if err != nil {
		return err
	}
	stored, version := reference(gvk, p.owner), p.owner.GetResourceVersion()
	if err := send(stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	if stored.GetResourceVersion() != version {
		log.FromContext(ctx).V(1).Info("Patched the resource")
		p.writes = append(p.writes, write{gvk, client.ObjectKeyFromObject(p.owner), version, true})
		p.owner.SetResourceVersion(stored.GetResourceVersion())
	}
	return nil
}
