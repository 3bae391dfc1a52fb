package loop

import (
	"context"
	"sync"
	"time"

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

	// A rollout costs the API server several times the pass that starts it. So in a long backlog,
	// each pass is followed by a rest of restFactor times its length, which grows as that server slows.
	longBacklog = 50
	restFactor  = 8
	longestRest = 2 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// A backlog holds the resources that a shared object's change concerns, and lets a few at a time
// into the queue. Namespaces take turns. The zero value is empty.
type backlog struct {
	mu    sync.Mutex
	queue workqueue.TypedInterface[reconcile.Request]
	// turns has each namespace in order once. Order may have requests that are no longer waiting.
	turns           []string
	order           map[string][]reconcile.Request
	waiting, queued sets.Set[reconcile.Request]
	// running counts passes, and the rests after them.
	running int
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

// release is called with the lock held.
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

// begin must come before a pass reads anything. Whatever brought that pass, it sees the change, so the resource waits no longer.
func (b *backlog) begin(req reconcile.Request) (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting.Delete(req); !b.queued.Has(req) {
		return func() {}
	}
	b.queued.Delete(req)
	b.running++
	if b.waiting.Len() < longBacklog {
		return b.next
	}
	start := time.Now()
	return func() { time.AfterFunc(min(restFactor*time.Since(start), longestRest), b.next) }
}

func (b *backlog) next() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	b.release()
}
