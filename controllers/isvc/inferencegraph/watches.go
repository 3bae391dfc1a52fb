package inferencegraph

import (
	"context"
	"errors"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A graph's children are of kinds that a service has too.
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs,verbs=get;list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs/status,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferencegraphs/finalizers,verbs=update

const kind = "InferenceGraph"

// serviceIndex finds the graphs that name a service.
const serviceIndex = "service"

// ChildKinds are the kinds of a graph's children.
func ChildKinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &corev1.Service{}, &autoscalingv2.HorizontalPodAutoscaler{},
		&thirdparty.Route{}, &thirdparty.KnativeService{}, &monitoringv1.PodMonitor{},
	}
}

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager) error {
	view, err := mgr.View(v1alpha1.GraphLabel, engine.CacheRules(kind))
	if err != nil {
		return err
	}
	r := &reconciler{Loop: loop.New(view, kind), Syncer: NewSyncer(mgr.GetCache())}
	err = r.AddIndexes(ctx, loop.Index{Kind: &v1alpha1.InferenceGraph{}, Name: serviceIndex, Keys: func(g client.Object) []string {
		return ServiceNames(g.(*v1alpha1.InferenceGraph))
	}})
	if err != nil {
		return err
	}
	shared := func(obj client.Object, find handler.MapFunc, only ...predicate.Predicate) source.Source {
		return source.Kind(mgr.GetCache(), obj, handler.EnqueueRequestsFromMapFunc(find), only...)
	}
	b := builder.ControllerManagedBy(view).
		For(&v1alpha1.InferenceGraph{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		WatchesRawSource(shared(&v1beta1.InferenceService{}, r.callersOf, predicate.Funcs{UpdateFunc: endpoint.Changed})).
		WatchesRawSource(shared(&v1alpha1.ServingRuntime{}, r.graphsBeside)).
		WatchesRawSource(shared(&v1alpha1.ClusterServingRuntime{}, r.graphsBeside)).
		WatchesRawSource(shared(&corev1.ConfigMap{}, r.allGraphs)) // that cache holds only the settings
	if err := r.Build(ctx, b, r, ChildKinds()...); err != nil {
		return err
	}
	return errors.Join(r.Engine.Watch(ctx, view, r.Loop), r.watchKnativeSettings(ctx), mgr.Add(reporter.Counter(view.GetCache())))
}

// watchKnativeSettings is needed since those say whether a revision may start with no pod.
func (r *reconciler) watchKnativeSettings(ctx context.Context) error {
	return r.Kinds.Add(ctx, &thirdparty.KnativeService{}, func(context.Context) error { return r.Watch(r.References.Source(&corev1.ConfigMap{})) })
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
