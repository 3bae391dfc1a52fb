package activator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watchCluster keeps a.cluster up to date.
func (a *activator) watchCluster(ctx context.Context, informers cache.Informers) error {
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Namespace{}, &networkingv1.NetworkPolicy{}} {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		_, isPod := kind.(*corev1.Pod)
		replace := func(before, now any) {
			if last, missed := before.(toolscache.DeletedFinalStateUnknown); missed {
				before = last.Obj
			}
			if a.cluster.Replace(before, now); !isPod {
				a.policiesStale.Store(true)
			}
		}
		handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { replace(nil, obj) }, UpdateFunc: replace, DeleteFunc: func(obj any) { replace(obj, nil) },
		})
		if err != nil {
			return err
		}
		a.clusterSynced = append(a.clusterSynced, handler.HasSynced)
	}
	return nil
}

// awaitCluster waits until a.cluster has all objects that existed at the start, and returns false if ctx
// ends first. No port may open before then, because a missing policy would let forbidden callers in.
func (a *activator) awaitCluster(ctx context.Context) bool {
	return toolscache.WaitForCacheSync(ctx.Done(), a.clusterSynced...)
}
