package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// cachedSource returns the version that a template mounts from a model cache, if the cache knows one.
func (r *Runner) cachedSource(ctx context.Context, pod *corev1.PodTemplateSpec) origin.Versions {
	m := modelcache.MountOf(pod)
	if m == nil || !r.scope.Kinds.Known(&v1alpha1.LocalModelCache{}) || !r.scope.Kinds.Known(&v1alpha1.LocalModelNamespaceCache{}) {
		return nil
	}
	caches, _ := modelcache.List(ctx, r.scope.Cache, r.scope.Owner.Namespace) // The status keeps what it has.
	for _, c := range caches {
		if c.Key() != m.Key(r.scope.Owner.Namespace) {
			continue
		}
		if mounted, _ := c.History().Find(m.Version); mounted.Revision != "" {
			return origin.Versions{{URI: c.String(), Version: mounted.Revision}}
		}
	}
	return nil
}
