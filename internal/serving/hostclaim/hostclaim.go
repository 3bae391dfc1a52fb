// Package hostclaim decides which service has a public host when several would get the same one,
// as fraud in eu-prod and fraud-eu in prod do. The first keeps it.
//
// A service holds the hosts of its routes, so the managers need nothing of each other but to read
// those. It also holds the hosts that its status records, which covers the time while it is stopped.
package hostclaim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
)

const (
	// ReasonTaken is the reason of the error for a host that another service has.
	ReasonTaken = "HostTaken"

	hostIndex = "host"
	// recheck is how often a service looks whether a taken host has become free.
	recheck = 15 * time.Second
)

// Claims answers for the services of one controller. It is safe for concurrent use. A nil Claims
// grants every host, for a user who may not see other namespaces.
type Claims struct {
	kind    string
	loop    *loop.Loop
	manager *manager.Manager
	// others has the routes of the other manager's services.
	others cache.Cache

	mu      sync.RWMutex
	indexes []index
}

// An index finds the objects of one kind that have a host.
type index struct {
	reader client.Reader
	list   client.ObjectList
}

// New returns the Claims of the services of a kind. OthersLabel selects the other manager's children.
func New(mgr *manager.Manager, l *loop.Loop, kind, othersLabel string) (*Claims, error) {
	others, err := mgr.LabelledCache(othersLabel, keepHosts)
	return &Claims{kind: kind, loop: l, manager: mgr, others: others}, err
}

// WatchOwn counts the hosts of the controller's services, or of a kind of their routes.
func (c *Claims) WatchOwn(ctx context.Context, kind client.Object, list client.ObjectList) error {
	return c.watch(ctx, c.manager.GetCache(), kind, list)
}

// WatchOthers counts the hosts of a kind of route of the other manager's services.
func (c *Claims) WatchOthers(ctx context.Context, kind client.Object, list client.ObjectList) error {
	return c.watch(ctx, c.others, kind, list)
}

func (c *Claims) watch(ctx context.Context, from cache.Cache, kind client.Object, list client.ObjectList) error {
	if err := from.IndexField(ctx, kind, hostIndex, hostsOf); err != nil {
		return fmt.Errorf("indexing %T by host: %w", kind, err)
	}
	c.mu.Lock()
	c.indexes = append(c.indexes, index{from, list})
	c.mu.Unlock()
	return c.loop.Watch(source.Kind(from, kind, handler.EnqueueRequestsFromMapFunc(c.rivalsOf), predicate.GenerationChangedPredicate{}))
}

// rivalsOf returns the services that share a host with a route. Two that are created in the same
// moment may both write one, and the later must then give it up.
func (c *Claims) rivalsOf(ctx context.Context, route client.Object) (requests []reconcile.Request) {
	for _, host := range hostsOf(route) {
		holders, _ := c.holders(ctx, host) // Only a cache that is stopping fails.
		for _, h := range holders {
			if h.kind == c.kind && !h.is(holderOf(route)) {
				requests = append(requests, reconcile.Request{NamespacedName: h.key})
			}
		}
	}
	return requests
}

func (c *Claims) holders(ctx context.Context, host string) (all []holder, _ error) {
	if c == nil {
		return nil, nil
	}
	c.mu.RLock()
	indexes := c.indexes
	c.mu.RUnlock()
	for _, index := range indexes {
		list := index.list.DeepCopyObject().(client.ObjectList)
		if err := index.reader.List(ctx, list, client.MatchingFields{hostIndex: host}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("looking for other users of the host %s: %w", host, err)
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only if this does.
			all = append(all, holderOf(item.(client.Object)))
			return nil
		})
	}
	return all, nil
}

// A Verdict parts the hosts that a service wants.
type Verdict struct {
	Granted []string
	Taken   sets.Set[string]
	// Clash names the holder of a taken host, and is nil if there is none.
	Clash error
}

// Claim says which of the hosts the service may use. A host may end in a path.
func (c *Claims) Claim(ctx context.Context, service client.ObjectKey, hosts []string) (v Verdict, _ error) {
	self := holder{key: service}
	if c != nil {
		self.kind = c.kind
	}
	v.Taken = sets.New[string]()
	for _, host := range hosts {
		holders, err := c.holders(ctx, host)
		if err != nil {
			return v, err
		}
		first := self
		if len(holders) > 0 {
			first = slices.MinFunc(holders, byAge)
		}
		if first.is(self) {
			v.Granted = append(v.Granted, host)
			continue
		}
		v.Taken.Insert(host)
		if v.Clash == nil {
			v.Clash = failure.Wait(recheck, ReasonTaken, "the host %s belongs to %s %s; rename this service, or give the setting ingress.domainTemplate "+
				"a dot between name and namespace", host, first.kind, first.key)
		}
	}
	return v, nil
}

func byAge(a, b holder) int {
	return cmp.Or(a.since.Compare(b.since), strings.Compare(a.key.String(), b.key.String()), strings.Compare(a.kind, b.kind))
}
