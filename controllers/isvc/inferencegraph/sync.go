package inferencegraph

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A Syncer makes passes over InferenceGraphs. The controller and the kubectl plugin share it.
type Syncer struct {
	Engine *engine.Engine
	// services has the InferenceServices and their runtimes.
	services client.Reader
}

// NewSyncer returns one that watches nothing.
func NewSyncer(services client.Reader) *Syncer {
	return &Syncer{services: services, Engine: &engine.Engine{Kind: kind, OwnerOf: func(pod client.Object) string { return pod.GetLabels()[v1alpha1.GraphLabel] }}}
}

// Sync brings a graph's children in line with it, and returns its status.
func (y *Syncer) Sync(ctx context.Context, s *loop.Scope, g *v1alpha1.InferenceGraph) (v1alpha1.InferenceGraphStatus, error) {
	found := &outcome{mode: g.Status.DeploymentMode, stopped: enabled(g, serving.StopAnnotation)}
	runner, err := y.Engine.Open(ctx, s, g)
	if err == nil {
		err = y.sync(ctx, backend.Scope{Scope: s, Engine: runner}, g, found)
	}
	return found.status(g, err, metav1.NewTime(s.Now)), err
}

// sync notes in found how far it got. Closing access waits for nothing.
func (y *Syncer) sync(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph, found *outcome) error {
	if found.stopped {
		return s.Writer.Prune(ctx)
	}
	if removed, err := removeOpenKnativeRouter(ctx, s, g); removed || err != nil {
		return err // The deletion brings the next pass.
	}
	err := y.resolveAndRun(ctx, s, g, found)
	// A lost race is run again at once, and is no reason to delete a router.
	if (err != nil || found.workload == nil) && !apierrors.IsConflict(err) {
		err = failure.Worse(err, closeAccess(ctx, s, g))
	}
	return err
}

// resolveAndRun lets a graph whose services cannot be resolved keep the nodes that its router has.
func (y *Syncer) resolveAndRun(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph, found *outcome) error {
	cfg, err := s.Settings.Get(ctx)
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
	resolved, err := resolveServices(ctx, y.services, g, &found.services)
	if resolved == nil && err == nil {
		resolved, err = withRunningNodes(ctx, s, g)
	}
	if resolved == nil {
		return err
	}
	if err := allowForWaking(ctx, y.services, resolved); err != nil {
		return err
	}
	return y.run(ctx, s, resolved, cfg, found)
}

func (y *Syncer) run(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph, cfg *settings.Settings, found *outcome) error {
	// Nothing waits for this kind, since a cluster does not turn into OpenShift.
	openShift := found.mode == v1beta1.Standard && s.Kinds.Known(&thirdparty.Route{})
	router, err := newRouter(g, found.mode, cfg, openShift)
	if err != nil {
		return err
	}
	if g.Status.DeploymentMode == found.mode {
		router.Before.URL = g.Status.URL // which stays while Knative replaces the router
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
	return s.Writer.Prune(ctx)
}

func applyRoute(ctx context.Context, s backend.Scope, router *render.Component, g *v1alpha1.InferenceGraph, found *outcome) error {
	route, err := apply.Child(ctx, s.Writer, newRoute(router, g))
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
