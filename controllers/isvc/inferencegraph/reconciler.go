// Package inferencegraph is the controller and the webhook of InferenceGraph. A graph's router is
// run and scaled by the code that does so for a predictor.
package inferencegraph

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
)

var reporter = loop.NewReporter("InferenceGraph", func(list *v1alpha1.InferenceGraphList, visit loop.Visit) {
	for i := range list.Items {
		visit(&list.Items[i], &list.Items[i].Status.Status)
	}
})

type reconciler struct {
	*loop.Loop
	*Syncer
}

// Reconcile makes one pass over a graph, and then writes its status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	g := &v1alpha1.InferenceGraph{}
	return r.Run(ctx, req, g, func(s *loop.Scope, pass *apply.Pass) error {
		if g.DeletionTimestamp != nil {
			return nil
		}
		status, err := r.Sync(ctx, s, g)
		if !loop.ShouldWriteStatus(g, &g.Status.Status, err) || equality.Semantic.DeepEqual(g.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, pass, s.Events, g, &g.Status.Status, &status.Status, status), err)
	}, func(s *loop.Scope) error { return r.Engine.Collect(ctx, s) })
}
