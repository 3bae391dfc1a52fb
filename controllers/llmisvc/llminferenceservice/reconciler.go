// Package llminferenceservice is the controller of LLMInferenceService.
package llminferenceservice

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
	"github.com/berth-serving/berth/internal/serving/modelcache"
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
	// GatewayServices, if set, is read in place of the cache of the Gateways' Services.
	GatewayServices client.Reader
}

type reconciler struct {
	*loop.Loop
	Options
	api       client.Reader
	caches    *modelcache.Finder
	activator *activation.Link
	claims    *hostclaim.Claims
	// gatewayServices holds the metadata of the Services that belong to Gateways.
	gatewayServices client.Reader
	// namespaces is the manager's limit. With one, it has no right to ClusterRoleBindings.
	namespaces manager.Namespaces
}

// Reconcile resolves, renders, applies, prunes and observes, and then writes status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	svc, found := &v1alpha2.LLMInferenceService{}, &outcome{}
	r.caches.Forget(req.NamespacedName)
	result, err := r.Run(ctx, req, svc, func(s loop.Scope) error {
		if svc.DeletionTimestamp != nil {
			return r.finalize(ctx, s, svc)
		}
		err := (&pass{reconciler: r, Scope: s, svc: svc, outcome: found}).sync(ctx)
		if !loop.ShouldWriteStatus(svc, &svc.Status.Status, err) {
			return err
		}
		status := found.status(svc, r.Presets, metav1.Now())
		if equality.Semantic.DeepEqual(svc.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, s, svc, &svc.Status.Status, &status.Status, status), err)
	})
	switch {
	case err != nil:
	case svc.UID == "":
		err = r.pruneBindings(ctx, req.NamespacedName)
	case result.IsZero() && !cmp.Or(found.wakeDue, found.renewAt).IsZero():
		result.RequeueAfter = max(time.Second, time.Until(cmp.Or(found.wakeDue, found.renewAt)))
	}
	return result, err
}

// finalize does what KServe's finalizer stands for. Garbage collection takes the other children.
func (r *reconciler) finalize(ctx context.Context, s loop.Scope, svc *v1alpha2.LLMInferenceService) error {
	i := slices.Index(svc.Finalizers, kserveFinalizer)
	if err := r.pruneBindings(ctx, s.Owner); err != nil || i < 0 {
		return err
	}
	return s.Pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
}
