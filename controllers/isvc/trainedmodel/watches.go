package trainedmodel

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=trainedmodels,verbs=list;watch;patch;delete
// +kubebuilder:rbac:groups=serving.kserve.io,resources=trainedmodels/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=create;patch

// hostIndex finds the models of a service.
const hostIndex = "host"

var reporter = loop.NewReporter("TrainedModel", func(list *v1alpha1.TrainedModelList, visit loop.Visit) {
	for i := range list.Items {
		visit(&list.Items[i], &list.Items[i].Status.Status)
	}
})

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager) error {
	// The manager's own cache holds no ConfigMap but the settings.
	view, err := mgr.View(v1beta1.ServiceLabel, nil)
	if err != nil {
		return err
	}
	r := &reconciler{view: view, services: mgr.GetCache(), applier: apply.New(view, mgr.Name), events: mgr.GetEventRecorder(mgr.Name)}
	err = view.GetFieldIndexer().IndexField(ctx, &v1alpha1.TrainedModel{}, hostIndex, func(m client.Object) []string {
		return []string{hostOf(m.(*v1alpha1.TrainedModel))}
	})
	if err != nil {
		return err
	}
	shared := func(kind client.Object, find handler.MapFunc, only ...predicate.Predicate) source.Source {
		return source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(find), only...)
	}
	err = builder.ControllerManagedBy(view).Named("trainedmodel").WithOptions(mgr.ControllerOptions()).
		Watches(&v1alpha1.TrainedModel{}, handler.EnqueueRequestsFromMapFunc(hostOfModel), builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(hostOfList)).
		WatchesRawSource(shared(&v1beta1.InferenceService{}, r.ifHost, predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return loop.IsEdit(e) || endpoint.Changed(e)
		}})).
		WatchesRawSource(shared(&corev1.Pod{}, hostOfPod)).
		Complete(r)
	return cmp.Or(err, mgr.Add(reporter.Counter(view.GetCache())))
}

func request(namespace, service string) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: service}}}
}

func hostOfModel(_ context.Context, m client.Object) []reconcile.Request {
	return request(m.GetNamespace(), hostOf(m.(*v1alpha1.TrainedModel)))
}

func hostOfList(_ context.Context, cm client.Object) []reconcile.Request {
	if service := cm.GetLabels()[v1beta1.ServiceLabel]; cm.GetName() == manifest.ModelConfigName(service) {
		return request(cm.GetNamespace(), service)
	}
	return nil
}

func hostOfPod(_ context.Context, obj client.Object) []reconcile.Request {
	if runsSidecar(*obj.(*corev1.Pod)) {
		return request(obj.GetNamespace(), obj.GetLabels()[v1beta1.ServiceLabel])
	}
	return nil
}

// IsHost reports whether a service needs a list of models. It does not change svc.
func IsHost(svc *v1beta1.InferenceService) bool {
	if svc.Spec.Predictor.Model == nil {
		svc = svc.DeepCopy()
		manifest.Normalize(svc)
	}
	return takesModels(svc)
}

// ifHost spares a service that has nothing to do with TrainedModels a pass.
func (r *reconciler) ifHost(ctx context.Context, obj client.Object) []reconcile.Request {
	svc := obj.(*v1beta1.InferenceService)
	var models v1alpha1.TrainedModelList
	err := r.view.GetCache().List(ctx, &models, client.InNamespace(svc.Namespace), client.MatchingFields{hostIndex: svc.Name}, client.Limit(1), client.UnsafeDisableDeepCopy)
	if err == nil && len(models.Items) == 0 && !IsHost(svc) {
		return nil
	}
	return request(svc.Namespace, svc.Name)
}
