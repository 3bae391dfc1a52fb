// Package fairshare keeps one namespace from using up what a proxy has for all.
package fairshare

import (
	"context"
	"sync"
)

// A Budget shares an amount among namespaces. A namespace may never have more than remains free. So the
// first gets up to half, the next up to half of the rest, and one that has little can still get more.
type Budget struct {
	mu    sync.Mutex
	free  int64
	taken map[string]int64
	// returned, unless it is nil, is closed when something is given back.
	returned chan struct{}
}

// New returns a Budget of the given size.
func New(total int64) *Budget { return &Budget{free: total, taken: map[string]int64{}} }

// Take reports whether the namespace got n more.
func (b *Budget) Take(namespace string, n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeLocked(namespace, n)
}

func (b *Budget) takeLocked(namespace string, n int64) bool {
	if b.taken[namespace]+n > b.free {
		return false
	}
	b.taken[namespace] += n
	b.free -= n
	return true
}

// Await is Take, but waits for room until ctx ends.
func (b *Budget) Await(ctx context.Context, namespace string, n int64) bool {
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

// GiveBack returns what was taken.
func (b *Budget) GiveBack(namespace string, n int64) {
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
