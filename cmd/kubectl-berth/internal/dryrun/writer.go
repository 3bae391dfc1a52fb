package dryrun

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/operator/apply"
)

// A writer is the apply.Writer of one resource in a dry run. It writes to the store, and notes what it was asked.
type writer struct {
	*controller
	owner client.Object
	// sent has the last body of each object, or nil if it was deleted.
	sent map[ID]cluster.Object
	// applied and kept are for one pass.
	applied sets.Set[ID]
	kept    sets.Set[ID]
}

func idOfTyped(obj client.Object) ID { return ID{kindOf(obj), client.ObjectKeyFromObject(obj)} }

func (w *writer) Existing(ctx context.Context, name string, obj client.Object) (bool, error) {
	err := w.cache.Get(ctx, client.ObjectKey{Namespace: w.owner.GetNamespace(), Name: name}, obj)
	return err == nil && apply.Owns(w.owner, obj), client.IgnoreNotFound(err)
}

func (w *writer) Apply(ctx context.Context, desired client.Object) (client.Object, error) {
	id := idOfTyped(desired)
	live, err := w.cache.store.get(ctx, id)
	if err != nil {
		return nil, err
	}
	if live != nil && !apply.Owns(w.owner, live) {
		return nil, apply.NameTaken(id.Kind, live)
	}
	desired.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(w.owner, kindOf(w.owner))})
	w.applied.Insert(id)
	return w.send(ctx, desired)
}

func (w *writer) send(ctx context.Context, obj client.Object) (client.Object, error) {
	body := untyped(obj)
	body.SetGroupVersionKind(kindOf(obj))
	w.sent[IDOf(body)] = body
	return w.cache.store.replace(ctx, body)
}

func (w *writer) Create(ctx context.Context, obj client.Object) error { return w.Share(ctx, obj) }

func (w *writer) Share(ctx context.Context, obj client.Object) error {
	_, err := w.send(ctx, obj)
	return err
}

func (w *writer) Delete(_ context.Context, obj client.Object) error {
	w.sent[idOfTyped(obj)] = nil
	w.cache.store.set(idOfTyped(obj), nil)
	return nil
}

func (w *writer) HandOverReplicas(ctx context.Context, live client.Object, replicas int32) error {
	body := untyped(live)
	_ = unstructured.SetNestedField(body.Object, int64(replicas), "spec", "replicas") // Every workload has a spec.
	_, err := w.cache.store.replace(ctx, body)
	return err
}

func (w *writer) Keep(child client.Object) { w.kept.Insert(keptID(child, child.GetName())) }

func keptID(kind client.Object, name string) ID {
	return ID{GroupVersionKind: kindOf(kind), ObjectKey: client.ObjectKey{Name: name}}
}

func (w *writer) Prune(ctx context.Context) (err error) {
	for i := 0; err == nil && i < len(w.childKinds); i++ {
		err = w.Remove(ctx, w.childKinds[i], "")
	}
	return err
}

func (w *writer) Remove(ctx context.Context, kind client.Object, name string) error {
	if w.kept.Has(keptID(kind, "")) || !w.cache.Known(kind) {
		return nil
	}
	all, err := w.cache.cached(ctx, kindOf(kind), w.owner.GetNamespace())
	for _, child := range all {
		_, owner := apply.OwnerOf(child)
		if owner != "" && apply.Owns(w.owner, child) && (name == "" || name == child.GetName()) && !w.applied.Has(IDOf(child)) && !w.kept.Has(keptID(kind, child.GetName())) {
			_ = w.Delete(ctx, child) // It cannot fail.
		}
	}
	return err
}

// The remaining writes change nothing that a dry run shows.

func (w *writer) HoldLabels(context.Context, client.Object, labels.Set) error { return nil }
func (w *writer) ReleaseLabels(context.Context, client.Object) error          { return nil }
func (w *writer) Annotate(context.Context, string, string) error              { return nil }
