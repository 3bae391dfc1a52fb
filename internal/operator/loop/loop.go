// Package loop is the frame of a controller that owns children: its watches, the scope of one
// pass, and how that pass is reported.
package loop

import (
	"context"
	"maps"
	"reflect"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Name is the field manager of its writes.
	Name       string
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
		Name: mgr.Name, Client: mgr.GetClient(), Settings: mgr.Settings, References: refcache.New(mgr, mgr.Namespaces...), Kinds: optionalkinds.New(mgr.GetClient()),
		manager: mgr, kind: kind, applier: apply.New(mgr, mgr.Name), events: mgr.GetEventRecorder(mgr.Name),
	}
}

// Build completes the controller, with the kinds of children that every cluster serves.
func (l *Loop) Build(ctx context.Context, b *builder.Builder, r reconcile.Reconciler, children ...client.Object) (err error) {
	options := l.manager.ControllerOptions()
	shares := &workerShares{workers: options.MaxConcurrentReconciles, next: r, namespaces: map[string]*namespaceShare{}}
	l.controller, err = b.WithOptions(options).WatchesRawSource(l.Kinds.Source()).WatchesRawSource(source.Func(shares.setQueue)).Build(shares)
	for i := 0; err == nil && i < len(children); i++ {
		err = l.Own(ctx, children[i])
	}
	return err
}

// Watch adds a source of requests. It may be called while the controller runs.
func (l *Loop) Watch(src source.Source) error { return l.controller.Watch(src) }

// Own has children of a kind watched and pruned.
func (l *Loop) Own(ctx context.Context, kind client.Object) error {
	if err := l.Watch(source.Kind(l.manager.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(l.ownerOf), predicate.Funcs{UpdateFunc: concernsOwner})); err != nil {
		return err
	}
	return l.applier.Manage(ctx, kind)
}

// concernsOwner leaves out an HPA's reports, which may come every 15 seconds and which no pass reads.
func concernsOwner(e event.UpdateEvent) bool {
	before, is := e.ObjectOld.(*autoscalingv2.HorizontalPodAutoscaler)
	if !is {
		return true
	}
	now := e.ObjectNew.(*autoscalingv2.HorizontalPodAutoscaler)
	// An HPA has no generation.
	return IsEdit(e) || !reflect.DeepEqual(before.Spec, now.Spec) || !reflect.DeepEqual(before.OwnerReferences, now.OwnerReferences)
}

// OwnOptional is Own for a kind that comes with provider, which may be installed later or never.
func (l *Loop) OwnOptional(ctx context.Context, kind client.Object, provider string) error {
	return l.Kinds.Add(ctx, kind, provider, func(ctx context.Context) error { return l.Own(ctx, kind) })
}

// ownerOf is handler.EnqueueRequestForOwner without a REST mapping for each event.
func (l *Loop) ownerOf(_ context.Context, child client.Object) []reconcile.Request {
	owner := metav1.GetControllerOfNoCopy(child)
	if owner == nil || owner.Kind != l.kind {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: owner.Name}}}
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

// A Scope is what one pass over one resource works with.
type Scope struct {
	Owner client.ObjectKey
	Pass  *apply.Pass
	// Cache reads pods and Berth's own kinds.
	Cache client.Reader
	// References reads other objects, and has the owner reconciled when they change.
	References *refcache.Reader
	Kinds      *optionalkinds.Kinds
	Events     events.EventRecorder
}

// Require returns nil if the cluster serves an optional kind.
func (s Scope) Require(ctx context.Context, kind client.Object) error {
	return s.Kinds.Require(ctx, s.Owner, kind)
}

// Run reads the requested resource into obj and, if it exists, makes one pass over it.
func (l *Loop) Run(ctx context.Context, req reconcile.Request, obj client.Object, pass func(Scope) error) (reconcile.Result, error) {
	defer l.backlog.begin(req)()
	s := Scope{Owner: req.NamespacedName, Cache: l.Client, References: l.References.Open(req.NamespacedName), Kinds: l.Kinds, Events: l.events}
	defer s.References.Close()
	if err := l.Client.Get(ctx, s.Owner, obj); err != nil {
		l.Kinds.Forget(s.Owner)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	s.Pass = l.applier.Begin(obj)
	defer s.Pass.Settle(ctx)
	if err := pass(s); !isNamespaceGoing(err) {
		return failure.Result(err)
	}
	return reconcile.Result{}, nil
}

// isNamespaceGoing reports whether the resource is about to follow its children.
func isNamespaceGoing(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
