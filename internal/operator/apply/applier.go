// Package apply writes a resource's children and status, and only when they differ from what is
// stored. A settled resource costs no API request, also after a restart.
package apply

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/berth-serving/berth/internal/base/digest"
)

const (
	ownerIndex = "controller"
	// settledSize bounds the memory of settled children. Forgetting one costs a comparison.
	settledSize = 1 << 15
)

// An Applier writes on behalf of one controller. It is safe for concurrent use.
type Applier struct {
	cluster      cluster.Cluster
	fieldManager string
	// settled maps a child's UID to the last pair of desired and stored state that was found to agree.
	settled *lru.Cache

	mu    sync.RWMutex
	kinds []schema.GroupVersionKind
}

// An agreement has the hashes of what was wanted of a child, of the stored child, and of how the two differ.
type agreement struct{ desired, stored, drift string }

// fingerprint changes with anything in obj that Berth may have applied. For a kind with a
// generation, a new status leaves it as it is.
func fingerprint(obj client.Object) string {
	if obj.GetGeneration() == 0 {
		return obj.GetResourceVersion()
	}
	sum, _ := digest.JSON([]any{obj.GetGeneration(), obj.GetLabels(), obj.GetAnnotations(), obj.GetOwnerReferences()}) // these always marshal
	return sum
}

// New returns an Applier that owns its fields as fieldManager.
func New(c cluster.Cluster, fieldManager string) *Applier {
	return &Applier{cluster: c, fieldManager: fieldManager, settled: lru.New(settledSize)}
}

// Manage adds a kind to those that are pruned. It may be called while the cache runs.
func (a *Applier) Manage(ctx context.Context, kind client.Object) error {
	gvk, err := a.cluster.GetClient().GroupVersionKindFor(kind)
	if err != nil {
		return err
	}
	err = a.cluster.GetFieldIndexer().IndexField(ctx, kind, ownerIndex, func(obj client.Object) []string {
		if _, name := OwnerOf(obj); name != "" {
			return []string{name}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("indexing %s by owner: %w", gvk.Kind, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kinds = append(a.kinds, gvk)
	return nil
}

func (a *Applier) managedKinds() []schema.GroupVersionKind {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.kinds
}

func (a *Applier) newObject(gvk schema.GroupVersionKind) (client.Object, error) {
	obj, err := a.cluster.GetScheme().New(gvk)
	if err != nil {
		return nil, err
	}
	return obj.(client.Object), nil
}
