package activator

import (
	"context"
	"sync"
)

const (
	// connectionCost is the memory of a connection whose caller is in the middle of the largest header.
	connectionCost = 64 << 10
	// requestCost is that of passing a request on: two buffers for copying, and a connection to the pod.
	requestCost = 80 << 10
	// headerCost is what a header takes beside its text, in the request and in the copy for the pod.
	headerCost = 128
)

// budgets are what the Services of one replica share.
type budgets struct {
	// held counts requests that wait. The other two count bytes.
	held, connections, requests *budget
}

// newBudgets leaves a quarter of the memory for the caches and the garbage collector.
func newBudgets(o *Options) budgets {
	return budgets{held: newBudget(int64(o.MaxHeldTotal)), connections: newBudget(o.MemoryLimit / 8 * 3), requests: newBudget(o.MemoryLimit / 8 * 3)}
}

// A budget shares an amount among namespaces. A namespace may never have more than remains free. So the
// first gets up to half, the next up to half of the rest, and one that has little can still get more.
type budget struct {
	mu    sync.Mutex
	free  int64
	taken map[string]int64
	// returned, unless it is nil, is closed when something is given back.
	returned chan struct{}
}

func newBudget(total int64) *budget { return &budget{free: total, taken: map[string]int64{}} }

// take reports whether the namespace got n more.
func (b *budget) take(namespace string, n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeLocked(namespace, n)
}

func (b *budget) takeLocked(namespace string, n int64) bool {
	if b.taken[namespace]+n > b.free {
		return false
	}
	b.taken[namespace] += n
	b.free -= n
	return true
}

// await is take, but waits for room until ctx ends.
func (b *budget) await(ctx context.Context, namespace string, n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.takeLocked(namespace, n) {
		if ctx.Err() != nil {
			return false
		}
		if b.returned == nil {
			b.returned = make(chan struct{})
		}
		returned := b.returned
		b.mu.Unlock()
		select {
		case <-returned:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	return true
}

func (b *budget) giveBack(namespace string, n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += n
	if b.taken[namespace] -= n; b.taken[namespace] == 0 {
		delete(b.taken, namespace)
	}
	if b.returned != nil {
		close(b.returned)
		b.returned = nil
	}
}
