// Package activator stands between callers and the pods of a Service. It holds requests while a
// workload wakes, puts an idle one to sleep, scales on requests and gives a canary its share.
// It applies NetworkPolicies to its callers, and shares what it has among namespaces.
// Package activation describes how a manager asks for that.
package activator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
	"github.com/berth-serving/berth/internal/operator/scheme"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=pods;namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=deployments/scale,verbs=get;update
// +kubebuilder:rbac:groups=argoproj.io,resources=rollouts/scale,verbs=get;update
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects,verbs=patch

// podsIndex finds the proxied Services whose config names a given Service of pods.
const podsIndex = "pods"

// An activator is one replica.
type activator struct {
	Options
	client  client.Client
	targets targets
	peers   *http.Client
	log     logr.Logger
	// running ends when the replica is told to stop. It keeps serving until its listeners have drained.
	running context.Context
	budgets budgets
	ports   *portTable

	cluster       *netpolicy.Index
	clusterSynced []toolscache.InformerSynced
	// policiesStale is set by any change that may call for other extensions of NetworkPolicies.
	policiesStale atomic.Bool

	// opening is held while listeners are started, so that none is added once shutdown waits for them.
	opening   sync.Mutex
	listeners sync.WaitGroup

	mu       sync.Mutex
	services map[client.ObjectKey]*proxiedService
}

// Run is a replica of the activator. Once ctx has ended, it returns when its last request has been answered.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // a wake-up must not queue behind other requests
	mgr, err := newManager(cfg, opts)
	if err != nil {
		return err
	}
	a := &activator{
		Options: opts, client: client.WithFieldOwner(mgr.GetClient(), Name), log: mgr.GetLogger(), running: ctx, services: map[client.ObjectKey]*proxiedService{},
		peers: &http.Client{Timeout: callTimeout, Transport: &http.Transport{DialContext: opts.Dial, IdleConnTimeout: time.Minute}},
	}
	a.budgets, a.ports, a.cluster = newBudgets(&a.Options), newPortTable(&a.Options), netpolicy.NewIndex()
	if a.targets, err = newTargets(cfg); err != nil {
		return err
	}
	a.targets.rates = lru.New(1024)
	if err := a.setup(ctx, mgr); err != nil {
		return err
	}

	// Requests that are held during the drain still need the watches.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		a.awaitOpenings()
		a.listeners.Wait()
		stop()
	})()
	return mgr.Start(watching)
}

// awaitOpenings returns when no listener is being started. Once running has ended, none will be.
func (a *activator) awaitOpenings() {
	a.opening.Lock()
	defer a.opening.Unlock()
}

func newManager(cfg *rest.Config, opts Options) (manager.Manager, error) {
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
		&corev1.Pod{}:                {Transform: netpolicy.StripPod},
		&corev1.Service{}:            {Label: activation.Roles(activation.RoleFront)},
		&discoveryv1.EndpointSlice{}: {Label: activation.Roles(activation.RoleReplicas, activation.RolePods, activation.RoleEntry)},
	}}
	options.DefaultNamespaces = opts.WatchNamespaces.CacheConfig()
	return manager.New(cfg, manager.Options{
		Scheme: scheme.New(), Cache: options, Metrics: opts.Metrics.Options(), HealthProbeBindAddress: opts.ProbeAddr,
	})
}

func (a *activator) setup(ctx context.Context, mgr manager.Manager) error {
	listener, err := a.Listen("tcp", net.JoinHostPort(a.Address, strconv.Itoa(a.PeerPort)))
	if err != nil {
		return fmt.Errorf("opening --peer-port: %w", err)
	}
	local, err := a.Listen("tcp", a.TotalsAddr)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	return errors.Join(
		mgr.Add(&manager.Server{Name: "totals", Listener: local, Server: report.TotalsServer(a.totals)}),
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.Service{}, podsIndex, a.indexPods),
		activation.IndexSlices(ctx, mgr.GetFieldIndexer()),
		a.watchCluster(ctx, mgr.GetCache()),
		builder.ControllerManagedBy(mgr).Named(Name).For(&corev1.Service{}).
			Watches(&discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(a.servicesOf)).
			WithOptions(controller.Options{
				MaxConcurrentReconciles: parallel, SkipNameValidation: new(true), // A test runs several replicas.
				RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 10*time.Second),
			}).Complete(a),
		mgr.Add(&manager.Server{Name: "peers", Listener: listener, Server: &http.Server{Handler: a.peerHandler(), ReadTimeout: time.Minute, IdleTimeout: time.Hour}}),
		mgr.Add(manager.RunnableFunc(a.autoscale)),
		mgr.Add(manager.RunnableFunc(a.extendPolicies)),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", func(r *http.Request) error {
			ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
			defer cancel()
			if !mgr.GetCache().WaitForCacheSync(ctx) || !a.awaitCluster(ctx) {
				return errors.New("the caches are still filling")
			}
			return nil
		}),
	)
}

func (a *activator) indexPods(obj client.Object) []string {
	config, _ := activation.ConfigOf(obj.(*corev1.Service), a.Namespace)
	services := []string{config.Pods}
	for _, c := range canariesOf(config) {
		services = append(services, c.Pods)
	}
	return services
}

// servicesOf returns the proxied Services that an EndpointSlice concerns.
func (a *activator) servicesOf(ctx context.Context, slice client.Object) (requests []reconcile.Request) {
	namespace, service := slice.GetNamespace(), slice.GetLabels()[discoveryv1.LabelServiceName]
	opts := []client.ListOption{client.UnsafeDisableDeepCopy}
	switch role := slice.GetLabels()[activation.Label]; {
	case role == activation.RoleEntry:
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: service}}}
	case role == activation.RolePods:
		opts = append(opts, client.InNamespace(namespace), client.MatchingFields{podsIndex: service})
	case namespace != a.Namespace:
		return nil
	}
	var list corev1.ServiceList
	if err := a.client.List(ctx, &list, opts...); err != nil {
		a.log.Error(err, "Could not list Services from the cache")
	}
	for _, svc := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&svc)})
	}
	return requests
}
