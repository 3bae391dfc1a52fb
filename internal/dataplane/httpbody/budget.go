package httpbody

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// MaxWait is how long a request waits for memory.
	MaxWait = 5 * time.Second
	// DefaultBudget is what a container with the default memory limit of 1 GiB has for bodies.
	DefaultBudget = (1 << 30) * 2 / 5
	// heapShare leaves room under the container's limit for sockets and the program's own file.
	heapShare = 0.8
	// smallRequest is the size up to which a request may overtake large ones that are waiting.
	smallRequest = 1 << 20
)

// ErrNoMemory means that a body found no room in its Budget.
var ErrNoMemory = errors.New("there is no memory free for the body; try again, or raise the container's memory limit")

// A Budget bounds the memory of all bodies that a process holds.
type Budget struct {
	mu         sync.Mutex
	size, used int64
	// blocked has the Holds that own some memory and wait for more, each with its number of waiting calls.
	blocked map[*Hold]int
	// freed, if not nil, is closed when memory is returned.
	freed chan struct{}
}

// NewBudget returns a Budget of that many bytes.
func NewBudget(size int64) *Budget { return &Budget{size: size, blocked: map[*Hold]int{}} }

// ContainerBudget sets Go's memory limit from the container's, unless GOMEMLIMIT is set, and returns a
// budget of half that. The other half is left for garbage. Without a limit, the budget has fallback bytes.
func ContainerBudget(fallback int64) *Budget {
	heap, _ := memlimit.Set(memlimit.WithRatio(heapShare)) // Outside a cgroup there is no limit.
	if heap == math.MaxInt64 {
		return NewBudget(fallback)
	}
	return NewBudget(heap / 2)
}

// Size returns the number of bytes in the budget.
func (b *Budget) Size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// SetAside permanently takes n bytes out of the budget, for a user that does its own accounting.
func (b *Budget) SetAside(n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size -= n
}

// A Hold is the memory of one request. It is safe for concurrent use.
type Hold struct {
	budget *Budget
	held   int64
}

// NewHold returns an empty Hold, which must be closed.
func (b *Budget) NewHold() *Hold { return &Hold{budget: b} }

// A claim asks for n more bytes.
type claim struct {
	*Hold
	n int64
	// request is set for the body of a new request.
	request bool
}

// fits reports whether the claim can be granted while other Holds own that many bytes. A new request may
// not fill the budget, so that the replies to earlier ones still fit. It may if the others own very
// little.
func (c claim) fits(others int64) bool {
	size, total := c.budget.size, others+c.held+c.n
	switch {
	case !c.request || others <= size/8:
		return total <= size
	case c.n <= smallRequest:
		return total <= size/4*3
	default:
		return total <= size/2
	}
}

// deadlocked reports whether the claim can never be granted, because the memory that it needs is owned by
// Holds that are waiting too. It must then fail, so that the others can go on.
func (c claim) deadlocked() bool {
	var others int64
	if c.held > 0 {
		for h := range c.budget.blocked {
			if h != c.Hold {
				others += h.held
			}
		}
	}
	return !c.fits(others)
}

// grant is called with the lock held.
func (c claim) grant() bool {
	if !c.fits(c.budget.used - c.held) {
		return false
	}
	c.held, c.budget.used = c.held+c.n, c.budget.used+c.n
	return true
}

func (c claim) await(ctx context.Context) error {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.n == 0 || c.grant() {
		return nil
	}
	if c.held > 0 {
		b.blocked[c.Hold]++
		defer c.unblock()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrNoMemory)
	defer cancel()
	for !c.grant() {
		if c.deadlocked() {
			return ErrNoMemory
		}
		if err := b.sleep(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *Hold) unblock() {
	if h.budget.blocked[h]--; h.budget.blocked[h] == 0 {
		delete(h.budget.blocked, h)
	}
}

// sleep gives up the lock until memory is returned.
func (b *Budget) sleep(ctx context.Context) error {
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	freed := b.freed
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-freed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Take adds n bytes. If they are not free within MaxWait, it fails with ErrNoMemory.
func (h *Hold) Take(ctx context.Context, n int64) error { return claim{Hold: h, n: n}.await(ctx) }

// TryTake is Take without the wait.
func (h *Hold) TryTake(n int64) bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return claim{Hold: h, n: n}.grant()
}

// Return gives back n bytes, or all if the Hold has fewer.
func (h *Hold) Return(n int64) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	n = min(n, h.held)
	if h.held, b.used = h.held-n, b.used-n; n > 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// Close gives back everything.
func (h *Hold) Close() { h.Return(math.MaxInt64) }
