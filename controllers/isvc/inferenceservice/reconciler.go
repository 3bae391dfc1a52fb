// Package inferenceservice is the controller and the webhooks of InferenceService.
package inferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// kserveFinalizer is on services that KServe has seen. Berth adds none, so that a service or its
// namespace can always be deleted.
const kserveFinalizer = "inferenceservice.finalizers"

var reporter = loop.NewReporter("InferenceService", func(list *v1beta1.InferenceServiceList, visit func(namespace string, status *serving.Status)) {
	for i := range list.Items {
		visit(list.Items[i].Namespace, &list.Items[i].Status.Status)
	}
})

type reconciler struct {
	*loop.Loop
	caches    *modelcache.Finder
	activator *activation.Link
	hosts     *hostclaim.Claims
}

// Reconcile resolves, renders, applies, prunes and observes, and then writes status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	svc, found := &v1beta1.InferenceService{}, &outcome{}
	r.caches.Forget(req.NamespacedName)
	result, err := r.Run(ctx, req, svc, func(s loop.Scope) error {
		if svc.DeletionTimestamp != nil {
			return r.finalize(ctx, s.Pass, svc)
		}
		err := r.sync(ctx, s, svc, found)
		if !loop.ShouldWriteStatus(svc, &svc.Status.Status, err) {
			return err
		}
		status := found.status(svc, metav1.Now())
		if equality.Semantic.DeepEqual(svc.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, s, svc, &svc.Status.Status, &status.Status, status), err)
	})
	for _, c := range found.components {
		if at := c.Workload.Recheck; err == nil && !at.IsZero() {
			wait := max(time.Until(at), time.Millisecond)
			result.RequeueAfter = min(cmp.Or(result.RequeueAfter, wait), wait)
		}
	}
	return result, err
}

// finalize does what KServe's finalizer stands for. Garbage collection takes the children.
func (r *reconciler) finalize(ctx context.Context, pass *apply.Pass, svc *v1beta1.InferenceService) error {
	i := slices.Index(svc.Finalizers, kserveFinalizer)
	if i < 0 {
		return nil
	}
	err := r.Client.DeleteAllOf(ctx, &v1alpha1.TrainedModel{}, client.InNamespace(svc.Namespace), client.MatchingLabels{"inferenceservice": svc.Name})
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("deleting the service's TrainedModels: %w", err)
	}
	return pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
}
