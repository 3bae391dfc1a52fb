package limits

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
)

// renewInterval is how often running requests are renewed in the store, and how soon one that failed is tried again.
const renewInterval = 2 * time.Second

// ErrStoreDown is Admit's error while the store does not answer, if the Limiter is Strict.
var ErrStoreDown = errors.New("the store of the gateway's limits does not answer")

// A Limiter asks its store, if it has one. It always counts in memory too, and goes by that while the store is down.
type Limiter struct {
	Memory *Memory
	// Store may be nil. If Strict, a request with a limit is refused while it is down.
	Store  *Valkey
	Strict bool
	Log    logr.Logger

	down atomic.Bool
}

// A Ticket is an admitted request.
type Ticket struct {
	subjects []Subject
	// stored is its name in the store, if that has counted it.
	stored string
}

// Admit counts a request, unless the verdict refuses it. Otherwise End must follow. The subjects must be those of now.
func (l *Limiter) Admit(ctx context.Context, subjects []Subject, now time.Time) (Ticket, Verdict, error) {
	ticket := Ticket{subjects: subjects}
	if l.Store == nil || !slices.ContainsFunc(subjects, func(s Subject) bool { return s.Bounds != None }) {
		return ticket, l.Memory.Admit(subjects, now), nil
	}
	if !l.StoreDown() {
		name := rand.Text()
		// A caller who leaves must not be taken for a failure of the store.
		verdict, err := l.Store.admit(context.WithoutCancel(ctx), name, subjects, now)
		if l.observe(err); err == nil {
			if ticket.stored = name; verdict.Refusal == nil {
				l.Memory.Begin(subjects, now)
			}
			return ticket, verdict, nil
		}
	}
	if l.Strict {
		return ticket, Verdict{}, ErrStoreDown
	}
	return ticket, l.Memory.Admit(subjects, now), nil
}

// End charges a request's tokens. Those that the store misses reach it through the UsageReports.
func (l *Limiter) End(ctx context.Context, t Ticket, tokens int64) {
	now := time.Now()
	switch l.Memory.End(t.subjects, tokens, now); {
	case t.stored == "":
	case l.StoreDown():
		l.Store.forget(t.stored)
	default:
		l.observe(l.Store.end(context.WithoutCancel(ctx), t.stored, t.subjects, tokens, now))
	}
}

// StoreDown reports whether the last call to the store failed.
func (l *Limiter) StoreDown() bool { return l.down.Load() }

func (l *Limiter) observe(err error) {
	if err != nil && !l.down.Swap(true) {
		l.Log.Error(err, "The store of limits does not answer", "refusing", l.Strict)
	}
}

// Run looks after the counts until ctx ends.
func (l *Limiter) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if l.Memory.Forget(time.Now()); l.Store == nil {
			return
		}
		if err := l.Store.renew(ctx, time.Now()); err != nil {
			l.observe(err)
		} else if l.down.Swap(false) {
			l.Log.Info("The store of limits answers again")
		}
	}, renewInterval)
}
