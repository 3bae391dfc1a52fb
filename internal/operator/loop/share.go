package loop

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// workerShares keeps one namespace from occupying all of a controller's workers. A namespace starts
// a pass only while it has fewer running than there are free workers. So the first takes at most
// half of them, the second half of the rest, and so on.
type workerShares struct {
	workers int
	next    reconcile.Reconciler

	mu         sync.Mutex
	queue      queue
	running    int
	namespaces map[string]*namespaceShare
}

type namespaceShare struct {
	running int
	// postponed are the requests that came while the namespace had its share, oldest first.
	postponed   []reconcile.Request
	isPostponed sets.Set[reconcile.Request]
}

// setQueue is a source.Func. The controller calls it before any pass.
func (w *workerShares) setQueue(_ context.Context, q queue) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = q
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (w *workerShares) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !w.begin(req) {
		return reconcile.Result{}, nil
	}
	defer w.end(req.Namespace)
	return w.next.Reconcile(ctx, req)
}

// begin reports whether the pass may run. If not, the end of another in its namespace queues it again.
func (w *workerShares) begin(req reconcile.Request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	share := w.namespaces[req.Namespace]
	if share == nil {
		share = &namespaceShare{isPostponed: sets.New[reconcile.Request]()}
		w.namespaces[req.Namespace] = share
	}
	if share.running > 0 && share.running >= w.workers-w.running {
		if !share.isPostponed.Has(req) {
			share.isPostponed.Insert(req)
			share.postponed = append(share.postponed, req)
		}
		return false
	}
	share.running++
	w.running++
	return true
}

func (w *workerShares) end(namespace string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	share := w.namespaces[namespace]
	share.running--
	w.running--
	// Each pass that starts takes a free worker and adds to the namespace's, so half the difference fits.
	room := max(1, (w.workers-w.running-share.running+1)/2)
	due := share.postponed[:min(room, len(share.postponed))]
	for _, req := range due {
		share.isPostponed.Delete(req)
		w.queue.Add(req)
	}
	if share.postponed = share.postponed[len(due):]; share.running == 0 && len(share.postponed) == 0 {
		delete(w.namespaces, namespace)
	}
}
