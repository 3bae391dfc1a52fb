package inferencegraph

import (
	"context"
	"errors"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// A graph's children are of kinds that a service has too.
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs,verbs=get;list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs/status,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs/finalizers,verbs=update

// serviceIndex finds the graphs that name a service.
const serviceIndex = "service"

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager) error {
	view, err := mgr.View(v1alpha1.GraphLabel, map[client.Object]cache.ByObject{&corev1.Pod{}: {Transform: podhealth.Strip}})
	if err != nil {
		return err
	}
	return SetupWithView(ctx, mgr, view)
}

// SetupWithView is Setup, given a manager whose cache has the graphs and their children.
func SetupWithView(ctx context.Context, mgr, view *manager.Manager) error {
	r := &reconciler{Loop: loop.New(view, "InferenceGraph"), services: mgr.GetCache()}
	err := errors.Join(
		view.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, backend.PodIndex, backend.IndexPod),
		view.GetFieldIndexer().IndexField(ctx, &v1alpha1.InferenceGraph{}, serviceIndex, func(g client.Object) []string {
			return ServiceNames(g.(*v1alpha1.InferenceGraph))
		}))
	if err != nil {
		return err
	}
	shared := func(kind client.Object, find handler.MapFunc, only ...predicate.Predicate) source.Source {
		return source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(find), only...)
	}
	b := builder.ControllerManagedBy(view).
		For(&v1alpha1.InferenceGraph{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(graphOfPod)).
		WatchesRawSource(shared(&v1beta1.InferenceService{}, r.callersOf, predicate.Funcs{UpdateFunc: endpoint.Changed})).
		WatchesRawSource(shared(&v1alpha1.ServingRuntime{}, r.graphsBeside)).
		WatchesRawSource(shared(&v1alpha1.ClusterServingRuntime{}, r.graphsBeside)).
		WatchesRawSource(shared(&corev1.ConfigMap{}, r.allGraphs)) // that cache holds only the settings
	if err := r.Build(ctx, b, r, &appsv1.Deployment{}, &corev1.Service{}, &autoscalingv2.HorizontalPodAutoscaler{}); err != nil {
		return err
	}
	return errors.Join(r.ownOptional(ctx), mgr.Add(reporter.Census(view.GetCache())))
}

func (r *reconciler) ownOptional(ctx context.Context) error {
	return errors.Join(
		r.OwnOptional(ctx, &thirdparty.Route{}, "OpenShift"),
		r.OwnOptional(ctx, &monitoringv1.PodMonitor{}, "the Prometheus Operator"),
		r.Kinds.Add(ctx, &thirdparty.KnativeService{}, "Knative Serving", func(ctx context.Context) error {
			// Knative's own settings say whether a revision may start with no pod.
			if err := r.Watch(r.References.Source(&corev1.ConfigMap{})); err != nil {
				return err
			}
			return r.Own(ctx, &thirdparty.KnativeService{})
		}),
	)
}

func graphOfPod(_ context.Context, pod client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()[v1alpha1.GraphLabel]}}}
}

func (r *reconciler) callersOf(ctx context.Context, svc client.Object) []reconcile.Request {
	return r.Requests(ctx, &v1alpha1.InferenceGraphList{}, client.InNamespace(svc.GetNamespace()), client.MatchingFields{serviceIndex: svc.GetName()})
}

// graphsBeside returns the graphs in a runtime's namespace, or all if it has none.
func (r *reconciler) graphsBeside(ctx context.Context, runtime client.Object) []reconcile.Request {
	return r.Requests(ctx, &v1alpha1.InferenceGraphList{}, client.InNamespace(runtime.GetNamespace()))
}

func (r *reconciler) allGraphs(ctx context.Context, _ client.Object) []reconcile.Request {
	return r.Requests(ctx, &v1alpha1.InferenceGraphList{})
}
