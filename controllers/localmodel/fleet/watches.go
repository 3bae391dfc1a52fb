package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelcaches;localmodelnamespacecaches,verbs=list;watch;patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelnodegroups,verbs=get;list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelcaches/status;localmodelnamespacecaches/status;localmodelnodegroups/status,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelnodes,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferenceservices;llminferenceservices,verbs=get;list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=clusterstoragecontainers,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=persistentvolumes,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=configmaps;secrets;serviceaccounts,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=global-ca-bundle,verbs=create;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// everything is the only request that is ever queued, since one pass handles all caches.
var everything = reconcile.Request{NamespacedName: client.ObjectKey{Name: "fleet"}}

// CacheOptions strip the kinds of which a cluster has many.
func CacheOptions() map[client.Object]ctrlcache.ByObject {
	return map[client.Object]ctrlcache.ByObject{
		&corev1.Node{}: {Label: labels.Everything(), Transform: stripNode},
		&corev1.Pod{}:  {Transform: stripPod},
		&batchv1.Job{}: {Transform: modelcache.StripJob},
	}
}

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager) error {
	r := &reconciler{
		Loop: loop.New(mgr, "LocalModelCache"), name: mgr.Name, live: mgr.GetAPIReader(), statuses: apply.New(mgr, mgr.Name),
		events: mgr.GetEventRecorder(mgr.Name), workers: mgr.ControllerOptions().MaxConcurrentReconciles,
		memory: &memory{noWriters: map[string]types.UID{}, stoppedJobs: map[string]stoppedJob{}, heldSince: map[modelcache.Copy]time.Time{}},
	}
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{everything} })
	b := builder.ControllerManagedBy(mgr).Named("localmodel").
		Watches(&corev1.Node{}, wake, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WatchesRawSource(r.References.Source(&corev1.ServiceAccount{})).
		WatchesRawSource(r.References.Source(&corev1.Secret{})).
		WatchesRawSource(r.References.Source(&corev1.ConfigMap{}))
	for _, kind := range []client.Object{
		&v1alpha1.LocalModelCache{}, &v1alpha1.LocalModelNamespaceCache{}, &v1alpha1.LocalModelNodeGroup{}, &v1alpha1.LocalModelNode{},
		&v1alpha1.ClusterStorageContainer{}, &corev1.ConfigMap{}, &corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}, &corev1.Pod{}, &batchv1.Job{},
	} {
		b.Watches(kind, wake)
	}
	if err := r.Build(ctx, b, r); err != nil {
		return err
	}
	watchUsers := func(kind client.Object) error {
		return r.Kinds.Add(ctx, kind, func(context.Context) error {
			return r.Watch(source.Kind(mgr.GetCache(), kind, wake, predicate.Predicate(predicate.Funcs{UpdateFunc: useChanged})))
		})
	}
	return errors.Join(watchUsers(&v1beta1.InferenceService{}), watchUsers(&v1alpha2.LLMInferenceService{}))
}

func usesBy(service client.Object) []modelcache.Use {
	if llm, ok := service.(*v1alpha2.LLMInferenceService); ok {
		return modelcache.UsesBy(llm, &llm.Status.Status)
	}
	return modelcache.UsesBy(service, &service.(*v1beta1.InferenceService).Status.Status)
}

func useChanged(e event.UpdateEvent) bool {
	return !slices.Equal(usesBy(e.ObjectOld), usesBy(e.ObjectNew))
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func nodeChanged(e event.UpdateEvent) bool {
	before, now := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return before.UID != now.UID || isReady(before) != isReady(now) || !maps.Equal(before.Labels, now.Labels)
}

func stripNode(obj any) (any, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return obj, nil
	}
	kept := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels, CreationTimestamp: node.CreationTimestamp}}
	if isReady(node) {
		kept.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return kept, nil
}

func stripPod(obj any) (any, error) {
	stripped, err := podhealth.Strip(obj)
	if pod, ok := obj.(*corev1.Pod); ok && err == nil {
		kept := stripped.(*corev1.Pod)
		kept.Spec.NodeSelector = pod.Spec.NodeSelector
		if mount, found := pod.Annotations[modelcache.MountAnnotation]; found {
			kept.Annotations = map[string]string{modelcache.MountAnnotation: mount}
		}
	}
	return stripped, err
}
