package inferenceservice

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/apply"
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
	found := &outcome{stopped: manifest.Enabled(svc, serving.StopAnnotation), handover: handoverOf(svc, runner.Notes)}
	err = y.sync(ctx, backend.Scope{Scope: scope, Engine: runner}, svc, found)
	found.cacheWaits = runner.CacheWaits()
	status := found.status(svc, metav1.NewTime(scope.Now))
	runner.RecordCacheUses(&status.Status)
	if after := (&v1beta1.InferenceService{Spec: svc.Spec, Status: status}); !ptr.Equal(manifest.StableReplicas(svc), manifest.StableReplicas(after)) {
		scope.RecheckAt(scope.Now) // A canary has begun or ceased to take requests.
	}
	status.Rollouts = runner.Rollouts
	status.ModelVersions = runner.ModelVersions(status.ModelVersions)
	found.handover.record(&status.Status, &runner.Notes)
	if found.runtime.Spec != nil || !servingruntime.IsAutomatic(svc) {
		servingruntime.Note(&runner.Notes, svc, found.runtime, found.stopped)
	}
	if !errors.Is(found.retry, engine.ErrUnresolved) {
		err = failure.Worse(err, found.retry)
	}
	return status, failure.Worse(err, runner.SaveNotes(ctx))
}

// sync notes in found how far it got.
func (y *Syncer) sync(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, found *outcome) error {
	b, err := resolve(ctx, s, svc, found)
	if found.stopped || found.isMeshOnly(svc) {
		return stop(ctx, s, found) // whether or not the service can be resolved
	}
	if found.unresolved = err; found.resolved != nil {
		failed := runComponents(ctx, s, b, found)
		err = failure.Worse(err, failed)
		if failed == nil || found.dropUnpublished() {
			err = failure.Worse(err, y.route(ctx, s, b, found))
		}
		if failed == nil {
			err = failure.Worse(prune(ctx, s, b, found), err)
		}
		found.retry = failure.Worse(found.retry, found.successorErr)
	}
	if !serving.IsClusterLocal(svc.Labels) || (err == nil && found.routing.State.IsTrue()) {
		return err
	}
	return failure.Worse(err, closeAccess(ctx, s, svc, found.handover))
}

// stop removes the children and keeps the history.
func stop(ctx context.Context, s backend.Scope, found *outcome) error {
	for _, c := range found.workloads() {
		if err := backend.Stop(ctx, s, c); err != nil {
			return err
		}
	}
	return s.Writer.Prune(ctx)
}

// workloads returns all components that have pods and a history.
func (o *outcome) workloads() []*render.Component {
	if o.resolved == nil {
		return nil
	}
	all := append(slices.Clone(o.resolved.Components), o.former, o.successor)
	for _, c := range o.canaries {
		all = append(all, c.component)
	}
	seen := sets.New[string]()
	return slices.DeleteFunc(all, func(c *render.Component) bool {
		if c == nil || seen.Has(c.Meta.Name) {
			return true
		}
		seen.Insert(c.Meta.Name)
		return false
	})
}

func prune(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) error {
	if err := found.releaseFormer(ctx, s, b); err != nil {
		return err
	}
	if found.successorErr != nil {
		keepPredictor(s, found.successor.Meta.Name)
	}
	var wanted []string
	for _, c := range found.workloads() {
		wanted = append(wanted, c.Meta.Name)
	}
	draining, err := retirePredictors(ctx, s, wanted)
	if err != nil {
		return err
	}
	return errors.Join(s.Writer.Prune(ctx), s.Engine.Prune(ctx, append(wanted, draining...)...))
}

// closeAccess takes a cluster-local service off its public routes, in a pass that did not get that far.
func closeAccess(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, h handover) error {
	every := manifest.Alone(svc, svc.Spec.Predictor)
	every.Spec.Transformer, every.Spec.Explainer = &v1beta1.TransformerSpec{}, &v1beta1.ExplainerSpec{}
	names := s.Engine.Workloads()
	for _, part := range append(manifest.Parts(every), manifest.Parts(manifest.Alone(svc, v1beta1.PredictorSpec{Name: h.Serving}))...) {
		names = append(names, part.ChildName())
	}
	slices.Sort(names)
	return errors.Join(backend.RemoveRoutes(ctx, s), backend.HideKnativeServices(ctx, s, slices.Compact(names)...), backend.RemovePublicVirtualService(ctx, s))
}

// runComponents runs each component. One's failure does not hold up the others.
func runComponents(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) (err error) {
	found.components, found.failed = backend.Components{}, map[v1beta1.ComponentType]error{}
	found.resolved.Entry().Offer = found.resolved.Offer()
	if serving.IsGatewayOnly(found.resolved.Service.Labels) {
		if err = apply.All(ctx, s.Writer, found.resolved.GatewayOnly()); err != nil {
			found.failed[v1beta1.PredictorComponent] = err
			return err
		}
	}
	for _, c := range found.resolved.Components {
		c.Facts, c.Frozen = endpoint.Facts(found.resolved.Service, c.Type, found.runtime), found.predictorLags()
		running, failed := runComponent(ctx, s, b, c, found)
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

func runComponent(ctx context.Context, s backend.Scope, b backend.Backend, c *render.Component, found *outcome) (backend.Component, error) {
	if c.Type == v1beta1.PredictorComponent {
		return runPredictors(ctx, s, b, found)
	}
	return b.Run(ctx, s, c)
}

// predictorLags reports whether the predictor that serves is called in another way than the spec's
// would be. The components that call it must then stay as they are.
func (o *outcome) predictorLags() bool {
	if reason, _ := failure.Describe(o.failed[v1beta1.PredictorComponent]); reason == engine.ReasonWaitingForRevision || o.successor != nil {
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
