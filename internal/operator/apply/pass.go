package apply

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A Pass is one reconcile of one resource: Apply for each child, then Prune, Status and Settle.
type Pass struct {
	applier *Applier
	owner   client.Object
	// handled are the children that were applied or deleted.
	handled sets.Set[types.UID]
	kept    sets.Set[lookup]
	writes  []write
	// missed are the children that Existing did not find.
	missed []lookup
}

type lookup struct {
	kind reflect.Type
	name string
}

// A write is a change that the cache may not show yet.
type write struct {
	gvk schema.GroupVersionKind
	key client.ObjectKey
	// after is the version that the write replaced, which the cache must pass.
	after string
	// existed is true if the cache had the object, so that its absence is also news.
	existed bool
}

// Begin starts a pass over owner's children.
func (a *Applier) Begin(owner client.Object) *Pass {
	return &Pass{applier: a, owner: owner, handled: sets.New[types.UID](), kept: sets.New[lookup]()}
}

// Keep exempts a child from this pass's Prune, or with no name all children of its kind. It is for
// as long as their successor is not ready.
func (p *Pass) Keep(child client.Object) {
	p.kept.Insert(lookup{reflect.TypeOf(child), child.GetName()})
}

// Created reports whether this pass has created a child. That child's event then brings another pass.
func (p *Pass) Created() bool {
	return slices.ContainsFunc(p.writes, func(w write) bool { return !w.existed })
}

// Prune deletes the owner's children that this pass did not apply. Call it only if all applies succeeded.
func (p *Pass) Prune(ctx context.Context) error {
	for _, gvk := range p.applier.managedKinds() {
		if err := p.pruneKind(ctx, gvk, ""); err != nil {
			return err
		}
	}
	return nil
}

// Remove prunes a child ahead of the rest, or with no name all children of its kind. It does
// nothing if there is none.
func (p *Pass) Remove(ctx context.Context, kind client.Object, name string) error {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(kind)
	if err != nil || !slices.Contains(p.applier.managedKinds(), gvk) {
		return err
	}
	return p.pruneKind(ctx, gvk, name)
}

// pruneKind prunes the child of the given name, or with no name all of them.
func (p *Pass) pruneKind(ctx context.Context, gvk schema.GroupVersionKind, name string) error {
	list, err := p.applier.cluster.GetScheme().New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	if err != nil {
		return err
	}
	err = p.applier.cluster.GetCache().List(ctx, list.(client.ObjectList), client.UnsafeDisableDeepCopy,
		client.InNamespace(p.owner.GetNamespace()), client.MatchingFields{ownerIndex: p.owner.GetName()})
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		switch child := item.(client.Object); {
		case name != "" && child.GetName() != name:
		case !p.owns(child):
			_, err := p.deleteStale(ctx, gvk, child)
			return err
		case !p.kept.HasAny(lookup{reflect.TypeOf(child), ""}, lookup{reflect.TypeOf(child), child.GetName()}):
			return p.prune(ctx, gvk, child, nil)
		}
		return nil
	})
}

// deleteStale deletes a child of an earlier resource of the owner's kind and name, and reports whether it
// is one. The garbage collector overlooks those if the resource was replaced while its watch was down.
func (p *Pass) deleteStale(ctx context.Context, gvk schema.GroupVersionKind, child client.Object) (bool, error) {
	ownerKind, err := p.applier.cluster.GetClient().GroupVersionKindFor(p.owner)
	held := metav1.GetControllerOfNoCopy(child)
	if err != nil || held == nil || held.Name != p.owner.GetName() || schema.FromAPIVersionAndKind(held.APIVersion, held.Kind).GroupKind() != ownerKind.GroupKind() {
		return false, err
	}
	// With a stale cache, it is this pass's owner that is the earlier one.
	stored := reference(ownerKind, p.owner)
	if err := p.applier.cluster.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil || stored.UID != p.owner.GetUID() {
		return false, client.IgnoreNotFound(err)
	}
	// A deletion with --cascade=orphan may have freed the child since it was read.
	return true, p.prune(ctx, gvk, child, new(child.GetResourceVersion()))
}

// prune deletes child, unless this pass has handled it. With a version, it deletes only that one.
func (p *Pass) prune(ctx context.Context, gvk schema.GroupVersionKind, child client.Object, version *string) error {
	if p.handled.Has(child.GetUID()) || child.GetDeletionTimestamp() != nil {
		return nil
	}
	err := p.applier.cluster.GetClient().Delete(ctx, reference(gvk, child),
		client.Preconditions{UID: new(child.GetUID()), ResourceVersion: version}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s %s: %w", gvk.Kind, child.GetName(), err)
	}
	p.handled.Insert(child.GetUID())
	log.FromContext(ctx).V(1).Info("Pruned", "kind", gvk.Kind, "child", child.GetName())
	p.writes = append(p.writes, write{gvk, client.ObjectKeyFromObject(child), child.GetResourceVersion(), true})
	return nil
}

func reference(gvk schema.GroupVersionKind, obj client.Object) *metav1.PartialObjectMetadata {
	ref := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	ref.SetGroupVersionKind(gvk)
	return ref
}

// Settle waits until the cache shows this pass's writes, so that the next pass does not repeat
// them. It gives up after a few seconds: every write carries a precondition, so a stale cache
// wastes a request and does no harm.
func (p *Pass) Settle(ctx context.Context) {
	backoff := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Steps: 11}
	_ = wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
		for len(p.writes) > 0 && p.cached(ctx, p.writes[0]) {
			p.writes = p.writes[1:]
		}
		return len(p.writes) == 0, nil
	})
}

func (p *Pass) cached(ctx context.Context, w write) bool {
	obj, err := p.applier.newObject(w.gvk)
	if err == nil {
		err = p.applier.cluster.GetCache().Get(ctx, w.key, obj, client.UnsafeDisableDeepCopy)
	}
	if err != nil {
		return w.existed || !apierrors.IsNotFound(err)
	}
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), w.after)
	return err != nil || order > 0
}
