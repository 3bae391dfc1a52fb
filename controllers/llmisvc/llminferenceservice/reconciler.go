// Package llminferenceservice is the controller of LLMInferenceService.
package llminferenceservice

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/poller"
)

var reporter = loop.NewReporter("LLMInferenceService", func(list *v1alpha2.LLMInferenceServiceList, visit loop.Visit) {
	for i := range list.Items {
		visit(&list.Items[i], &list.Items[i].Status.Status)
	}
})

// Options are the choices that come from the manager's environment.
type Options struct {
	Presets compose.Naming
	// Wildcard takes the place of the star in a Gateway's host name.
	Wildcard string
	// ProtectPresets refuses the deletion of a preset that services use.
	ProtectPresets bool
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
		if err := keepFinalizer(ctx, pass, svc, &status); err != nil {
			return err
		}
		if !loop.ShouldWriteStatus(svc, &svc.Status.Status, err) || equality.Semantic.DeepEqual(svc.Status, status) {
			return err
		}
		announce(s, svc, &status)
		return cmp.Or(reporter.Publish(ctx, pass, s.Events, svc, &svc.Status.Status, &status.Status, status), err)
	}, func(s *loop.Scope) error {
		r.adapters.Stop(s.Owner, poller.All)
		return errors.Join(r.Engine.Collect(ctx, s), r.pruneBindings(ctx, s))
	})
}

// announce raises a warning for each condition of a new status that has something new to warn of.
func announce(s *loop.Scope, svc *v1alpha2.LLMInferenceService, status *v1alpha2.LLMInferenceServiceStatus) {
	for _, t := range []serving.ConditionType{v1alpha2.GroupDegraded, v1alpha2.ModelNameCollision} {
		now, before := status.Condition(t), ptr.Deref(svc.Status.Condition(t), serving.Condition{})
		if status.IsTrue(t) && now.Message != before.Message {
			s.Events.Eventf(svc, nil, corev1.EventTypeWarning, now.Reason, "Route", "%s", conditions.Note(now.Message))
		}
	}
}
