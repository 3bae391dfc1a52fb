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

	"github.com/berth-serving/berth/internal/operator/failure"
)

// ReasonMissing is the reason of the error for a kind that the cluster does not serve.
const ReasonMissing = "CRDNotInstalled"

// interval is the time between two questions to discovery about a kind that something waits for.
// Discovery, unlike a watch on CRDs, needs no permission and also knows aggregated APIs.
const interval = 3 * time.Second

// patience is the number of intervals between two questions about a kind that would only be welcome.
const patience = 20

// Kinds is one controller's optional kinds. Once they are added, it is safe for concurrent use.
type Kinds struct {
	client client.Client
	kinds  map[reflect.Type]*kind
}

type kind struct {
	gvk      schema.GroupVersionKind
	provider string
	start    func(context.Context) error

	mu     sync.Mutex
	served bool
	// waiting users cannot work without the kind, and hoping ones would use it.
	waiting, hoping sets.Set[client.ObjectKey]
}

// New returns an empty set.
func New(c client.Client) *Kinds {
	return &Kinds{client: c, kinds: map[reflect.Type]*kind{}}
}

// Add registers obj's kind, which the user gets by installing provider. Start adds its indexes
// and watches when it is first seen. That may be now, so that children are watched and pruned
// even if nothing asks for the kind any more.
func (k *Kinds) Add(ctx context.Context, obj client.Object, provider string, start func(context.Context) error) error {
	gvk, err := k.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	added := &kind{gvk: gvk, provider: provider, start: start, waiting: sets.New[client.ObjectKey](), hoping: sets.New[client.ObjectKey]()}
	k.kinds[reflect.TypeOf(obj)] = added
	return added.look(ctx, k.client.RESTMapper())
}

// look is called with the lock held.
func (k *kind) look(ctx context.Context, mapper meta.RESTMapper) error {
	_, err := mapper.RESTMapping(k.gvk.GroupKind(), k.gvk.Version)
	if meta.IsNoMatchError(err) {
		return nil
	} else if err == nil {
		err = k.start(ctx)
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
	if !kind.served && kind.waiting.Len() == 0 { // nobody has been looking
		if err := kind.look(ctx, k.client.RESTMapper()); err != nil {
			return err
		}
	}
	if kind.served {
		return nil
	}
	kind.waiting.Insert(user)
	return failure.Stall(ReasonMissing, "the cluster does not serve %s in %s; install %s", kind.gvk.Kind, kind.gvk.GroupVersion(), kind.provider)
}

// Serves reports whether obj's kind can be used. If not, user is reconciled again within a minute
// of its arrival.
func (k *Kinds) Serves(user client.ObjectKey, obj client.Object) bool {
	kind := k.kinds[reflect.TypeOf(obj)]
	kind.mu.Lock()
	defer kind.mu.Unlock()
	if !kind.served {
		kind.hoping.Insert(user)
	}
	return kind.served
}

// Forget stops waiting on behalf of a user that no longer exists.
func (k *Kinds) Forget(user client.ObjectKey) {
	for _, kind := range k.kinds {
		kind.mu.Lock()
		kind.waiting.Delete(user)
		kind.hoping.Delete(user)
		kind.mu.Unlock()
	}
}

// IsMissing reports whether err is Require's answer for an absent kind.
func IsMissing(err error) bool {
	reason, _ := failure.Describe(err)
	return reason == ReasonMissing
}

// Source looks for the kinds that something waits for, and enqueues those users on arrival.
func (k *Kinds) Source() source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		round := 0
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			round++
			for _, kind := range k.kinds {
				for user := range kind.poll(ctx, k.client.RESTMapper(), round%patience == 0) {
					queue.Add(reconcile.Request{NamespacedName: user})
				}
			}
		}, interval)
		return nil
	})
}

// poll returns the users who need wait no longer.
func (k *kind) poll(ctx context.Context, mapper meta.RESTMapper, forHoping bool) (released sets.Set[client.ObjectKey]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.served && (k.waiting.Len() > 0 || (forHoping && k.hoping.Len() > 0)) {
		if err := k.look(ctx, mapper); err != nil {
			log.FromContext(ctx).Error(err, "Could not look for an optional kind")
		}
	}
	if k.served {
		released = k.waiting.Union(k.hoping)
		k.waiting.Clear()
		k.hoping.Clear()
	}
	return released
}
