package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/operator/scheme"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelnodes,verbs=list;watch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=localmodelnodes/status,verbs=patch
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch

// Options are an agent's flags and environment.
type Options struct {
	Node, Root, HostPath string
	ProbeAddr            string
	Metrics              program.Metrics
}

// Run is an agent that watches its own LocalModelNode, Jobs and disk until ctx ends.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	own, err := labels.Parse(fmt.Sprintf("%s,%s=%s", modelcache.Label, modelcache.JobNodeLabel, modelcache.JobNode(opts.Node)))
	if err != nil {
		return err
	}
	mgr, err := manager.New(cfg, manager.Options{
		Scheme:                 scheme.New(),
		Metrics:                opts.Metrics.Options(),
		HealthProbeBindAddress: opts.ProbeAddr,
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.LocalModelNode{}: {Field: fields.OneTermEqualSelector("metadata.name", opts.Node)},
			&batchv1.Job{}:             {Label: own, Transform: modelcache.StripJob},
		}},
	})
	if err != nil {
		return fmt.Errorf("setting up %s (are its CRDs installed?): %w", Name, err)
	}

	changes := newWatcher(ctx)
	a := New(Config{Node: opts.Node, Root: opts.Root, HostPath: opts.HostPath, Client: mgr.GetClient(), Clock: clock.RealClock{}, Watch: changes.add})
	self := reconcile.Request{NamespacedName: client.ObjectKey{Name: opts.Node}}
	err = builder.ControllerManagedBy(mgr).For(&v1alpha1.LocalModelNode{}).
		Watches(&batchv1.Job{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
			return []reconcile.Request{self}
		})).
		WatchesRawSource(changes.source(self, a.RequestFullCheck)).
		WithOptions(controller.Options{
			SkipNameValidation: new(true), // A test runs several agents.
			RateLimiter:        workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, time.Minute),
		}).Complete(a)
	if err := errors.Join(err, IndexJobs(ctx, mgr.GetFieldIndexer()), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
