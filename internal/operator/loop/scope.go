package loop

import (
	"context"
	"time"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// A Scope is all that one pass over one resource reads and writes through. A controller's leads to
// the cluster. The kubectl plugin makes one over a snapshot, to show what a pass would do.
type Scope struct {
	Owner  client.ObjectKey
	Now    time.Time
	Writer apply.Writer
	// Cache reads pods, children and Berth's own kinds.
	Cache client.Reader
	// References reads other objects, and has the owner reconciled when they change.
	References Getter
	Settings   *settings.Store
	Kinds      Kinds
	Events     events.EventRecorder

	recheck time.Time
}

// Getter is the half of client.Reader that reads one object.
type Getter interface {
	Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error
}

// Kinds says which optional kinds the cluster serves, as optionalkinds.Kinds does.
type Kinds interface {
	Known(kind client.Object) bool
	Require(ctx context.Context, user client.ObjectKey, kind client.Object) error
	Serves(user client.ObjectKey, kind client.Object) bool
}

// An Index lets a pass list objects of a kind from Scope.Cache by a key.
type Index struct {
	Kind client.Object
	Name string
	Keys client.IndexerFunc
}

// Require returns nil if the cluster serves an optional kind.
func (s *Scope) Require(ctx context.Context, kind client.Object) error {
	return s.Kinds.Require(ctx, s.Owner, kind)
}

// RecheckAt asks for another pass at the given time, even if nothing changes. It ignores a zero time.
func (s *Scope) RecheckAt(at time.Time) {
	if !at.IsZero() && (s.recheck.IsZero() || at.Before(s.recheck)) {
		s.recheck = at
	}
}
