package isvc

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/manager"
)

const crdInterval = 10 * time.Second

// A lateController is set up when it first has work, so that a cluster that does not use its kind
// pays for one watch. Its CRD may come late too, unless the manager installs it.
type lateController struct {
	mgr   *manager.Manager
	kind  client.Object
	setup func(context.Context, *manager.Manager) error
	// neededBy, if not nil, reports whether a service needs the controller even with no object of its kind.
	neededBy func(*v1beta1.InferenceService) bool
	// stopping ends before the manager refuses further controllers.
	stopping context.Context
}

// add has the watch start with the manager's others, if the CRD is there.
func (c lateController) add(ctx context.Context) error {
	if _, err := c.mgr.GetCache().GetInformer(ctx, c.kind); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	c.stopping = ctx
	return c.mgr.Add(c)
}

// Start implements manager.Runnable, and runs on the leader.
func (c lateController) Start(ctx context.Context) error {
	err := c.awaitCRD(ctx)
	if err == nil {
		err = c.awaitWork(ctx)
	}
	if err == nil {
		err = c.mgr.SetupWhileRunning(ctx, c.setup)
	}
	if ctx.Err() != nil || c.stopping.Err() != nil {
		return nil //nolint:nilerr // The manager is stopping, which is what failed it.
	}
	return err
}

func (c lateController) awaitCRD(ctx context.Context) error {
	gvk, err := c.mgr.GetClient().GroupVersionKindFor(c.kind)
	if err != nil {
		return err
	}
	reported := false
	return wait.PollUntilContextCancel(ctx, crdInterval, true, func(context.Context) (bool, error) {
		_, err := c.mgr.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		if meta.IsNoMatchError(err) && !reported {
			log.FromContext(ctx).Info("A controller waits for its CRD; apply the chart's crds folder", "kind", gvk.Kind)
			reported = true
		}
		return err == nil, nil
	})
}

func (c lateController) awaitWork(ctx context.Context) error {
	waiting, found := context.WithCancel(ctx)
	defer found()
	own, err := c.mgr.GetCache().GetInformer(ctx, c.kind)
	if err != nil {
		return err
	}
	if _, err := own.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) { found() }}); err != nil {
		return err
	}
	if c.neededBy != nil {
		services, err := c.mgr.GetCache().GetInformer(ctx, &v1beta1.InferenceService{})
		if err != nil {
			return err
		}
		check := func(svc any) {
			if c.neededBy(svc.(*v1beta1.InferenceService)) {
				found()
			}
		}
		handler, err := services.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: check, UpdateFunc: func(_, svc any) { check(svc) }})
		if err != nil {
			return err
		}
		defer func() { _ = services.RemoveEventHandler(handler) }() // It fails only for another informer's handler.
	}
	<-waiting.Done()
	// The controller has a cache of its own.
	return errors.Join(ctx.Err(), c.mgr.GetCache().RemoveInformer(ctx, c.kind))
}
