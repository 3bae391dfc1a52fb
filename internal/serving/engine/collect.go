package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/poller"
)

// restoreTime is how long a record waits for its resource, which a restore may bring later.
const restoreTime = 24 * time.Hour

// usedRecords remembers the records that this process has seen beside their resource. That is how
// it tells a resource that was deleted from one that has not been restored yet. The zero value is empty.
type usedRecords struct {
	mu   sync.Mutex
	uids map[client.ObjectKey][]types.UID
}

func (u *usedRecords) replace(resource client.ObjectKey, history []Stored, owner types.UID) {
	u.take(resource)
	for _, s := range history {
		if s.Record.OwnerUID == owner {
			u.add(resource, s.Object.UID)
		}
	}
}

func (u *usedRecords) add(resource client.ObjectKey, record types.UID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.uids == nil {
		u.uids = map[client.ObjectKey][]types.UID{}
	}
	u.uids[resource] = append(u.uids[resource], record)
}

func (u *usedRecords) take(resource client.ObjectKey) []types.UID {
	u.mu.Lock()
	defer u.mu.Unlock()
	defer delete(u.uids, resource)
	return u.uids[resource]
}

func listRecords(ctx context.Context, s *loop.Scope) ([]appsv1.ControllerRevision, error) {
	var list appsv1.ControllerRevisionList
	err := s.Cache.List(ctx, &list, client.InNamespace(s.Owner.Namespace), client.MatchingFields{recordIndex: s.Owner.Name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Collect deletes the history of a resource that does not exist: at once if this process saw the
// resource go, and otherwise once a record has waited for restoreTime.
func (e *Engine) Collect(ctx context.Context, s *loop.Scope) error {
	e.caches.Forget(s.Owner)
	e.monitor.Stop(s.Owner, poller.All)
	records, err := listRecords(ctx, s)
	used := e.used.take(s.Owner)
	for _, record := range records {
		if due := record.CreationTimestamp.Add(restoreTime); s.Now.Before(due) && !slices.Contains(used, record.UID) {
			s.RecheckAt(due)
		} else if failed := s.Writer.Delete(ctx, &record); failed != nil {
			e.used.add(s.Owner, record.UID)
			err = failed
		}
	}
	return err
}
