package llminferenceservice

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
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/poller"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceservices,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceservices/status,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceservices/finalizers,verbs=update
// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceserviceconfigs;clusterstoragecontainers;localmodelcaches;localmodelnamespacecaches,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=services;secrets;serviceaccounts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps;pods,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=global-ca-bundle,verbs=create;patch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/log,verbs=get
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses;networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingressclasses,verbs=get;list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=httproutes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;gatewayclasses,verbs=get;list;watch
// +kubebuilder:rbac:groups=inference.networking.k8s.io;inference.networking.x-k8s.io,resources=inferencepools,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=leaderworkerset.x-k8s.io,resources=leaderworkersets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaimtemplates,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.istio.io,resources=destinationrules,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=llmd.ai,resources=variantautoscalings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=monitoring.coreos.com,resources=podmonitors;servicemonitors,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterrolebindings,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames="system:auth-delegator";berth-llmisvc-metrics-reader,verbs=bind
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// The manager has these rights only so that it may grant them to endpoint pickers.
// +kubebuilder:rbac:groups=inference.networking.k8s.io;inference.networking.x-k8s.io,resources=inferenceobjectives;inferencemodels,verbs=get;list;watch
// +kubebuilder:rbac:groups=inference.networking.x-k8s.io,resources=inferencemodelrewrites;inferencepoolimports,verbs=get;list;watch
// +kubebuilder:rbac:groups=llm-d.ai,resources=inferenceobjectives;inferencemodelrewrites,verbs=get;list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update

// Kind is the controller's.
const Kind = "LLMInferenceService"

// baseRefIndex finds the services that name a config.
const baseRefIndex = "baseRef"

// ChildKinds are the kinds of a service's children.
func ChildKinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}, &corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&autoscalingv2.HorizontalPodAutoscaler{}, &networkingv1.Ingress{}, &gatewayv1.HTTPRoute{}, &lwsv1.LeaderWorkerSet{},
		&inferencev1.InferencePool{}, &thirdparty.AlphaInferencePool{}, &thirdparty.VariantAutoscaling{}, &kedav1.ScaledObject{},
		&monitoringv1.PodMonitor{}, &monitoringv1.ServiceMonitor{}, &resourcev1.ResourceClaimTemplate{}, &thirdparty.DestinationRule{},
		&networkingv1.NetworkPolicy{},
	}
}

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr *manager.Manager, opts Options) (err error) {
	r := &reconciler{Loop: loop.New(mgr, Kind), Syncer: NewSyncer(opts, nil)}
	r.namespaces = mgr.Namespaces
	b := builder.ControllerManagedBy(mgr).
		For(&v1alpha2.LLMInferenceService{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		Watches(&v1alpha2.LLMInferenceServiceConfig{}, r.EnqueuePaced(r.servicesUsingConfig), builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		Watches(&v1alpha2.LLMInferenceService{}, r.peerEvents()).
		Watches(&autoscalingv2.HorizontalPodAutoscaler{}, handler.EnqueueRequestsFromMapFunc(r.OwnerOf), builder.WithPredicates(predicate.Funcs{UpdateFunc: hpaStateChanged})).
		Watches(&v1alpha1.ClusterStorageContainer{}, r.EnqueuePaced(r.allServices)).
		Watches(&corev1.ConfigMap{}, r.EnqueuePaced(r.allServices)). // the cache holds only the settings
		WatchesRawSource(r.References.Source(&corev1.ServiceAccount{})).
		WatchesRawSource(r.References.Source(&corev1.Secret{})).
		WatchesRawSource(r.References.Source(&corev1.Service{})).
		WatchesRawSource(r.References.Source(&networkingv1.IngressClass{})).
		WatchesRawSource(r.References.Source(&corev1.ConfigMap{})).
		WatchesRawSource(r.References.StatusSource(&networkingv1.Ingress{}, func(o client.Object) any { return o.(*networkingv1.Ingress).Status }))
	if err := r.Build(ctx, b, r, ChildKinds()...); err != nil {
		return err
	}
	if r.claims, err = hostclaim.New(mgr, r.Loop, Kind, v1beta1.ServiceLabel); err != nil {
		return err
	}
	return errors.Join(
		r.Engine.Watch(ctx, mgr, r.Loop), r.Engine.WatchModels(ctx, mgr, r.Loop, r.allServices),
		mgr.GetFieldIndexer().IndexField(ctx, &v1alpha2.LLMInferenceService{}, baseRefIndex, indexBaseRefs), r.AddIndexes(ctx, PeerIndex),
		r.claims.WatchOwn(ctx, &v1alpha2.LLMInferenceService{}, &v1alpha2.LLMInferenceServiceList{}),
		r.claims.WatchOwn(ctx, &networkingv1.Ingress{}, &networkingv1.IngressList{}),
		r.claims.WatchOthers(ctx, &networkingv1.Ingress{}, &networkingv1.IngressList{}),
		r.Watch(source.Func(r.adapters.Starter(func() poller.Task[adapterWatch, adapterReports] { return &adapterTask{} }))),
		r.watchBindings(mgr), r.watchPools(ctx), r.watchGateways(ctx, mgr), mgr.Add(reporter.Counter(mgr.GetCache())),
	)
}

func (r *reconciler) watchBindings(mgr *manager.Manager) error {
	if r.namespaces.IsLimited() {
		return nil
	}
	return r.Watch(source.Kind[client.Object](mgr.GetCache(), &rbacv1.ClusterRoleBinding{}, handler.EnqueueRequestsFromMapFunc(holderOfBinding)))
}

func (r *reconciler) watchPools(ctx context.Context) error {
	return r.Kinds.Add(ctx, &inferencev1.InferencePool{}, func(context.Context) error {
		return r.Watch(r.References.StatusSource(&inferencev1.InferencePool{}, func(o client.Object) any { return o.(*inferencev1.InferencePool).Status }))
	})
}

func (r *reconciler) watchGateways(ctx context.Context, mgr *manager.Manager) error {
	services, err := mgr.LabelledCache(gatewayv1.GatewayNameLabelKey, cache.TransformStripManagedFields())
	if err != nil {
		return err
	}
	r.gatewayServices = services
	return r.Kinds.Add(ctx, &gatewayv1.HTTPRoute{}, func(ctx context.Context) error {
		service := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}}
		return errors.Join(
			r.Watch(source.Kind[client.Object](services, service, r.EnqueuePaced(r.allServices), predicate.LabelChangedPredicate{})),
			r.Watch(r.References.Source(&gatewayv1.GatewayClass{})),
			r.Watch(r.References.StatusSource(&gatewayv1.Gateway{}, relevantOfGateway)),
			r.Watch(r.References.StatusSource(&gatewayv1.HTTPRoute{}, func(o client.Object) any { return o.(*gatewayv1.HTTPRoute).Status })),
			r.claims.WatchOthers(ctx, &gatewayv1.HTTPRoute{}, &gatewayv1.HTTPRouteList{}),
		)
	})
}

// holderOfBinding also wakes a service that was deleted while the manager was down, so that its binding goes.
func holderOfBinding(_ context.Context, binding client.Object) []reconcile.Request {
	if service, found := serviceOfBinding(binding); found {
		return []reconcile.Request{{NamespacedName: service}}
	}
	return nil
}

func indexBaseRefs(obj client.Object) (names []string) {
	for _, ref := range obj.(*v1alpha2.LLMInferenceService).Spec.BaseRefs {
		names = append(names, strings.TrimSpace(ref.Name))
	}
	return names
}

// servicesUsingConfig returns the services that may inherit a config.
func (r *reconciler) servicesUsingConfig(ctx context.Context, config client.Object) []reconcile.Request {
	var opts []client.ListOption
	if cfg, err := r.Settings.Get(ctx); err == nil && config.GetNamespace() != cfg.Installation.Namespace {
		opts = append(opts, client.InNamespace(config.GetNamespace()))
	}
	if !compose.IsPreset(config.GetName()) {
		opts = append(opts, client.MatchingFields{baseRefIndex: config.GetName()})
	}
	return r.Requests(ctx, &v1alpha2.LLMInferenceServiceList{}, opts...)
}

func (r *reconciler) allServices(ctx context.Context, _ client.Object) []reconcile.Request {
	return r.Requests(ctx, &v1alpha2.LLMInferenceServiceList{})
}
