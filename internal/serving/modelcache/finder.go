package modelcache

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// ReasonWaiting is the reason of a service whose cache has no whole copy.
	ReasonWaiting = "WaitingForModelCache"
	// DisableAnnotation has a service download its own copy, whatever its value.
	DisableAnnotation = "serving.kserve.io/disable-localmodel"
	// ReadOnlyAnnotation lets a server write to its model if it is "false". It then needs its own copy too.
	ReadOnlyAnnotation = "storage.kserve.io/readonly"
)

// A Finder finds caches for the services of one controller. It is safe for concurrent use. The
// controller needs to list and watch both kinds of cache, whose CRDs may be absent. The zero value watches nothing.
type Finder struct {
	mu sync.Mutex
	// sources are the URIs that each service has asked about, so that a cache wakes only those it concerns.
	sources map[client.ObjectKey]string
}

func cacheKinds() []client.Object {
	return []client.Object{&v1alpha1.LocalModelCache{}, &v1alpha1.LocalModelNamespaceCache{}}
}

// Watch has a service reconciled when a cache that holds its source changes.
func (f *Finder) Watch(ctx context.Context, cl cluster.Cluster, l *loop.Loop) error {
	for _, kind := range cacheKinds() {
		if err := l.Kinds.Add(ctx, kind, func(context.Context) error {
			return l.Watch(source.Kind(cl.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(f.concerned)))
		}); err != nil {
			return err
		}
	}
	return nil
}

func (f *Finder) concerned(_ context.Context, obj client.Object) (requests []reconcile.Request) {
	c := From(obj)
	f.mu.Lock()
	defer f.mu.Unlock()
	for service, uri := range f.sources {
		if c.GetNamespace() != "" && c.GetNamespace() != service.Namespace {
			continue
		}
		if _, holds := Below(c.Spec.SourceModelURI, uri); holds {
			requests = append(requests, reconcile.Request{NamespacedName: service})
		}
	}
	return requests
}

// Forget starts each reconcile, so that a service that is gone, or no longer asks, is not remembered.
func (f *Finder) Forget(service client.ObjectKey) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sources, service)
}

// A Query asks for a cache of a service's model.
type Query struct {
	Service client.Object
	// Status is the service's stored one.
	Status *serving.Status
	// URI is the model's source, and MountPath where its files appear.
	URI, MountPath string
	// Choose gets the Mount that a new service would have, and returns the one for this service. Nil stands for a download.
	Choose func(newest *Mount) *Mount
}

// runsWithout reports whether the service's present spec is served, and not from c.
func (q Query) runsWithout(c Cache) bool {
	use, _ := UseBy(q.Service, q.Status)
	return q.Status.IsTrue(serving.Ready) && q.Status.ObservedGeneration == q.Service.GetGeneration() && use.Key(q.Service.GetNamespace()) != c.Key()
}

// Mark writes into pod's metadata which cache it should use, if any. Call it before modelmount
// gathers the pod's inputs.
func (f *Finder) Mark(ctx context.Context, s *loop.Scope, q Query, pod *corev1.PodTemplateSpec, cfg *settings.Settings) error {
	// Only this function may say that a pod uses a cache.
	delete(pod.Annotations, MountAnnotation)
	delete(pod.Labels, Label)
	if _, disabled := q.Service.GetAnnotations()[DisableAnnotation]; disabled || q.URI == "" || needsOwnCopy(pod, q.MountPath) {
		return nil
	}
	newest, err := f.newest(ctx, s, q, cfg)
	if err != nil {
		return err
	}
	if m := q.Choose(newest); m != nil {
		m.mark(pod)
	}
	return nil
}

// newest returns the Mount of the current version of the cache that matches best, or nil.
func (f *Finder) newest(ctx context.Context, s *loop.Scope, q Query, cfg *settings.Settings) (*Mount, error) {
	if !cfg.LocalModel.Enabled {
		return nil, nil
	}
	annotations, namespace := q.Service.GetAnnotations(), q.Service.GetNamespace()
	f.mu.Lock()
	if f.sources == nil {
		f.sources = map[client.ObjectKey]string{}
	}
	f.sources[client.ObjectKeyFromObject(q.Service)] = q.URI
	f.mu.Unlock()
	caches, err := visible(ctx, s)
	if namespace == cfg.LocalModel.JobNamespace { // where a cluster cache's claim is the one that downloads
		caches = slices.DeleteFunc(caches, func(c Cache) bool { return c.GetNamespace() == "" })
	}
	group := strings.TrimSpace(annotations[NodeGroupAnnotation])
	c, found := Match(caches, namespace, q.URI, group)
	if !found {
		return nil, err
	}

	version := c.History().Current().Name
	m := &Mount{Copy: c.Copy(version), Source: sourceDigest(q.URI)}
	m.Use = Use{Cache: c.GetName(), Namespaced: c.GetNamespace() != "", Group: cmp.Or(group, c.Spec.NodeGroups[0]), Version: version}
	m.SubPath, _ = Below(c.Spec.SourceModelURI, q.URI)
	switch share := c.Share(m.Group); {
	case bool(cfg.Rollout.Automatic) && q.runsWithout(c): // Nothing else would hold the new template back.
		return nil, nil
	case bool(cfg.LocalModel.DisableVolumeManagement): // the operator's claim is laid out as KServe's
		m.Claim, m.SubPath = m.Cache+"-"+m.Group, path.Join(ModelsDir, string(m.Copy), m.SubPath)
	case share != nil:
		m.Claim = ClaimOf(share.ClaimName, version)
	case q.Status.IsTrue(serving.Ready):
		return nil, nil
	default:
		// The two were probably applied together. A pod that started now would keep its own download.
		return nil, failure.Stall(ReasonWaiting, "localmodel-manager has not yet seen %s; check that it runs, or add the annotation %s", c, DisableAnnotation)
	}
	return m, nil
}

// needsOwnCopy reports whether the pod may write to its model, or has a volume of its own for it.
func needsOwnCopy(pod *corev1.PodTemplateSpec, mountPath string) bool {
	return strings.EqualFold(strings.TrimSpace(pod.Annotations[ReadOnlyAnnotation]), "false") ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return podspec.Mount(&c, mountPath) != nil })
}

// visible returns the caches that a service can see, which are none without the CRDs.
func visible(ctx context.Context, s *loop.Scope) ([]Cache, error) {
	for _, kind := range cacheKinds() {
		if err := s.Require(ctx, kind); optionalkinds.IsMissing(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return List(ctx, s.Cache, s.Owner.Namespace)
}
