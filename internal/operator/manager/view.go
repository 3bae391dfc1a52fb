package manager

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// View returns a copy of m with a cache of its own. It is for a controller whose children have another
// label than the manager's, since one selector cannot match either of two labels. Read the kinds that m
// already caches from m, or they are cached twice. ByObject is as Definition.Cache.
func (m *Manager) View(childLabel string, byObject map[client.Object]cache.ByObject) (*Manager, error) {
	options, err := cacheOptions(m.GetConfig(), m.GetScheme(), Definition{ChildLabel: childLabel, Cache: byObject}, "", m.Namespaces)
	if err != nil {
		return nil, err
	}
	// ConfigMaps are children like any other here, since the settings come from m.
	maps.DeleteFunc(options.ByObject, func(kind client.Object, _ cache.ByObject) bool {
		_, isConfigMap := kind.(*corev1.ConfigMap)
		return isConfigMap
	})
	options.Mapper = m.GetRESTMapper()
	c, err := cluster.New(m.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient, o.Cache, o.Client.Mapper = m.GetScheme(), m.GetHTTPClient(), options, m.GetRESTMapper()
	})
	if err != nil {
		return nil, fmt.Errorf("creating the cache of objects with the label %s: %w", childLabel, err)
	}
	copied := *m
	copied.Manager = view{m.Manager, c}
	return &copied, m.Add(c)
}

type view struct {
	manager.Manager
	own cluster.Cluster
}

func (v view) GetCache() cache.Cache                { return v.own.GetCache() }
func (v view) GetClient() client.Client             { return v.own.GetClient() }
func (v view) GetFieldIndexer() client.FieldIndexer { return v.own.GetFieldIndexer() }

// LabelledCache adds a cache of other programs' objects: those that the label selector picks, after transform.
func (m *Manager) LabelledCache(selector string, transform toolscache.TransformFunc) (cache.Cache, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	c, err := cache.New(m.GetConfig(), cache.Options{
		HTTPClient: m.GetHTTPClient(), Scheme: m.GetScheme(), Mapper: m.GetRESTMapper(),
		DefaultNamespaces: m.Namespaces.CacheConfig(), DefaultLabelSelector: parsed, DefaultTransform: transform,
	})
	if err != nil {
		return nil, err
	}
	return c, m.Add(c)
}
