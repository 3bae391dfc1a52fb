// Package loop is the frame of a controller that owns children: its watches, the scope of one
// pass, and how that pass is reported.
package loop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/refcache"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// A Loop holds what the controller of one kind works with.
type Loop struct {
	Client     client.Client
	Settings   *settings.Store
	References *refcache.Cache
	Kinds      *optionalkinds.Kinds

	manager    *manager.Manager
	kind       string
	applier    *apply.Applier
	events     events.EventRecorder
	controller controller.Controller
	backlog    backlog
}

// New returns the loop for a kind, such as "InferenceService". Call Build next.
func New(mgr *manager.Manager, kind string) *Loop {
	return &Loop{
		Client: mgr.GetClient(), Settings: mgr.Settings, References: refcache.New(mgr, mgr.Namespaces...), Kinds: optionalkinds.New(mgr.GetClient()),
		manager: mgr, kind: kind, applier: apply.New(mgr, mgr.Name), events: mgr.GetEventRecorder(mgr.Name),
		backlog: backlog{limiter: newRolloutLimiter(mgr.RolloutRate)},
	}
}

// Build completes the controller, with the kinds of children that it watches and prunes.
func (l *Loop) Build(ctx context.Context, b *builder.Builder, r reconcile.Reconciler, children ...client.Object) (err error) {
	options := l.manager.ControllerOptions()
	shares := &workerShares{workers: options.MaxConcurrentReconciles, next: r, namespaces: map[string]*namespaceShare{}}
	l.controller, err = b.WithOptions(options).WatchesRawSource(l.Kinds.Source()).WatchesRawSource(source.Func(shares.setQueue)).Build(shares)
	for i := 0; err == nil && i < len(children); i++ {
		err = l.own(ctx, children[i])
	}
	return err
}

// Watch adds a source of requests. It may be called while the controller runs.
func (l *Loop) Watch(src source.Source) error { return l.controller.Watch(src) }

// own has children of a kind watched and pruned, from the time that the cluster serves it.
func (l *Loop) own(ctx context.Context, kind client.Object) error {
	start := func(ctx context.Context) error {
		if err := l.Watch(source.Kind(l.manager.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(l.OwnerOf), predicate.Funcs{UpdateFunc: concernsOwner})); err != nil {
			return err
		}
		return l.applier.Manage(ctx, kind)
	}
	if gvk, _ := l.Client.GroupVersionKindFor(kind); optionalkinds.IsOptional(gvk) { // Manage reports a kind that the scheme lacks.
		return l.Kinds.Add(ctx, kind, start)
	}
	return start(ctx)
}

// concernsOwner leaves out an HPA's reports, which may come every 15 seconds. A controller that reads them has a watch of its own.
func concernsOwner(e event.UpdateEvent) bool {
	before, is := e.ObjectOld.(*autoscalingv2.HorizontalPodAutoscaler)
	if !is {
		return true
	}
	now := e.ObjectNew.(*autoscalingv2.HorizontalPodAutoscaler)
	// An HPA has no generation.
	return IsEdit(e) || !reflect.DeepEqual(before.Spec, now.Spec) || !reflect.DeepEqual(before.OwnerReferences, now.OwnerReferences)
}

// OwnerOf returns the request for the resource that a child belongs to, if that is of the loop's kind.
func (l *Loop) OwnerOf(_ context.Context, child client.Object) []reconcile.Request {
	kind, name := apply.OwnerOf(child)
	if kind != l.kind {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: name}}}
}

// AddIndexes prepares the cache for the lists that passes make.
func (l *Loop) AddIndexes(ctx context.Context, indexes ...Index) error {
	for _, index := range indexes {
		if err := l.manager.GetFieldIndexer().IndexField(ctx, index.Kind, index.Name, index.Keys); err != nil {
			return fmt.Errorf("indexing %T by %s: %w", index.Kind, index.Name, err)
		}
	}
	return nil
}

// Requests returns a request for each cached object that opts select.
func (l *Loop) Requests(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (requests []reconcile.Request) {
	if err := l.Client.List(ctx, list, append(opts, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Could not list from the cache", "kind", l.kind)
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // it fails only if this does
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
		return nil
	})
	return requests
}

// IsEdit reports whether an update is more than the echo of a status write.
func IsEdit(e event.UpdateEvent) bool {
	before, now := e.ObjectOld, e.ObjectNew
	return before.GetGeneration() != now.GetGeneration() || before.GetUID() != now.GetUID() || now.GetDeletionTimestamp() != nil ||
		!maps.Equal(before.GetLabels(), now.GetLabels()) || !maps.Equal(before.GetAnnotations(), now.GetAnnotations())
}

// Run reads the requested resource into obj, and makes one pass over it. If there is no such resource
// it calls gone, for what the garbage collector cannot delete.
func (l *Loop) Run(ctx context.Context, req reconcile.Request, obj client.Object, pass func(*Scope, *apply.Pass) error, gone func(*Scope) error) (reconcile.Result, error) {
	defer l.backlog.begin(req)()
	references, writer := l.References.Open(req.NamespacedName), l.applier.Begin(obj)
	defer references.Close()
	defer writer.Settle(ctx)
	s := &Scope{
		Owner: req.NamespacedName, Now: time.Now(), Writer: writer, Cache: l.Client, References: references,
		Settings: l.Settings, Kinds: l.Kinds, Events: l.events,
	}
	err := l.Client.Get(ctx, s.Owner, obj)
	if apierrors.IsNotFound(err) {
		l.Kinds.Forget(s.Owner)
		err = gone(s)
	} else if err == nil {
		err = pass(s, writer)
	}
	if isNamespaceGoing(err) {
		return reconcile.Result{}, nil
	}
	result, err := failure.Result(err)
	if err == nil && !s.recheck.IsZero() {
		wait := max(time.Until(s.recheck), time.Millisecond)
		result.RequeueAfter = min(cmp.Or(result.RequeueAfter, wait), wait)
	}
	return result, err
}

// isNamespaceGoing reports whether the resource is about to follow its children.
func isNamespaceGoing(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
