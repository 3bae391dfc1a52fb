// Package refcache caches only the objects that some resource refers to. An informer would hold
// every Secret in the cluster to answer for three.
package refcache

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// A Cache reads an object when it is first asked for, and again after a watch on metadata reports
// a change. For a kind with a generation, only a new generation counts, so its status
// needs a StatusSource. A Cache is safe for concurrent use.
type Cache struct {
	cluster cluster.Cluster
	// namespaces are the only ones that it reads, if there are any.
	namespaces []string

	mu      sync.Mutex
	entries map[objectID]*entry
	uses    map[client.ObjectKey]sets.Set[objectID]
}

type objectID struct {
	kind schema.GroupVersionKind
	key  client.ObjectKey
}

type entry struct {
	users sets.Set[client.ObjectKey] // guarded by Cache.mu
	fresh atomic.Bool
	// generation is that of obj, or zero if its kind has none.
	generation atomic.Int64

	mu  sync.Mutex // held during a read, so that concurrent users share it
	obj client.Object
	err error // nil, or NotFound
	// checked is the latest resourceVersion whose relevant fields are known to equal obj's.
	checked string
}

// New returns an empty cache. Each kind that is read needs a Source. If namespaces are given,
// objects in any other count as absent, except for Gateways and classes, which namespaces share.
func New(c cluster.Cluster, namespaces ...string) *Cache {
	return &Cache{cluster: c, namespaces: namespaces, entries: map[objectID]*entry{}, uses: map[client.ObjectKey]sets.Set[objectID]{}}
}

// scope returns the namespaces in which a kind is read, or nil for all.
func (c *Cache) scope(kind schema.GroupVersionKind) []string {
	if kind.Kind == "Gateway" || kind.Kind == "GatewayClass" || kind.Kind == "IngressClass" {
		return nil
	}
	return c.namespaces
}

// A Reader reads for one reconcile of one resource.
type Reader struct {
	cache *Cache
	user  client.ObjectKey
	used  sets.Set[objectID]
}

// Open returns a Reader that subscribes user to whatever it reads, present or not.
func (c *Cache) Open(user client.ObjectKey) *Reader {
	return &Reader{cache: c, user: user, used: sets.New[objectID]()}
}

// Get is client.Reader's Get.
func (r *Reader) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind, err := r.cache.cluster.GetClient().GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	if scope := r.cache.scope(kind); len(scope) > 0 && !slices.Contains(scope, key.Namespace) {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	id := objectID{kind, key}
	r.used.Insert(id)
	e := r.cache.subscribe(r.user, id)

	e.mu.Lock()
	defer e.mu.Unlock()
	// It is marked fresh before the read, so that a change during the read is not lost.
	if !e.fresh.Swap(true) {
		obj := reflect.New(reflect.TypeOf(into).Elem()).Interface().(client.Object)
		err := r.cache.cluster.GetAPIReader().Get(ctx, key, obj)
		if err != nil && !apierrors.IsNotFound(err) {
			e.fresh.Store(false)
			return fmt.Errorf("reading %s %s: %w", kind.Kind, key.Name, err)
		}
		obj.SetManagedFields(nil)
		e.obj, e.err, e.checked = obj, err, obj.GetResourceVersion()
		e.generation.Store(obj.GetGeneration())
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(e.obj.DeepCopyObject()).Elem())
	return e.err
}

func (c *Cache) subscribe(user client.ObjectKey, id objectID) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[id]
	if e == nil {
		e = &entry{users: sets.New[client.ObjectKey]()}
		c.entries[id] = e
	}
	e.users.Insert(user)
	return e
}

// Close ends the user's subscriptions to what this Reader did not read, and drops objects that
// have no user left.
func (r *Reader) Close() {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.uses[r.user].Difference(r.used) {
		if c.entries[id].users.Delete(r.user).Len() == 0 {
			delete(c.entries, id)
		}
	}
	if r.used.Len() == 0 {
		delete(c.uses, r.user)
	} else {
		c.uses[r.user] = r.used
	}
}

// invalidate marks an object as changed, and returns its users. It does nothing if generation is
// not zero and is the one that is held.
func (c *Cache) invalidate(id objectID, generation int64) []client.ObjectKey {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[id]
	if e == nil || (generation != 0 && generation == e.generation.Load()) {
		return nil
	}
	e.fresh.Store(false)
	return e.users.UnsortedList()
}

// isUnchanged reports whether the given version of an object has the same relevant fields as the cached one.
func (c *Cache) isUnchanged(ctx context.Context, id objectID, version string, relevantFields func(client.Object) any) bool {
	c.mu.Lock()
	e := c.entries[id]
	c.mu.Unlock()
	if e == nil {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.obj == nil || e.err != nil || !e.fresh.Load() {
		return false
	}
	if order, err := resourceversion.CompareResourceVersion(e.checked, version); err == nil && order >= 0 {
		return true // a burst of changes costs one read
	}
	now := reflect.New(reflect.TypeOf(e.obj).Elem()).Interface().(client.Object)
	if c.cluster.GetAPIReader().Get(ctx, id.key, now) != nil || !equality.Semantic.DeepEqual(relevantFields(e.obj), relevantFields(now)) {
		return false
	}
	e.checked = now.GetResourceVersion()
	return true
}

func (c *Cache) held(kind schema.GroupVersionKind) (ids []objectID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.entries {
		if id.kind == kind {
			ids = append(ids, id)
		}
	}
	return ids
}
