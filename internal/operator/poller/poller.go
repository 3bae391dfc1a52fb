// Package poller asks pods and other servers in the background, so that no pass of a controller waits for one.
// A pass reads the last result, and says what to go on asking. A result that matters brings the next pass.
package poller

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// perNamespace is how many polls of one namespace run at once. A tenant's pods may be slow on purpose.
const perNamespace = 8

// Queue is a controller's.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// A Task is one thing that is asked again and again. Its calls do not overlap.
type Task[In, Out any] interface {
	// Poll returns the result, whether that calls for a pass, and how long to wait until the next poll.
	Poll(ctx context.Context, in In) (out Out, wake bool, wait time.Duration)
}

// A Poller runs tasks for the resources of one controller. It is safe for concurrent use. Until it
// is started, as in the kubectl plugin, it asks nothing and has no results.
type Poller[In, Out any] struct {
	mu      sync.Mutex
	ctx     context.Context
	queue   Queue
	newTask func() Task[In, Out]
	// running has each resource's tasks, by name.
	running map[client.ObjectKey]map[string]*running[In, Out]
	turns   map[string]*turns
}

type running[In, Out any] struct {
	identity string
	in       In
	out      Out
	stop     context.CancelFunc
	hurry    chan struct{}
}

// turns are shared by the tasks of one namespace.
type turns struct {
	taken chan struct{}
	tasks int
}

// Starter returns the function of a source.Func that starts the poller with its controller.
func (p *Poller[In, Out]) Starter(newTask func() Task[In, Out]) func(context.Context, Queue) error {
	return func(ctx context.Context, queue Queue) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ctx, p.queue, p.newTask = ctx, queue, newTask
		p.running, p.turns = map[client.ObjectKey]map[string]*running[In, Out]{}, map[string]*turns{}
		return nil
	}
}

// Latest returns a task's last result, or the zero value.
func (p *Poller[In, Out]) Latest(owner client.ObjectKey, name string) (out Out) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.running[owner][name]; r != nil {
		out = r.out
	}
	return out
}

// Keep gives a task its input for the next polls. It starts anew if its identity has changed.
func (p *Poller[In, Out]) Keep(owner client.ObjectKey, name, identity string, in In) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r := p.running[owner][name]; {
	case p.ctx == nil:
		return
	case r != nil && r.identity == identity:
		r.in = in
		return
	case r != nil:
		r.stop()
	case p.running[owner] == nil:
		p.running[owner] = map[string]*running[In, Out]{}
	}
	if p.turns[owner.Namespace] == nil {
		p.turns[owner.Namespace] = &turns{taken: make(chan struct{}, perNamespace)}
	}
	ctx, stop := context.WithCancel(p.ctx)
	r, shared := &running[In, Out]{identity: identity, in: in, stop: stop, hurry: make(chan struct{}, 1)}, p.turns[owner.Namespace]
	p.running[owner][name] = r
	shared.tasks++
	go p.run(ctx, owner, r, shared)
}

// Hurry has a task polled without waiting for its time.
func (p *Poller[In, Out]) Hurry(owner client.ObjectKey, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.running[owner][name]; r != nil && len(r.hurry) == 0 {
		r.hurry <- struct{}{}
	}
}

// Stop ends those of a resource's tasks whose names it is true of.
func (p *Poller[In, Out]) Stop(owner client.ObjectKey, which func(name string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, r := range p.running[owner] {
		if which(name) {
			r.stop()
			delete(p.running[owner], name)
		}
	}
	if len(p.running[owner]) == 0 {
		delete(p.running, owner)
	}
}

// All is true of every name.
func All(string) bool { return true }

func (p *Poller[In, Out]) run(ctx context.Context, owner client.ObjectKey, r *running[In, Out], shared *turns) {
	defer p.leave(owner.Namespace, shared)
	for task := p.newTask(); ctx.Err() == nil; {
		select {
		case shared.taken <- struct{}{}:
		case <-ctx.Done():
			return
		}
		wait := p.poll(ctx, owner, r, task)
		<-shared.taken
		select {
		case <-time.After(wait):
		case <-r.hurry:
		case <-ctx.Done():
		}
	}
}

func (p *Poller[In, Out]) poll(ctx context.Context, owner client.ObjectKey, r *running[In, Out], task Task[In, Out]) time.Duration {
	p.mu.Lock()
	in := r.in
	p.mu.Unlock()
	out, wake, wait := task.Poll(ctx, in)
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.out = out; wake && ctx.Err() == nil {
		p.queue.Add(reconcile.Request{NamespacedName: owner})
	}
	return wait
}

func (p *Poller[In, Out]) leave(namespace string, shared *turns) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shared.tasks--; shared.tasks == 0 {
		delete(p.turns, namespace)
	}
}
