package refcache

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const rewatchDelay = 2 * time.Second

// Source watches the metadata of a kind, and enqueues the users of each object that changes. It
// never lists the kind, so start-up does not depend on the size of the cluster either.
func (c *Cache) Source(kind client.Object) source.Source { return c.StatusSource(kind, nil) }

// StatusSource is Source for a kind whose status matters too. After a change that leaves the generation as
// it is, it reads the object once, and enqueues its users only if the result of relevantFields has
// changed.
func (c *Cache) StatusSource(kind client.Object, relevantFields func(client.Object) any) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		gvk, resource, err := c.metadataOf(kind)
		if err != nil {
			return err
		}
		namespaces := c.scope(gvk)
		if len(namespaces) == 0 {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			w := &watcher{cache: c, kind: gvk, resource: resource.Namespace(namespace), queue: queue, relevantFields: relevantFields}
			if err := w.start(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

type watcher struct {
	cache          *Cache
	kind           schema.GroupVersionKind
	resource       metadata.ResourceInterface
	queue          workqueue.TypedInterface[reconcile.Request]
	relevantFields func(client.Object) any
}

func (c *Cache) metadataOf(kind client.Object) (gvk schema.GroupVersionKind, _ metadata.Getter, err error) {
	if gvk, err = c.cluster.GetClient().GroupVersionKindFor(kind); err != nil {
		return gvk, nil, err
	}
	mapping, err := c.cluster.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return gvk, nil, err
	}
	api, err := metadata.NewForConfigAndClient(c.cluster.GetConfig(), c.cluster.GetHTTPClient())
	if err != nil {
		return gvk, nil, err
	}
	return gvk, api.Resource(mapping.Resource), nil
}

// start returns before any worker starts, so no read is older than the watch.
func (w *watcher) start(ctx context.Context) error {
	version, err := w.presentVersion(ctx)
	if err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := w.follow(ctx, version); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Watch failed", "kind", w.kind.Kind)
		}
		version = ""
	}, rewatchDelay)
	return nil
}

func (w *watcher) presentVersion(ctx context.Context) (string, error) {
	list, err := w.resource.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", fmt.Errorf("starting the watch on %s: %w", w.kind.Kind, err)
	}
	return list.ResourceVersion, nil
}

// follow reports changes after version, until that history expires. With no version, changes may
// have been missed, so everything counts as changed.
func (w *watcher) follow(ctx context.Context, version string) (err error) {
	if version == "" {
		if version, err = w.presentVersion(ctx); err != nil {
			return err
		}
		for _, id := range w.cache.held(w.kind) {
			w.changed(id, 0)
		}
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, version, &toolscache.ListWatch{WatchFuncWithContext: w.resource.Watch})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		obj, ok := event.Object.(client.Object)
		if !ok {
			continue
		}
		id, generation := objectID{w.kind, client.ObjectKeyFromObject(obj)}, int64(0)
		if event.Type == watch.Modified && (w.relevantFields == nil || w.cache.isUnchanged(ctx, id, obj.GetResourceVersion(), w.relevantFields)) {
			generation = obj.GetGeneration()
		}
		w.changed(id, generation)
	}
	return nil
}

func (w *watcher) changed(id objectID, generation int64) {
	for _, user := range w.cache.invalidate(id, generation) {
		w.queue.Add(reconcile.Request{NamespacedName: user})
	}
}
