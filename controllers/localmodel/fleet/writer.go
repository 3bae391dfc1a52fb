package fleet

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// reasonRefused is the reason for an object that the API server will not create, such as one over a quota.
const reasonRefused = "CreationRefused"

// refusals remembers the creations that failed lately, so that they are not retried at once. Any event
// starts a pass, which would otherwise hit a full quota many times a second.
type refusals map[string]refusal

type refusal struct {
	err   error
	until time.Time
}

// A writer sends a pass's requests concurrently. One that fails does not hold up the others.
type writer struct {
	ctx    context.Context
	client client.Client
	group  errgroup.Group

	mu      sync.Mutex
	refused refusals
	// newlyRefused is true if this pass has added to refused.
	newlyRefused bool
	written      []written
	err          error
}

// written records a write, so that finish can wait until the cache shows it. For a patch or a deletion,
// obj is the version before it.
type written struct {
	obj     client.Object
	existed bool
}

func (r *reconciler) newWriter(ctx context.Context) *writer {
	if r.refusals == nil {
		r.refusals = refusals{}
	}
	maps.DeleteFunc(r.refusals, func(_ string, r refusal) bool { return time.Now().After(r.until) })
	w := &writer{ctx: ctx, client: client.WithFieldOwner(r.Client, r.name), refused: r.refusals}
	w.group.SetLimit(max(r.workers, 1))
	return w
}

func (w *writer) run(request func(context.Context) error) {
	w.group.Go(func() error {
		w.fail(request(w.ctx))
		return nil
	})
}

func (w *writer) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = failure.Worse(w.err, err)
}

func (w *writer) note(verb string, obj client.Object, existed bool, err error) error {
	kind := reflect.TypeOf(obj).Elem().Name()
	if err != nil {
		return fmt.Errorf("%s %s %s: %w", verb, kind, obj.GetName(), err)
	}
	log.FromContext(w.ctx).V(1).Info("Wrote", "verb", verb, "kind", kind, "object", client.ObjectKeyFromObject(obj))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = append(w.written, written{obj, existed})
	return nil
}

// refusal returns the recent error that was recorded under id, or nil.
func (w *writer) refusal(id string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.refused[id].err
}

// create creates obj, and records a refusal under id. If the name is in use, taken may return another
// object to try.
func (w *writer) create(id string, obj client.Object, taken func(context.Context) (client.Object, error)) {
	if w.refusal(id) != nil {
		return
	}
	w.run(func(ctx context.Context) error {
		err := w.client.Create(ctx, obj)
		if apierrors.IsAlreadyExists(err) && taken != nil {
			if obj, err = taken(ctx); obj == nil {
				return err
			}
			err = w.client.Create(ctx, obj)
		}
		if err == nil || failure.IsOutage(err) {
			return w.note("creating", obj, false, err)
		}
		fault := failure.Wait(recheckInterval, reasonRefused, "%v", err)
		if apierrors.IsAlreadyExists(err) {
			fault = failure.Wait(recheckInterval, apply.ReasonNameTaken, "%v and is not this cache's; delete it", err)
		}
		log.FromContext(ctx).Info("A creation was refused", "cause", err.Error())
		w.refuse(id, fault)
		return nil
	})
}

func (w *writer) refuse(id string, fault error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refused[id], w.newlyRefused = refusal{fault, time.Now().Add(recheckInterval)}, true
}

// ignoreExisting is create's taken function for a name that only this controller uses. If such an object
// exists, the cache just has not seen it yet.
func ignoreExisting(context.Context) (client.Object, error) { return nil, nil }

// patch and remove do not modify obj, because it belongs to the cache.
func (w *writer) patch(obj client.Object, patch client.Patch) {
	w.run(func(ctx context.Context) error {
		return w.note("patching", obj, true, client.IgnoreNotFound(w.client.Patch(ctx, blank(obj), patch)))
	})
}

func (w *writer) remove(obj client.Object) {
	if obj.GetDeletionTimestamp() != nil {
		return
	}
	w.run(func(ctx context.Context) error {
		err := w.client.Delete(ctx, blank(obj), client.Preconditions{UID: new(obj.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
		return w.note("deleting", obj, true, client.IgnoreNotFound(err))
	})
}

// blank returns an object of the same kind and name, with nothing else.
func blank(obj client.Object) client.Object {
	empty := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	empty.SetNamespace(obj.GetNamespace())
	empty.SetName(obj.GetName())
	return empty
}

func (w *writer) wait() { _ = w.group.Wait() }

// finish waits for a few seconds at most until the cache shows the writes, so that the next pass
// repeats none and counts every Job.
func (w *writer) finish(ctx context.Context) error {
	w.wait()
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		for len(w.written) > 0 && w.isCached(ctx, w.written[0]) {
			w.written = w.written[1:]
		}
		return len(w.written) == 0, nil
	})
	return w.err
}

func (w *writer) isCached(ctx context.Context, write written) bool {
	cached := blank(write.obj)
	if err := w.client.Get(ctx, client.ObjectKeyFromObject(cached), cached, client.UnsafeDisableDeepCopy); err != nil {
		return write.existed
	}
	order, _ := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), write.obj.GetResourceVersion())
	return !write.existed || order > 0
}
