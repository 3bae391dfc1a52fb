package inferenceservice

import (
	"context"
	"errors"
	"strings"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferenceservices,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferenceservices/status,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=inferenceservices/finalizers,verbs=update
// +kubebuilder:rbac:groups=serving.kserve.io,resources=servingruntimes;clusterservingruntimes;clusterstoragecontainers,verbs=list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=trainedmodels,verbs=deletecollection
// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelcaches;localmodelnamespacecaches,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/log,verbs=get
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses;networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingressclasses,verbs=get;list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=httproutes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways,verbs=get;list;watch
// +kubebuilder:rbac:groups=argoproj.io,resources=rollouts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=monitoring.coreos.com,resources=podmonitors,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.istio.io,resources=virtualservices,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=opentelemetry.io,resources=opentelemetrycollectors,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=serving.knative.dev,resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=route.openshift.io,resources=routes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=route.openshift.io,resources=routes/custom-host,verbs=create;update
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=configmaps;secrets;serviceaccounts,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=global-ca-bundle,verbs=create;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Kind is the controller's.
const Kind = "InferenceService"

// runtimeIndex finds the services that a runtime could serve, by "name/<runtime>" or "format/<format>".
const runtimeIndex = "runtime"

// ChildKinds are the kinds of a service's children.
func ChildKinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &corev1.Service{}, &autoscalingv2.HorizontalPodAutoscaler{}, &networkingv1.Ingress{},
		&gatewayv1.HTTPRoute{}, &thirdparty.Route{}, &thirdparty.Rollout{}, &thirdparty.VirtualService{}, &thirdparty.KnativeService{},
		&kedav1.ScaledObject{}, &thirdparty.Collector{}, &monitoringv1.PodMonitor{}, &networkingv1.NetworkPolicy{},
	}
}

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager) error {
	r := &reconciler{Loop: loop.New(mgr, Kind), Syncer: NewSyncer()}
	if err := r.prepareCache(ctx, mgr); err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).
		For(&v1beta1.InferenceService{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: needsPass})).
		Watches(&v1alpha1.ServingRuntime{}, r.EnqueuePaced(r.usersOfRuntime)).
		Watches(&v1alpha1.ClusterServingRuntime{}, r.EnqueuePaced(r.usersOfRuntime)).
		Watches(&v1alpha1.ClusterStorageContainer{}, r.EnqueuePaced(r.allServices)).
		Watches(&corev1.ConfigMap{}, r.EnqueuePaced(r.allServices)). // the cache holds only the settings
		WatchesRawSource(r.References.Source(&corev1.ServiceAccount{})).
		WatchesRawSource(r.References.Source(&corev1.Secret{})).
		WatchesRawSource(r.References.Source(&networkingv1.IngressClass{})).
		WatchesRawSource(r.References.Source(&corev1.ConfigMap{}))
	if err := r.Build(ctx, b, r, ChildKinds()...); err != nil {
		return err
	}
	return errors.Join(
		r.Engine.Watch(ctx, mgr, r.Loop), r.Engine.WatchModels(ctx, mgr, r.Loop, r.allServices),
		r.watchHosts(ctx, mgr), mgr.Add(reporter.Counter(mgr.GetCache())),
	)
}

func (r *reconciler) watchHosts(ctx context.Context, mgr *manager.Manager) (err error) {
	if r.hosts, err = hostclaim.New(mgr, r.Loop, Kind, serving.LLMChildSelector); err != nil {
		return err
	}
	return errors.Join(
		r.hosts.WatchOwn(ctx, &v1beta1.InferenceService{}, &v1beta1.InferenceServiceList{}),
		r.hosts.WatchOwn(ctx, &networkingv1.Ingress{}, &networkingv1.IngressList{}),
		r.hosts.WatchOthers(ctx, &networkingv1.Ingress{}, &networkingv1.IngressList{}),
		r.Kinds.Add(ctx, &thirdparty.Route{}, func(ctx context.Context) error {
			return r.hosts.WatchOwn(ctx, &thirdparty.Route{}, &thirdparty.RouteList{})
		}),
		r.Kinds.Add(ctx, &gatewayv1.HTTPRoute{}, func(ctx context.Context) error {
			return errors.Join(r.Watch(r.References.Source(&gatewayv1.Gateway{})), r.hosts.WatchOwn(ctx, &gatewayv1.HTTPRoute{}, &gatewayv1.HTTPRouteList{}))
		}),
	)
}

// prepareCache adds the index of runtimes, and starts the informers that the webhooks read too, so that a
// replica is ready only when they are full.
func (r *reconciler) prepareCache(ctx context.Context, mgr *manager.Manager) error {
	errs := []error{mgr.GetFieldIndexer().IndexField(ctx, &v1beta1.InferenceService{}, runtimeIndex, indexRuntime)}
	for _, kind := range []client.Object{&v1alpha1.ServingRuntime{}, &v1alpha1.ClusterServingRuntime{}, &v1alpha1.ClusterStorageContainer{}} {
		_, err := mgr.GetCache().GetInformer(ctx, kind)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// needsPass leaves out the echo of a status write. Outside Standard mode status is an input too:
// ModelMesh writes it, and a canary's split follows from it.
func needsPass(e event.UpdateEvent) bool {
	return e.ObjectNew.(*v1beta1.InferenceService).Status.DeploymentMode != v1beta1.Standard || loop.IsEdit(e)
}

func indexRuntime(obj client.Object) (keys []string) {
	svc := obj.(*v1beta1.InferenceService)
	predictors := []v1beta1.PredictorSpec{svc.Spec.Predictor}
	for _, c := range svc.Spec.Canary {
		predictors = append(predictors, c.Predictor)
	}
	for _, p := range predictors {
		if p.Model == nil {
			alone := manifest.Alone(svc, *p.DeepCopy())
			manifest.Normalize(alone)
			p = alone.Spec.Predictor
		}
		if p.Model == nil {
			continue
		}
		if name := strings.TrimSpace(ptr.Deref(p.Model.Runtime, "")); name != "" {
			keys = append(keys, "name/"+name)
		} else {
			keys = append(keys, "format/"+p.Model.ModelFormat.Name)
		}
	}
	return keys
}

func (r *reconciler) usersOfRuntime(ctx context.Context, obj client.Object) []reconcile.Request {
	runtime, _ := servingruntime.From(obj)
	find := func(key string) []reconcile.Request {
		return r.services(ctx, client.InNamespace(runtime.Namespace), client.MatchingFields{runtimeIndex: key})
	}
	requests := find("name/" + runtime.Name)
	for _, format := range runtime.Spec.SupportedModelFormats {
		requests = append(requests, find("format/"+format.Name)...)
	}
	return requests
}

func (r *reconciler) allServices(ctx context.Context, _ client.Object) []reconcile.Request {
	return r.services(ctx)
}

func (r *reconciler) services(ctx context.Context, opts ...client.ListOption) []reconcile.Request {
	return r.Requests(ctx, &v1beta1.InferenceServiceList{}, opts...)
}
