package inferenceservice

import (
	"cmp"
	"context"
	"errors"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

// sync brings the children in line with svc, and notes in found how far it got.
func (r *reconciler) sync(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, found *outcome) error {
	manifest.Normalize(svc)
	found.stopped = manifest.Enabled(svc, serving.StopAnnotation)
	b, plan, err := r.resolve(ctx, s, svc, found)
	if found.stopped || found.isMeshOnly(svc) {
		return s.Pass.Prune(ctx) // whether or not the service can be resolved
	}
	if found.plan, found.unresolved = plan, err; err == nil {
		err = r.runComponents(ctx, s, b, found)
	}
	if err == nil {
		err = r.route(ctx, s, b, found)
	}
	if !serving.IsClusterLocal(svc.Labels) || (err == nil && found.routing.State.IsTrue()) {
		return err
	}
	return failure.Worse(err, closeAccess(ctx, s, svc))
}

// closeAccess takes a cluster-local service off its public routes, in a pass that did not get that far.
func closeAccess(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService) error {
	var names []string
	for _, t := range []v1beta1.ComponentType{v1beta1.PredictorComponent, v1beta1.TransformerComponent, v1beta1.ExplainerComponent} {
		names = append(names, render.Name(svc, t))
	}
	return errors.Join(backend.RemoveRoutes(ctx, s), backend.HideKnativeServices(ctx, s, names...), backend.RemovePublicVirtualService(ctx, s))
}

// runComponents runs each component. One's failure does not hold up the others.
func (r *reconciler) runComponents(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) (err error) {
	found.components, found.failed = backend.Components{}, map[v1beta1.ComponentType]error{}
	for _, c := range found.plan.Components {
		running, failed := b.Run(ctx, s, c)
		if failed != nil {
			found.failed[c.Type], err = failed, failure.Worse(err, failed)
			continue
		}
		w := &running.Workload
		w.State = r.caches.Explain(ctx, found.plan.Service, modelcache.MountOf(&w.Revision.Template), w.State)
		found.components[c.Type] = running
	}
	return err
}

// route gives the running components their routes, and then prunes.
func (r *reconciler) route(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) error {
	plan := found.plan
	if !found.components[plan.Entry().Type].Workload.State.IsTrue() {
		plan.AwaitTransformer()
	}
	if found.unrouted = r.claimHosts(ctx, s, found); found.unrouted == nil {
		found.routing, found.unrouted = b.Ingress.Reconcile(ctx, s, plan, found.components)
		found.unrouted = cmp.Or(found.unrouted, found.hosts.Clash)
	}
	if found.unrouted != nil || !found.routing.State.IsTrue() {
		// The routes that exist may be all that works, but a dropped component or autoscaler must still go.
		backend.KeepRoutes(s.Pass, plan)
	}
	return cmp.Or(s.Pass.Prune(ctx), found.unrouted)
}

func (r *reconciler) claimHosts(ctx context.Context, s backend.Scope, found *outcome) error {
	wanted, err := found.plan.PublicNames()
	if err != nil {
		return err
	}
	verdict, err := r.hosts.Claim(ctx, s.Owner, wanted)
	if err == nil {
		found.hosts, found.plan.Taken = &verdict, verdict.Taken
	}
	return err
}

// resolve reads everything that the service's children depend on, and plans them.
func (r *reconciler) resolve(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, found *outcome) (b backend.Backend, _ *render.Plan, _ error) {
	cfg, err := r.Settings.Get(ctx)
	if err != nil {
		return b, nil, err
	}
	mode := manifest.Mode(svc, cfg)
	if b, err = backend.For(mode, cfg); err != nil {
		return b, nil, err
	}
	b, found.mode = b.With(r.activator), mode
	if fault := decode.Fault(svc); fault != nil {
		return b, nil, failure.Stall(render.ReasonInvalidSpec, "the stored service cannot be read: %v", fault)
	}
	if svc.Spec.Predictor.Model != nil && mode != v1beta1.ModelMesh {
		all, err := servingruntime.List(ctx, r.Client, svc.Namespace)
		if err != nil {
			return b, nil, err
		}
		if found.runtime, err = servingruntime.Select(svc, all); err != nil {
			return b, nil, err
		}
	}
	plan, err := render.New(svc, found.runtime, cfg)
	for i := 0; err == nil && !found.stopped && i < len(plan.Components); i++ {
		err = r.mount(ctx, s, plan.Components[i], cfg)
	}
	return b, plan, err
}

func (r *reconciler) mount(ctx context.Context, s backend.Scope, c *render.Component, cfg *settings.Settings) error {
	if c.IsExternal() {
		return nil
	}
	if svc := c.Plan.Service; c.Type == v1beta1.PredictorComponent {
		query := modelcache.Query{Service: svc, Status: &svc.Status.Status, URI: c.Files().URI, MountPath: modelmount.DefaultPath}
		if err := r.caches.Mark(ctx, query, &c.Bare, cfg); err != nil {
			return err
		}
	}
	gatherer := modelmount.Gatherer{Cache: r.Client, Objects: s.References, Settings: cfg}
	inputs, err := gatherer.Gather(ctx, c.Meta.Namespace, &c.Bare, c.Files())
	if err == nil {
		err = c.Mount(inputs)
	}
	if err == nil && c.Mounted.SharedCA {
		err = gatherer.ShareCA(ctx, r.Client, r.Name, c.Meta.Namespace)
	}
	if err != nil {
		return &render.ComponentError{Type: c.Type, Err: err}
	}
	return nil
}
