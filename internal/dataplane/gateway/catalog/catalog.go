// Package catalog is the gateway's view of the cluster: the models, who may call them, and within which limits.
// It answers from memory, so it works on while the API server is down.
package catalog

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
)

// +kubebuilder:rbac:groups="",resources=services;pods,verbs=list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch
// +kubebuilder:rbac:groups=berth.serving.kserve.io,resources=apikeys;modelgrants;usagelimits;clusterusagelimits,verbs=list;watch

// A Catalog is safe for concurrent use.
type Catalog struct {
	// system is the gateway's namespace.
	system  string
	balance balance.Options

	mu       sync.RWMutex
	keys     store[*berthv1alpha1.APIKey]
	grants   store[*berthv1alpha1.ModelGrant]
	limits   store[*berthv1alpha1.UsageLimit]
	caps     store[*berthv1alpha1.ClusterUsageLimit]
	pods     store[*corev1.Pod]
	services store[*corev1.Service]
	entries  store[*discoveryv1.EndpointSlice]

	// offered has what is worked out from the last three, by namespace. Stale lists those that Refresh must work out again.
	offered map[string]*namespace
	stale   sets.Set[string]
	changed chan struct{}
}

// New returns an empty catalog for a gateway in the namespace system.
func New(system string, opts balance.Options) *Catalog {
	return &Catalog{
		system: system, balance: opts, offered: map[string]*namespace{}, stale: sets.New[string](), changed: make(chan struct{}, 1),
		keys: store[*berthv1alpha1.APIKey]{}, grants: store[*berthv1alpha1.ModelGrant]{},
		limits: store[*berthv1alpha1.UsageLimit]{}, caps: store[*berthv1alpha1.ClusterUsageLimit]{},
		pods: store[*corev1.Pod]{}, services: store[*corev1.Service]{}, entries: store[*discoveryv1.EndpointSlice]{},
	}
}

// Kinds are those that Set takes.
func Kinds() []client.Object {
	return []client.Object{
		&berthv1alpha1.APIKey{}, &berthv1alpha1.ModelGrant{}, &berthv1alpha1.UsageLimit{}, &berthv1alpha1.ClusterUsageLimit{},
		&corev1.Pod{}, &corev1.Service{}, &discoveryv1.EndpointSlice{},
	}
}

// Set takes an object as it is now, or its deletion. Keys, grants and limits hold at once, and models after Refresh.
func (c *Catalog) Set(obj client.Object, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch obj := obj.(type) {
	case *berthv1alpha1.APIKey:
		c.keys.set(obj, exists)
	case *berthv1alpha1.ModelGrant:
		c.grants.set(obj, exists)
	case *berthv1alpha1.UsageLimit:
		c.limits.set(obj, exists)
	case *berthv1alpha1.ClusterUsageLimit:
		c.caps.set(obj, exists)
	case *corev1.Pod:
		c.pods.set(obj, exists)
		if c.markStale(obj.Namespace); obj.Namespace == c.system { // It may be a replica of the activator.
			for name := range c.entries {
				c.markStale(name)
			}
		}
	case *corev1.Service:
		c.services.set(obj, exists)
		c.markStale(obj.Namespace)
	case *discoveryv1.EndpointSlice:
		c.entries.set(obj, exists)
		c.markStale(obj.Namespace)
	}
}

func (c *Catalog) markStale(name string) {
	if c.services[name] == nil && c.offered[name] == nil {
		return
	}
	c.stale.Insert(name)
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Changed signals that there is something to Refresh.
func (c *Catalog) Changed() <-chan struct{} { return c.changed }

// Refresh brings the models up to date, and returns the labels that are no longer in use. Do not call it concurrently.
func (c *Catalog) Refresh() (gone []string) {
	c.mu.Lock()
	stale := c.stale
	c.stale = sets.New[string]()
	c.mu.Unlock()
	for name := range stale {
		// The work is done on a copy, so that one namespace's size holds up no other's requests.
		view := c.view(name)
		now := view.build(c.balance)
		c.mu.Lock()
		if c.offered[name] = now; len(now.backends) == 0 {
			delete(c.offered, name)
		}
		c.mu.Unlock()
		for model, before := range view.before.models {
			if m := now.models[model]; before.Label == before.Qualified && (m == nil || m.Label != before.Label) {
				gone = append(gone, before.Label)
			}
		}
		if len(now.models) == 0 {
			gone = append(gone, OtherModels(name))
		}
	}
	return gone
}

func (c *Catalog) view(name string) view {
	c.mu.RLock()
	defer c.mu.RUnlock()
	v := view{
		before: cmp.Or(c.offered[name], &namespace{}), systemPods: sets.New[string](),
		services: slices.Collect(maps.Values(c.services[name])), pods: slices.Collect(maps.Values(c.pods[name])), entries: slices.Collect(maps.Values(c.entries[name])),
	}
	if len(v.entries) > 0 {
		for _, pod := range c.pods[c.system] {
			v.systemPods.Insert(pod.Status.PodIP)
		}
	}
	return v
}

// Backends returns every service that has a model.
func (c *Catalog) Backends() (all []*Backend) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, n := range c.offered {
		all = slices.AppendSeq(all, maps.Values(n.backends))
	}
	return all
}

// Backend returns the one behind a Service, or nil.
func (c *Catalog) Backend(service client.ObjectKey) *Backend {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if n := c.offered[service.Namespace]; n != nil {
		return n.backends[service.Name]
	}
	return nil
}

// IsSystemPod reports whether an address is that of a pod in the gateway's own namespace.
func (c *Catalog) IsSystemPod(address string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, pod := range c.pods[c.system] {
		if pod.Status.PodIP == address {
			return true
		}
	}
	return false
}

// Replicas returns the addresses of the gateway's own pods, including those that are stopping.
func (c *Catalog) Replicas() (all []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, pod := range c.pods[c.system] {
		if pod.Labels[offer.GatewayLabel] == "true" && pod.Status.PodIP != "" {
			all = append(all, pod.Status.PodIP)
		}
	}
	return all
}
