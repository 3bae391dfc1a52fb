// Package gateway is one address for every language model. It checks a caller's key and limits,
// passes the request to the pod that is best placed for it, and records the tokens that it used.
// Package offer describes how it hears of a model.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/dataplane/fairshare"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
	"github.com/berth-serving/berth/internal/dataplane/gateway/extproc"
	"github.com/berth-serving/berth/internal/dataplane/gateway/ledger"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
	"github.com/berth-serving/berth/internal/operator/crds"
	"github.com/berth-serving/berth/internal/operator/scheme"
)

// tick is how often the engines are looked after, and the other replicas are told of this one's counts.
const tick = 100 * time.Millisecond

var ownKinds = []string{"apikeys.berth", "modelgrants.berth", "usagelimits.berth", "clusterusagelimits.berth", "usagereports.berth"}

// A gateway is one replica.
type gateway struct {
	Options
	log     logr.Logger
	catalog *catalog.Catalog
	tokens  *tokenReviews
	limiter *limits.Limiter
	ledger  *ledger.Ledger
	totals  ledger.Totals
	memory  *fairshare.Budget
	metrics *metrics
	records *recorder
	pickers *extproc.Client
	// activators carries the requests for the services that the activator stands before.
	activators http.RoundTripper
	saltKey    []byte

	// ready is true from when the replica takes requests.
	ready atomic.Bool
}

// Run is a replica of the gateway. Once ctx has ended, it returns when its last request has been answered and recorded.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // Its own writes are few, and it bounds the reviews of tokens itself.
	mgr, err := newManager(cfg, opts)
	if err != nil {
		return err
	}
	definitions := &crds.Keeper{Plurals: ownKinds, Upgrade: opts.UpgradeCRDs}
	if err := definitions.SetupWithManager(ctx, mgr); err != nil {
		return err
	}
	g, err := newGateway(ctx, mgr, opts)
	if err != nil {
		return err
	}
	defer g.metrics.export(g)()
	synced, err := g.watch(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching the cluster: %w; are the chart's CRDs installed?", err)
	}

	// Requests that run during the drain still need the watches.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("serving", g.checkReady),
		mgr.Add(ctrlmanager.RunnableFunc(func(context.Context) error {
			defer stop()
			if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
				return nil
			}
			return g.serve(ctx, mgr.GetCache())
		})),
	); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		if !g.ready.Load() {
			stop()
		}
	})()
	return mgr.Start(watching)
}

func (g *gateway) checkReady(*http.Request) error {
	if !g.ready.Load() {
		return errors.New("the caches are still filling")
	}
	return nil
}

func newManager(cfg *rest.Config, opts Options) (ctrlmanager.Manager, error) {
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
		&corev1.Pod{}:                {Transform: catalog.StripPod},
		&corev1.Service{}:            {Label: labels.SelectorFromValidatedSet(labels.Set{offer.Label: "true"})},
		&discoveryv1.EndpointSlice{}: {Label: activation.Roles(activation.RoleEntry)},
	}}
	options.DefaultNamespaces = opts.WatchNamespaces.CacheConfig()
	return ctrlmanager.New(cfg, ctrlmanager.Options{
		Scheme: scheme.New(), Cache: options, Metrics: opts.Metrics.Options(), HealthProbeBindAddress: opts.ProbeAddr,
	})
}

func newGateway(ctx context.Context, mgr ctrlmanager.Manager, opts Options) (*gateway, error) {
	direct, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(), FieldOwner: Name})
	if err != nil {
		return nil, err
	}
	issuer, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	g := &gateway{
		Options: opts, log: mgr.GetLogger(), catalog: catalog.New(opts.Namespace, opts.Balance), tokens: newTokenReviews(direct, issuer.RESTClient(), opts.Audience),
		limiter: &limits.Limiter{Memory: limits.NewMemory(), Strict: opts.StrictStore, Log: mgr.GetLogger()}, ledger: ledger.New(direct),
		memory: fairshare.New(opts.requestMemory()), metrics: newMetrics(), records: newRecorder(opts.Records),
		pickers: extproc.NewClient(opts.Balance.Dial), activators: reverseproxy.NewTransport(opts.Balance.Dial, nil),
	}
	if opts.StoreURL != "" {
		if g.limiter.Store, err = limits.NewValkey(opts.StoreURL, "berth:"+opts.Namespace); err != nil {
			return nil, err
		}
	}
	g.saltKey, err = loadSaltKey(ctx, direct, client.ObjectKey{Namespace: opts.Namespace, Name: opts.SaltSecret})
	return g, err
}

// watch keeps the catalog and the totals up to date, and returns what says that they are complete.
func (g *gateway) watch(ctx context.Context, informers cache.Informers) (synced []toolscache.InformerSynced, _ error) {
	for _, kind := range append(catalog.Kinds(), &berthv1alpha1.UsageReport{}) {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { g.replace(nil, obj) }, UpdateFunc: g.replace, DeleteFunc: func(obj any) { g.replace(obj, nil) },
		})
		if err != nil {
			return nil, err
		}
		synced = append(synced, handler.HasSynced)
	}
	return synced, nil
}

// replace takes a change to an object. Either may be nil.
func (g *gateway) replace(before, now any) {
	if last, missed := before.(toolscache.DeletedFinalStateUnknown); missed {
		before = last.Obj
	}
	oldReport, _ := before.(*berthv1alpha1.UsageReport)
	if report, _ := now.(*berthv1alpha1.UsageReport); report != nil || oldReport != nil {
		g.totals.Replace(oldReport, report)
	} else {
		g.catalog.Set(cmp.Or(now, before).(client.Object), now != nil)
	}
}
