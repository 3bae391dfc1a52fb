package loop

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// backlogWidth is how many passes of a backlog run at once. A low priority alone would not do:
	// every worker would still take one, and a new resource's requests would wait at the API server.
	backlogWidth = 2

	// rolloutBurst is how many passes may run before the rate limit applies, so that a change which
	// concerns few resources is not slowed.
	rolloutBurst = 100
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// A backlog holds the resources that a shared object's change concerns, and lets a few at a time
// into the queue. Namespaces take turns.
type backlog struct {
	// limiter spaces the passes out. Each may start a rollout, which costs the API server several
	// times as much as the pass itself.
	limiter *rate.Limiter

	mu    sync.Mutex
	queue workqueue.TypedInterface[reconcile.Request]
	// order has each namespace's requests, oldest first. Some may have left waiting since they were added.
	// turns has each key of order once, with the namespace that goes next at the front.
	turns           []string
	order           map[string][]reconcile.Request
	waiting, queued sets.Set[reconcile.Request]
	// running counts the passes that are under way, or have ended and wait for the limiter.
	running int
}

func newRolloutLimiter(perSecond uint) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(perSecond), rolloutBurst)
}

// EnqueuePaced is handler.EnqueueRequestsFromMapFunc for an object that thousands of resources may share.
// They are reconciled a few at a time, so a resource that is created or edited meanwhile does not wait for them.
func (l *Loop) EnqueuePaced(find handler.MapFunc) handler.EventHandler {
	add := func(ctx context.Context, q queue, objects ...client.Object) {
		var requests []reconcile.Request
		for _, obj := range objects {
			requests = append(requests, find(ctx, obj)...)
		}
		l.backlog.add(q, requests)
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { add(ctx, q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, q, e.Object) },
	}
}

func (b *backlog) add(q workqueue.TypedInterface[reconcile.Request], requests []reconcile.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queue = q; b.waiting == nil {
		b.waiting, b.queued, b.order = sets.New[reconcile.Request](), sets.New[reconcile.Request](), map[string][]reconcile.Request{}
	}
	for _, req := range requests {
		if !b.waiting.Has(req) && !b.queued.Has(req) {
			b.waiting.Insert(req)
			if len(b.order[req.Namespace]) == 0 {
				b.turns = append(b.turns, req.Namespace)
			}
			b.order[req.Namespace] = append(b.order[req.Namespace], req)
		}
	}
	b.release()
}

// release moves waiting requests into the queue while there is room. It is called with the lock held.
func (b *backlog) release() {
	for len(b.turns) > 0 && b.queued.Len()+b.running < backlogWidth {
		if next := b.pop(); b.waiting.Has(next) {
			b.waiting.Delete(next)
			b.queued.Insert(next)
			b.queue.Add(next)
		}
	}
}

// pop returns the first request of the namespace whose turn it is. It is called with the lock held.
func (b *backlog) pop() reconcile.Request {
	namespace := b.turns[0]
	requests := b.order[namespace]
	b.turns = b.turns[1:]
	if delete(b.order, namespace); len(requests) > 1 {
		b.turns, b.order[namespace] = append(b.turns, namespace), requests[1:]
	}
	return requests[0]
}

// begin must be called before a pass reads anything. It takes the resource out of the backlog, because
// the pass will see the shared object's change even if something else caused it.
func (b *backlog) begin(req reconcile.Request) (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting.Delete(req); !b.queued.Has(req) {
		return func() {}
	}
	b.queued.Delete(req)
	b.running++
	return b.end
}

// end frees the place of a finished pass as soon as the rate limit allows another.
func (b *backlog) end() {
	if delay := b.limiter.Reserve().Delay(); delay > 0 {
		time.AfterFunc(delay, b.next)
	} else {
		b.next()
	}
}

func (b *backlog) next() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	b.release()
}
