// Package llminferenceservice is the controller of LLMInferenceService.
package llminferenceservice

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// kserveFinalizer is on services that KServe has seen. Berth adds none, so that a service or its
// namespace can always be deleted.
const kserveFinalizer = "serving.kserve.io/llmisvc-finalizer"

var reporter = loop.NewReporter("LLMInferenceService", func(list *v1alpha2.LLMInferenceServiceList, visit loop.Visit) {
	for i := range list.Items {
		visit(list.Items[i].Namespace, &list.Items[i].Status.Status)
	}
})

// Options are the choices that come from the manager's environment.
type Options struct {
	Presets compose.Naming
	// Wildcard takes the place of the star in a Gateway's host name.
	Wildcard string
}

type reconciler struct {
	*loop.Loop
	*Syncer
}

// Reconcile makes one pass over a service, and then writes its status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	svc := &v1alpha2.LLMInferenceService{}
	return r.Run(ctx, req, svc, func(s *loop.Scope, pass *apply.Pass) error {
		if svc.DeletionTimestamp != nil {
			return r.finalize(ctx, s, pass, svc)
		}
		status, err := r.Sync(ctx, s, svc)
		if !loop.ShouldWriteStatus(svc, &svc.Status.Status, err) || equality.Semantic.DeepEqual(svc.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, pass, s.Events, svc, &svc.Status.Status, &status.Status, status), err)
	}, func(s *loop.Scope) error { return errors.Join(r.Engine.Collect(ctx, s), r.pruneBindings(ctx, s)) })
}

// finalize does what KServe's finalizer stands for. Garbage collection takes the other children.
func (r *reconciler) finalize(ctx context.Context, s *loop.Scope, pass *apply.Pass, svc *v1alpha2.LLMInferenceService) error {
	i := slices.Index(svc.Finalizers, kserveFinalizer)
	if err := r.pruneBindings(ctx, s); err != nil || i < 0 {
		return err
	}
	return pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
}
