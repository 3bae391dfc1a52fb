// Package optionalkinds tracks kinds whose CRD may be absent, or arrive after the manager has started.
package optionalkinds

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// interval is how often discovery is asked about a kind that some resource requires. Discovery, unlike a
// watch on CRDs, needs no permission and also knows aggregated APIs.
const interval = 3 * time.Second

// slowPollRounds is the number of intervals between two checks for a kind that resources could use but do
// not require.
const slowPollRounds = 20

// Kinds is one controller's optional kinds. Once they are added, it is safe for concurrent use.
type Kinds struct {
	client client.Client
	kinds  map[reflect.Type]*kind
}

type kind struct {
	gvk schema.GroupVersionKind
	// starts are the functions that have yet to run.
	starts []func(context.Context) error

	mu     sync.Mutex
	served bool
	// waiting users cannot work without the kind. interested users can, but would use it if it came.
	waiting, interested sets.Set[client.ObjectKey]
}

// New returns an empty set.
func New(c client.Client) *Kinds {
	return &Kinds{client: c, kinds: map[reflect.Type]*kind{}}
}

// Add registers obj's kind. Start adds indexes and watches when the kind is first seen. That may be
// now, so that children are watched and pruned even if nothing asks for the kind any more. A kind
// may be added more than once.
func (k *Kinds) Add(ctx context.Context, obj client.Object, start func(context.Context) error) error {
	gvk, err := k.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	added := k.kinds[reflect.TypeOf(obj)]
	if added == nil {
		added = &kind{gvk: gvk, waiting: sets.New[client.ObjectKey](), interested: sets.New[client.ObjectKey]()}
		k.kinds[reflect.TypeOf(obj)] = added
	}
	added.starts = append(added.starts, start)
	return added.discover(ctx, k.client.RESTMapper())
}

// discover is called with the lock held.
func (k *kind) discover(ctx context.Context, mapper meta.RESTMapper) error {
	_, err := mapper.RESTMapping(k.gvk.GroupKind(), k.gvk.Version)
	if meta.IsNoMatchError(err) {
		return nil
	}
	for err == nil && len(k.starts) > 0 {
		if err = k.starts[0](ctx); err == nil {
			k.starts = k.starts[1:]
		}
	}
	if err != nil {
		return fmt.Errorf("starting to watch %s: %w", k.gvk.GroupKind(), err)
	}
	k.served = true
	return nil
}

// Known reports whether obj's kind has been seen. Until then the cache must not be asked for it.
func (k *Kinds) Known(obj client.Object) bool {
	kind := k.kinds[reflect.TypeOf(obj)]
	kind.mu.Lock()
	defer kind.mu.Unlock()
	return kind.served
}

// Require returns nil if obj's kind can be used. Otherwise the error names it, and user is
// reconciled again when it arrives.
func (k *Kinds) Require(ctx context.Context, user client.ObjectKey, obj client.Object) error {
	kind := k.kinds[reflect.TypeOf(obj)]
	kind.mu.Lock()
	defer kind.mu.Unlock()
	if !kind.served && kind.waiting.Len() == 0 { // No poll is running for it, so ask now.
		if err := kind.discover(ctx, k.client.RESTMapper()); err != nil {
			return err
		}
	}
	if kind.served {
		return nil
	}
	kind.waiting.Insert(user)
	return Missing(kind.gvk)
}

// Serves reports whether obj's kind can be used. If not, user is reconciled again within a minute
// of its arrival.
func (k *Kinds) Serves(user client.ObjectKey, obj client.Object) bool {
	kind := k.kinds[reflect.TypeOf(obj)]
	kind.mu.Lock()
	defer kind.mu.Unlock()
	if !kind.served {
		kind.interested.Insert(user)
	}
	return kind.served
}

// Forget stops waiting on behalf of a user that no longer exists.
func (k *Kinds) Forget(user client.ObjectKey) {
	for _, kind := range k.kinds {
		kind.mu.Lock()
		kind.waiting.Delete(user)
		kind.interested.Delete(user)
		kind.mu.Unlock()
	}
}

// Source looks for the kinds that something waits for, and enqueues those users on arrival.
func (k *Kinds) Source() source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		round := 0
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			round++
			for _, kind := range k.kinds {
				for user := range kind.poll(ctx, k.client.RESTMapper(), round%slowPollRounds == 0) {
					queue.Add(reconcile.Request{NamespacedName: user})
				}
			}
		}, interval)
		return nil
	})
}

// poll checks whether a kind has arrived, and if so returns the users to reconcile.
func (k *kind) poll(ctx context.Context, mapper meta.RESTMapper, forInterested bool) (released sets.Set[client.ObjectKey]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.served && (k.waiting.Len() > 0 || (forInterested && k.interested.Len() > 0)) {
		if err := k.discover(ctx, mapper); err != nil {
			log.FromContext(ctx).Error(err, "Could not look for an optional kind")
		}
	}
	if k.served {
		released = k.waiting.Union(k.interested)
		k.waiting.Clear()
		k.interested.Clear()
	}
	return released
}
