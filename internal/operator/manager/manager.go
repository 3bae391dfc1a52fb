package manager

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/certs"
	"github.com/berth-serving/berth/internal/operator/crds"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/operator/scheme"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// A Definition is what sets one manager apart from the others.
type Definition struct {
	Name, Summary string
	// Lease is the name of the leader's Lease.
	Lease string
	// CRDs are the plural names of the kinds that it upgrades.
	CRDs []string
	// ConversionPath is where it converts those that have several versions, if any do.
	ConversionPath string
	// ClusterWide is true if it cannot be limited to namespaces.
	ClusterWide bool
	// ChildLabel is a label that all children have. The cache holds no object without it, apart
	// from Berth's own kinds and the settings.
	ChildLabel string
	// Cache overrides that rule, or strips objects further, for kinds that every cluster has.
	Cache map[client.Object]cache.ByObject
	// Flags adds the manager's own flags. It may be nil.
	Flags func(*pflag.FlagSet, *settings.Installation)
	// Setup adds the controllers and webhooks.
	Setup func(context.Context, *Manager) error
}

// Options are a manager's flags and environment.
type Options struct {
	Metrics              program.Metrics
	ProbeAddr, PprofAddr string
	Webhook              webhook.Options
	// ManageCertificate is the name that a certs.Keeper works under, or empty for none.
	ManageCertificate string
	// UpgradeCRDs and ConvertLike are as in crds.Keeper.
	UpgradeCRDs bool
	ConvertLike string
	LeaderElect bool
	// KServeNamespaces are where else to look for KServe's lease.
	KServeNamespaces []string
	Workers          int
	// RolloutRate is how many resources a second follow a change of an object that they share. Zero is no limit.
	RolloutRate  uint
	Namespaces   Namespaces
	Installation settings.Installation
	// Repeatable lets one process create the same manager again, as a test of a restart does.
	Repeatable bool
}

// A Manager is controller-runtime's, with Berth's settings.
type Manager struct {
	manager.Manager
	// Name is the field manager of its writes, and the source of its Events.
	Name     string
	Settings *settings.Store
	// Namespaces is what its caches, and so its controllers, are limited to.
	Namespaces Namespaces
	// RolloutRate is as in Options.
	RolloutRate uint
	workers     int
}

// ControllerOptions returns the options that Berth's controllers run with.
func (m *Manager) ControllerOptions() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: m.workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, time.Minute),
		ReconciliationTimeout:   2 * time.Minute,
	}
}

// New returns a manager that is ready to start.
func New(ctx context.Context, cfg *rest.Config, def Definition, opts Options) (*Manager, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // the API server's priority and fairness does this better
	keeper := &certs.Keeper{Namespace: opts.Installation.Namespace, Name: opts.ManageCertificate, Clock: clock.RealClock{}}
	if keeper.Name != "" {
		opts.Webhook.TLSOpts = append(opts.Webhook.TLSOpts, func(c *tls.Config) { c.GetCertificate = keeper.GetCertificate })
	}
	options, err := managerOptions(cfg, def, opts)
	if err == nil && opts.LeaderElect {
		options.LeaderElectionResourceLockInterface, err = newLease(cfg, opts.Installation.Namespace, def.Lease, opts.KServeNamespaces)
	}
	if err != nil {
		return nil, err
	}
	inner, err := manager.New(cfg, options)
	if err != nil {
		return nil, fmt.Errorf("creating the manager: %w", err)
	}
	definitions := &crds.Keeper{Plurals: def.CRDs, Upgrade: opts.UpgradeCRDs, ConvertLike: opts.ConvertLike, ConversionPath: def.ConversionPath}
	if err := definitions.SetupWithManager(ctx, inner); err != nil {
		return nil, err
	}
	m := &Manager{Manager: inner, Name: def.Name, Namespaces: opts.Namespaces, RolloutRate: opts.RolloutRate, workers: opts.Workers}
	if opts.Installation.Kubernetes, err = serverVersion(cfg, inner.GetHTTPClient()); err != nil {
		return nil, fmt.Errorf("reading the API server's version: %w", err)
	}
	m.Settings = settings.NewStore(opts.Installation, m.GetCache(), m.GetEventRecorder(def.Name))
	if err := m.followSettings(ctx); err != nil {
		return nil, err
	}
	if keeper.Name != "" {
		if err := keeper.SetupWithManager(m); err != nil {
			return nil, err
		}
	}
	if err := def.Setup(ctx, m); err != nil {
		return nil, fmt.Errorf("setting up %s (are its CRDs installed?): %w", def.Name, err)
	}
	return m, errors.Join(
		m.AddHealthzCheck("ping", healthz.Ping),
		m.AddReadyzCheck("webhooks", m.GetWebhookServer().StartedChecker()),
		m.AddReadyzCheck("caches", m.cachesSynced),
	)
}

func managerOptions(cfg *rest.Config, def Definition, opts Options) (manager.Options, error) {
	kinds := scheme.New()
	cacheOptions, err := cacheOptions(cfg, kinds, def, opts.Installation.Namespace, opts.Namespaces)
	metrics := opts.Metrics.Options()
	metrics.CertDir, metrics.TLSOpts = opts.Webhook.CertDir, opts.Webhook.TLSOpts
	return manager.Options{
		Scheme:                        kinds,
		MapperProvider:                newMapper,
		Cache:                         cacheOptions,
		Controller:                    config.Controller{SkipNameValidation: &opts.Repeatable},
		Metrics:                       metrics,
		HealthProbeBindAddress:        opts.ProbeAddr,
		PprofBindAddress:              opts.PprofAddr,
		WebhookServer:                 webhook.NewServer(opts.Webhook),
		LeaderElection:                opts.LeaderElect,
		LeaderElectionID:              def.Lease,
		LeaderElectionReleaseOnCancel: true,
	}, err
}

func cacheOptions(cfg *rest.Config, kinds *runtime.Scheme, def Definition, namespace string, watched Namespaces) (cache.Options, error) {
	children, err := labels.Parse(def.ChildLabel)
	if err != nil {
		return cache.Options{}, err
	}
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return cache.Options{}, err
	}
	byObject := map[client.Object]cache.ByObject{
		&corev1.ConfigMap{}: {
			Namespaces: map[string]cache.Config{namespace: {}},
			Field:      fields.OneTermEqualSelector("metadata.name", settings.ConfigMapName),
			Label:      labels.Everything(),
		},
	}
	maps.Copy(byObject, def.Cache)
	httpClient, namespaceOf := watched.probe(httpClient)
	source, err := decode.LenientSource(cfg, httpClient, kinds, serving.GroupName, namespaceOf)
	own, ownErr := decode.LenientSource(cfg, httpClient, kinds, berthv1alpha1.GroupVersion.Group, namespaceOf)
	transform := cache.TransformStripManagedFields()
	return cache.Options{
		HTTPClient:           httpClient,
		DefaultNamespaces:    watched.CacheConfig(),
		DefaultLabelSelector: children,
		DefaultTransform:     transform,
		ByObject:             byObject,
		NewInformer: func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			if lw = own(source(lw, obj), obj); isListedInPages(obj, kinds) {
				lw = inPages(lw, transform)
			}
			return toolscache.NewSharedIndexInformer(lw, obj, resync, indexers)
		},
	}, errors.Join(err, ownErr)
}

// followSettings loads each edit as it arrives, so that a replica with nothing to reconcile still
// knows the last good value, and a broken edit is reported at once.
func (m *Manager) followSettings(ctx context.Context) error {
	informer, err := m.GetCache().GetInformer(ctx, &corev1.ConfigMap{})
	if err != nil {
		return err
	}
	load := func(any) { _, _ = m.Settings.Get(ctx) }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: load, DeleteFunc: load, UpdateFunc: func(_, obj any) { load(obj) },
	})
	return err
}

func (m *Manager) cachesSynced(req *http.Request) error {
	ctx, cancel := context.WithTimeout(req.Context(), 500*time.Millisecond)
	defer cancel()
	if !m.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the caches are still filling")
	}
	return nil
}
