package modelcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// A Cache is a LocalModelCache or a LocalModelNamespaceCache. Spec and Status point into Object.
type Cache struct {
	client.Object
	Kind   string
	Spec   *v1alpha1.LocalModelCacheSpec
	Status *v1alpha1.LocalModelCacheStatus
}

// From wraps a cache of either kind.
func From(obj client.Object) Cache {
	if c, namespaced := obj.(*v1alpha1.LocalModelNamespaceCache); namespaced {
		return Cache{c, "LocalModelNamespaceCache", &c.Spec, &c.Status}
	}
	c := obj.(*v1alpha1.LocalModelCache)
	return Cache{c, "LocalModelCache", &c.Spec, &c.Status}
}

// List returns the cluster's caches and those of a namespace, or of all if it is empty, oldest
// first. They share memory with the reader's cache.
func List(ctx context.Context, from client.Reader, namespace string) (all []Cache, _ error) {
	var cluster v1alpha1.LocalModelCacheList
	var namespaced v1alpha1.LocalModelNamespaceCacheList
	err := cmp.Or(from.List(ctx, &cluster, client.UnsafeDisableDeepCopy),
		from.List(ctx, &namespaced, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
	if err != nil {
		return nil, fmt.Errorf("listing model caches: %w", err)
	}
	for i := range cluster.Items {
		all = append(all, From(&cluster.Items[i]))
	}
	for i := range namespaced.Items {
		all = append(all, From(&namespaced.Items[i]))
	}
	slices.SortFunc(all, func(a, b Cache) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.Key(), b.Key()))
	})
	return all, nil
}

// Key tells the cache from all others, of both kinds.
func (c Cache) Key() string { return StatusKey(c.GetNamespace(), c.GetName()) }

func (c Cache) String() string { return c.Kind + " " + c.Key() }

// Copy returns the folder of one of the cache's versions.
func (c Cache) Copy(version string) Copy {
	return CopyOfVersion(c.GetNamespace(), c.Spec.SourceModelURI, version)
}

// Share returns what the manager has given the cache in a group, or nil.
func (c Cache) Share(group string) *v1alpha1.NodeGroupShare {
	for i := range c.Status.NodeGroups {
		if c.Status.NodeGroups[i].Name == group {
			return &c.Status.NodeGroups[i]
		}
	}
	return nil
}
