// Package inferenceservice is the controller and the webhooks of InferenceService.
package inferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// kserveFinalizer is on services that KServe has seen. Berth adds none, so that a service or its
// namespace can always be deleted.
const kserveFinalizer = "inferenceservice.finalizers"

var reporter = loop.NewReporter("InferenceService", func(list *v1beta1.InferenceServiceList, visit loop.Visit) {
	for i := range list.Items {
		visit(&list.Items[i], &list.Items[i].Status.Status)
	}
})

type reconciler struct {
	*loop.Loop
	*Syncer
}

// Reconcile makes one pass over a service, and then writes its status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	svc := &v1beta1.InferenceService{}
	return r.Run(ctx, req, svc, func(s *loop.Scope, pass *apply.Pass) error {
		if svc.DeletionTimestamp != nil {
			return r.finalize(ctx, pass, svc)
		}
		status, err := r.Sync(ctx, s, svc)
		if !loop.ShouldWriteStatus(svc, &svc.Status.Status, err) || equality.Semantic.DeepEqual(svc.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, pass, s.Events, svc, &svc.Status.Status, &status.Status, status), err)
	}, func(s *loop.Scope) error { return r.Engine.Collect(ctx, s) })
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
