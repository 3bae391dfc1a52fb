package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Writer changes the objects that belong to one resource. A Pass writes to the cluster, and the
// kubectl plugin has a Writer that only takes notes. Pass documents each method.
type Writer interface {
	Existing(ctx context.Context, name string, obj client.Object) (bool, error)
	Apply(ctx context.Context, desired client.Object) (client.Object, error)
	HandOverReplicas(ctx context.Context, live client.Object, replicas int32) error
	HoldLabels(ctx context.Context, live client.Object, held labels.Set) error
	ReleaseLabels(ctx context.Context, live client.Object) error
	Keep(child client.Object)
	Remove(ctx context.Context, kind client.Object, name string) error
	Prune(ctx context.Context) error

	Create(ctx context.Context, obj client.Object) error
	Share(ctx context.Context, obj client.Object) error
	Delete(ctx context.Context, obj client.Object) error

	Annotate(ctx context.Context, key, value string) error
}

// Child is Writer.Apply with a typed result.
func Child[T client.Object](ctx context.Context, w Writer, desired T) (T, error) {
	stored, err := w.Apply(ctx, desired)
	typed, _ := stored.(T)
	return typed, err
}

// All applies children in order, and stops at the first that fails.
func All(ctx context.Context, w Writer, children ...client.Object) error {
	for _, child := range children {
		if _, err := w.Apply(ctx, child); err != nil {
			return err
		}
	}
	return nil
}
