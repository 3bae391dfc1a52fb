package engine

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// The cache's indexes of pods and of records, by the name of their resource.
const podIndex, recordIndex = "resource", "history"

// An Engine serves the resources of one kind. It needs only its exported fields to run a pass. A
// controller also calls its Watch methods, and its manager's cache needs CacheRules.
type Engine struct {
	Kind string
	// OwnerOf returns the name of the resource that a pod belongs to.
	OwnerOf func(pod client.Object) string
	// SharesVersions is true if a resource's workloads answer a request together, and so need the same weights.
	SharesVersions bool

	caches  modelcache.Finder
	used    usedRecords
	monitor monitor.Monitor
	// pods reads logs. It is nil in the plugin.
	pods corev1client.PodsGetter
}

// CacheRules keep a manager's cache to what the engine of the given kind reads.
func CacheRules(kind string) map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{
		&corev1.Pod{}:                {Transform: podhealth.Strip},
		&discoveryv1.EndpointSlice{}: activation.CacheRule(),
		&appsv1.ControllerRevision{}: {Label: labels.SelectorFromSet(labels.Set{KindLabel: kind})},
	}
}

// Indexes are those that a pass lists by.
func (e *Engine) Indexes() []loop.Index {
	return []loop.Index{
		{Kind: &corev1.Pod{}, Name: podIndex, Keys: func(pod client.Object) []string { return []string{e.OwnerOf(pod)} }},
		{Kind: &appsv1.ControllerRevision{}, Name: recordIndex, Keys: func(record client.Object) []string { return []string{ownerOfRecord(record)} }},
	}
}

// SliceIndex is the further index that a pass needs for a workload that the activator may serve.
var SliceIndex = loop.Index{Kind: &discoveryv1.EndpointSlice{}, Name: activation.SliceIndex, Keys: activation.SliceKeys}

func ownerOfRecord(record client.Object) string { return record.GetLabels()[nameLabel] }

// Watch has a resource reconciled when its pods or its history change.
func (e *Engine) Watch(ctx context.Context, mgr *manager.Manager, l *loop.Loop) error {
	by := func(kind client.Object, ownerOf func(client.Object) string) source.Source {
		return source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: ownerOf(obj)}}}
		}))
	}
	return errors.Join(l.AddIndexes(ctx, e.Indexes()...), l.Watch(by(&corev1.Pod{}, e.OwnerOf)), l.Watch(by(&appsv1.ControllerRevision{}, ownerOfRecord)))
}

// WatchModels adds the watches for workloads that hold a model: on model caches, on the activator, and on their own answers.
// All returns every resource, since all are concerned when the activator comes or goes.
func (e *Engine) WatchModels(ctx context.Context, mgr *manager.Manager, l *loop.Loop, all handler.MapFunc) error {
	concerned := func(ctx context.Context, slice client.Object) []reconcile.Request {
		if slice.GetLabels()[activation.Label] == activation.RoleReplicas && slice.GetNamespace() == mgr.Settings.Namespace() {
			return all(ctx, slice)
		}
		var service corev1.Service
		key := client.ObjectKey{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
		if mgr.GetCache().Get(ctx, key, &service, client.UnsafeDisableDeepCopy) != nil {
			return nil // It is another manager's.
		}
		return l.OwnerOf(ctx, &service)
	}
	var err error
	e.pods, err = corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	return errors.Join(
		err, e.monitor.Start(l), l.AddIndexes(ctx, SliceIndex), l.Watch(source.Kind(mgr.GetCache(), SliceIndex.Kind, handler.EnqueueRequestsFromMapFunc(concerned))),
		e.caches.Watch(ctx, mgr, l), watchPolicies(ctx, mgr, l, all),
	)
}
