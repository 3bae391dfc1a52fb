// Package inferencegraph is the controller and the webhook of InferenceGraph. A graph's router is
// run and scaled by the code that does so for a predictor.
package inferencegraph

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

var reporter = loop.NewReporter("InferenceGraph", func(list *v1alpha1.InferenceGraphList, visit loop.Visit) {
	for i := range list.Items {
		visit(list.Items[i].Namespace, &list.Items[i].Status.Status)
	}
})

type reconciler struct {
	*loop.Loop
	// services is the manager's own cache, which has the InferenceServices and their runtimes.
	services client.Reader
}

// Reconcile resolves, renders, applies, prunes and observes, and then writes status once.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	g := &v1alpha1.InferenceGraph{}
	return r.Run(ctx, req, g, func(s loop.Scope) error {
		if g.DeletionTimestamp != nil {
			return nil
		}
		found := &outcome{mode: g.Status.DeploymentMode, stopped: enabled(g, serving.StopAnnotation)}
		err := r.sync(ctx, s, g, found)
		if !loop.ShouldWriteStatus(g, &g.Status.Status, err) {
			return err
		}
		status := found.status(g, err, metav1.Now())
		if equality.Semantic.DeepEqual(g.Status, status) {
			return err
		}
		return cmp.Or(reporter.Publish(ctx, s, g, &g.Status.Status, &status.Status, status), err)
	})
}

// sync brings the children in line with g, and notes in found how far it got. Closing access waits for nothing.
func (r *reconciler) sync(ctx context.Context, s loop.Scope, g *v1alpha1.InferenceGraph, found *outcome) error {
	if found.stopped {
		return s.Pass.Prune(ctx)
	}
	if removed, err := removeOpenKnativeRouter(ctx, s, g); removed || err != nil {
		return err // The deletion brings the next pass.
	}
	err := r.resolveAndRun(ctx, s, g, found)
	// A lost race is run again at once, and is no reason to delete a router.
	if (err != nil || found.workload == nil) && !apierrors.IsConflict(err) {
		err = failure.Worse(err, closeAccess(ctx, s, g))
	}
	return err
}

// resolveAndRun lets a graph whose services cannot be resolved keep the nodes that its router has.
func (r *reconciler) resolveAndRun(ctx context.Context, s loop.Scope, g *v1alpha1.InferenceGraph, found *outcome) error {
	cfg, err := r.Settings.Get(ctx)
	if err != nil {
		return err
	}
	if fault := decode.Fault(g); fault != nil {
		return failure.Stall(render.ReasonInvalidSpec, "the stored graph cannot be read: %v", fault)
	}
	if errs := validateSpec(g); len(errs) > 0 {
		return failure.Stall(render.ReasonInvalidSpec, "%v", errs.ToAggregate())
	}
	found.mode = modeOf(g, cfg)
	resolved, err := resolveServices(ctx, r.services, g, &found.services)
	if resolved == nil && err == nil {
		resolved, err = withRunningNodes(ctx, s, g)
	}
	if resolved == nil {
		return err
	}
	if err := allowForWaking(ctx, r.services, resolved); err != nil {
		return err
	}
	return r.run(ctx, s, resolved, cfg, found)
}

func (r *reconciler) run(ctx context.Context, s loop.Scope, g *v1alpha1.InferenceGraph, cfg *settings.Settings, found *outcome) error {
	// Nothing waits for this kind, since a cluster does not turn into OpenShift.
	openShift := found.mode == v1beta1.Standard && s.Kinds.Known(&thirdparty.Route{})
	router, err := newRouter(g, found.mode, cfg, openShift)
	if err != nil {
		return err
	}
	if router.CutOver, err = mustCutOver(ctx, s, g); err != nil {
		return err
	}
	b, err := backend.For(found.mode, cfg)
	if err != nil {
		return err
	}
	running, err := b.Run(ctx, s, router)
	if err != nil {
		return err
	}
	found.workload = &running.Workload
	switch {
	case found.mode != v1beta1.Standard:
		found.url = running.Workload.Status.URL
	case serving.IsClusterLocal(g.Labels):
		found.url = running.Endpoint.URL
	case openShift:
		err = applyRoute(ctx, s, router, g, found)
	default:
		found.url, err = templateURL(g, cfg)
	}
	if err != nil {
		return err
	}
	return s.Pass.Prune(ctx)
}

func applyRoute(ctx context.Context, s loop.Scope, router *render.Component, g *v1alpha1.InferenceGraph, found *outcome) error {
	route, err := apply.Child(ctx, s.Pass, newRoute(router, g))
	if err != nil {
		return err
	}
	found.route = new(backend.Admission(route))
	for _, ingress := range route.Status.Ingress {
		if ingress.IsTrue("Admitted") {
			found.url = "https://" + cmp.Or(ingress.Host, route.Spec.Host)
			break
		}
	}
	return nil
}
