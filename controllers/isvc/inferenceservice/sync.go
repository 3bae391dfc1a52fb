package inferenceservice

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
)

// A Syncer makes passes over InferenceServices. The controller and the kubectl plugin share it.
type Syncer struct {
	Engine *engine.Engine
	hosts  *hostclaim.Claims
}

// NewSyncer returns one that watches nothing.
func NewSyncer() *Syncer {
	return &Syncer{Engine: &engine.Engine{Kind: Kind, OwnerOf: func(pod client.Object) string { return pod.GetLabels()[v1beta1.ServiceLabel] }}}
}

// Sync brings a service's children in line with it, and returns its status.
func (y *Syncer) Sync(ctx context.Context, scope *loop.Scope, svc *v1beta1.InferenceService) (v1beta1.InferenceServiceStatus, error) {
	runner, err := y.Engine.Open(ctx, scope, svc)
	if err != nil {
		return svc.Status, err
	}
	manifest.Normalize(svc)
	found := &outcome{stopped: manifest.Enabled(svc, serving.StopAnnotation)}
	err = y.sync(ctx, backend.Scope{Scope: scope, Engine: runner}, svc, found)
	status := found.status(svc, metav1.NewTime(scope.Now))
	if found.runtime.Spec != nil || !servingruntime.IsAutomatic(svc) {
		servingruntime.Note(&runner.Notes, svc, found.runtime, found.stopped)
	}
	return status, failure.Worse(err, runner.SaveNotes(ctx))
}

// sync notes in found how far it got.
func (y *Syncer) sync(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, found *outcome) error {
	b, err := resolve(ctx, s, svc, found)
	if found.stopped || found.isMeshOnly(svc) {
		return stop(ctx, s, found.resolved) // whether or not the service can be resolved
	}
	if found.unresolved = err; found.resolved != nil {
		failed := runComponents(ctx, s, b, found)
		err = failure.Worse(err, failed)
		if failed == nil || found.dropUnpublished() {
			err = failure.Worse(err, y.route(ctx, s, b, found))
		}
		if failed == nil {
			err = failure.Worse(prune(ctx, s, found.resolved), err)
		}
	}
	if !serving.IsClusterLocal(svc.Labels) || (err == nil && found.routing.State.IsTrue()) {
		return err
	}
	return failure.Worse(err, closeAccess(ctx, s, svc))
}

// stop removes the children and keeps the history. Resolved may be nil.
func stop(ctx context.Context, s backend.Scope, resolved *render.Resolved) error {
	for i := 0; resolved != nil && i < len(resolved.Components); i++ {
		if err := backend.Stop(ctx, s, resolved.Components[i]); err != nil {
			return err
		}
	}
	return s.Writer.Prune(ctx)
}

func prune(ctx context.Context, s backend.Scope, resolved *render.Resolved) error {
	var workloads []string
	for _, c := range resolved.Components {
		workloads = append(workloads, c.Meta.Name)
	}
	return errors.Join(s.Writer.Prune(ctx), s.Engine.Prune(ctx, workloads...))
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
func runComponents(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) (err error) {
	found.components, found.failed = backend.Components{}, map[v1beta1.ComponentType]error{}
	for _, c := range found.resolved.Components {
		c.Facts, c.Frozen = endpoint.Facts(found.resolved.Service, c.Type, found.runtime), found.predictorLags()
		running, failed := b.Run(ctx, s, c)
		if errors.Is(failed, engine.ErrUnresolved) {
			failed = found.unresolved
		}
		if failed != nil {
			found.failed[c.Type], err = failed, failure.Worse(err, failed)
		} else {
			found.components[c.Type] = running
		}
	}
	return err
}

// predictorLags reports whether the predictor that serves is called in another way than the spec's
// would be. The components that call it must then stay as they are.
func (o *outcome) predictorLags() bool {
	if reason, _ := failure.Describe(o.failed[v1beta1.PredictorComponent]); reason == engine.ReasonWaitingForRevision {
		return true
	}
	facts := o.components[v1beta1.PredictorComponent].Workload.Revision.Facts
	return facts != nil && !maps.Equal(facts, o.resolved.Components[0].Facts)
}

// dropUnpublished takes the components that failed out of the service, so that the routes can follow
// the others, as an abort needs. It reports false if one of those has an address, or the service has none.
func (o *outcome) dropUnpublished() bool {
	status := o.resolved.Service.Status
	for t := range o.failed {
		if t == v1beta1.PredictorComponent || status.Address == nil || status.Components[t].URL != "" {
			return false
		}
	}
	o.resolved.Components = slices.DeleteFunc(o.resolved.Components, func(c *render.Component) bool { return o.failed[c.Type] != nil })
	return true
}

// route gives the running components their routes.
func (y *Syncer) route(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) error {
	resolved := found.resolved
	if !found.components[resolved.Entry().Type].Workload.State.IsTrue() {
		resolved.AwaitTransformer()
	}
	if found.unrouted = y.claimHosts(ctx, s, found); found.unrouted == nil {
		found.routing, found.unrouted = b.Ingress.Reconcile(ctx, s, resolved, found.components)
		found.unrouted = cmp.Or(found.unrouted, found.hosts.Clash)
	}
	if found.unrouted != nil || !found.routing.State.IsTrue() {
		// The routes that exist may be all that works, but a dropped component or autoscaler must still go.
		backend.KeepRoutes(s.Writer, resolved)
	}
	return found.unrouted
}

func (y *Syncer) claimHosts(ctx context.Context, s backend.Scope, found *outcome) error {
	wanted, err := found.resolved.PublicNames()
	if err != nil {
		return err
	}
	verdict, err := y.hosts.Claim(ctx, s.Owner, wanted)
	if err == nil {
		found.hosts, found.resolved.Taken = &verdict, verdict.Taken
	}
	return err
}
