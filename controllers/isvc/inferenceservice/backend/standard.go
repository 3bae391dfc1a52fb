package backend

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// standardWorkloads runs a component as a Deployment or an Argo Rollout.
type standardWorkloads struct{ activator *activation.Link }

func (r standardWorkloads) Reconcile(ctx context.Context, s Scope, c *render.Component) (w Workload, err error) {
	all, err := listPods(ctx, s, c)
	if err != nil {
		return w, err
	}
	if w.release, err = openRelease(ctx, s, c, all); err != nil {
		return w, err
	}
	if err := w.release.advance(ctx, s); err != nil {
		return w, err
	}
	wish := c.Wish(isHeadless(c, &w.release.service))
	wish.Splits = w.release.runsTwo()
	if w.front, err = r.activator.Open(ctx, s, c.Meta.Name, wish); err != nil {
		return w, err
	}
	stored, err := runStable(ctx, s, c, all.with(render.AppLabel, c.App()), &w)
	if err != nil {
		return w, err
	}
	if c.Worker != nil {
		if err := runWorkers(ctx, s, c, all.with(render.AppLabel, c.Worker.App), &w); err != nil {
			return w, err
		}
	}
	if err := autoscale(ctx, s, c, stored.Target, &w); err != nil {
		return w, err
	}
	observeSleep(c, stored, &w)
	w.release.report(&w, stored.IsRolledOut())
	return w, nil
}

// runStable applies the workload that has the traffic, or all that no canary has.
func runStable(ctx context.Context, s Scope, c *render.Component, own pods, w *Workload) (*workload.Replicated, error) {
	kind, other := workloadKind(deploymentKind{}), workloadKind(rolloutKind{})
	if c.UsesRollout() {
		if err := s.Require(ctx, &thirdparty.Rollout{}); err != nil {
			return nil, err
		}
		kind, other = other, kind
	}
	live, err := kind.existing(ctx, s, c.WorkloadName())
	if err != nil {
		return nil, err
	}
	var outgoing *workload.Replicated
	if !c.IsStandalone() { // which is always a Deployment
		if outgoing, err = other.existing(ctx, s, c.WorkloadName()); err != nil {
			return nil, err
		}
	}

	var running *render.Running
	if predecessor := cmp.Or(live, outgoing); predecessor != nil {
		running = own.running(predecessor.Object)
		running.Broken = running.Broken || predecessor.IsRefused()
	}
	if kept := w.release.kept; kept != nil {
		w.Revision = *kept
	} else if w.Revision, err = c.StandardRevision(running); err != nil {
		return nil, err
	}
	replicas, err := replicasFor(ctx, s, c, live, outgoing, w.front.Abandons())
	if err != nil {
		return nil, err
	}
	// A collector is injected only into pods that start after it exists.
	if err := applyCollector(ctx, s, c); err != nil {
		return nil, err
	}
	stored, err := kind.apply(ctx, s, c, w.Revision, replicas)
	if err != nil {
		return nil, err
	}

	w.Pods, w.Copies = own.with(modelpod.TemplateLabel, w.Revision.ID()).summary(), own.summary().Ready
	if outgoing != nil && !stored.IsRolledOut() {
		s.Pass.Keep(outgoing.Object)
		stored.Inherit(outgoing)
	}
	w.State = stored.State(w.Pods, remedy(c, stored.HasOldPods() || w.Copies > w.Pods.Ready))
	return stored, nil
}

// observeSleep tells the activator what it needs to know of the workload, and the owner whether it sleeps.
func observeSleep(c *render.Component, stored *workload.Replicated, w *Workload) {
	if c.IsStandalone() {
		return
	}
	found := activation.Workload{
		Target: stored.Target, Wanted: stored.Wanted, Revision: c.RevisionName(w.Revision), Ready: w.Pods.Ready, State: w.State, DownSince: stored.DownSince(),
		PodLabels: w.Revision.Template.Labels,
	}
	if c.Class() == v1beta1.AutoscalerKEDA {
		found.Target = autoscalingv2.CrossVersionObjectReference{Kind: activation.ScaledObject, Name: c.Meta.Name}
	} else if c.Class() == v1beta1.AutoscalerHPA && w.front.Abandons() {
		found.Wanted = max(found.Wanted, 1) // as this pass has set it
	}
	var sleeping conditions.State
	if w.State, sleeping = w.front.Observe(found); sleeping.Status != "" {
		w.detail(serving.Sleeping, sleeping)
	}
}

// remedy names the setting that makes old pods give way to new ones.
func remedy(c *render.Component, hasOldPods bool) string {
	if !hasOldPods {
		return ""
	}
	return "set " + c.Path().String() + ".deploymentStrategy.type to Recreate"
}

// replicasFor returns the count to apply, or nil to leave it to the autoscaler. Changing the
// autoscaler or the kind of workload keeps the count. Abandoned is true if the activator has let go of it.
func replicasFor(ctx context.Context, s Scope, c *render.Component, live, outgoing *workload.Replicated, abandoned bool) (*int32, error) {
	if fixed := c.FixedReplicas(); fixed != nil {
		return fixed, nil
	}
	if live == nil {
		if outgoing != nil {
			return &outgoing.Wanted, nil // and the next pass hands it over
		}
		return nil, nil
	}
	was, least := live.Object.GetAnnotations(), int32(0)
	if c.Class() == v1beta1.AutoscalerHPA {
		least = 1 // an HPA does not act on a workload with no replicas
	}
	leftIdle := live.Wanted < least && (abandoned || was[serving.AutoscalerClassAnnotation] != c.Meta.Annotations[serving.AutoscalerClassAnnotation])
	if was[workload.FixedReplicasAnnotation] == "" && !leftIdle {
		return nil, nil
	}
	return nil, s.Pass.HandOverReplicas(ctx, live.Object, max(live.Wanted, least))
}

// runWorkers adds the workers of a multi-node predictor, and their state to its head's.
func runWorkers(ctx context.Context, s Scope, c *render.Component, own pods, head *Workload) error {
	live, err := deploymentKind{}.existing(ctx, s, c.Worker.Name)
	if err != nil {
		return err
	}
	var running *render.Running
	if live != nil {
		running = revision.Of(live.Object, false)
	}
	desired, services, err := c.Workers(head.Revision, running)
	if err != nil {
		return err
	}
	for _, service := range services {
		if _, err := apply.Child(ctx, s.Pass, service); err != nil {
			return err
		}
	}
	stored, err := apply.Child(ctx, s.Pass, desired)
	if err != nil {
		return err
	}

	workers := own.with(modelpod.TemplateLabel, desired.Spec.Template.Labels[modelpod.TemplateLabel]).summary()
	observed := workload.FromDeployment(stored)
	state := observed.State(workers, remedy(c, observed.HasOldPods()))
	if state.IsWorseThan(head.State) {
		state.Message = "workers: " + state.Message
		head.State = state
	}
	head.Pods.Fault = cmp.Or(head.Pods.Fault, workers.Fault)
	if head.State.Progressing {
		s.Pass.Keep(&corev1.Service{}) // the pods that still serve find each other through the old names
	}
	return nil
}

// A workloadKind is Deployment or Rollout.
type workloadKind interface {
	// existing returns the service's workload of the given name, or nil.
	existing(ctx context.Context, s Scope, name string) (*workload.Replicated, error)
	apply(ctx context.Context, s Scope, c *render.Component, revision render.Revision, replicas *int32) (*workload.Replicated, error)
}

type deploymentKind struct{}

func (deploymentKind) existing(ctx context.Context, s Scope, name string) (*workload.Replicated, error) {
	d := &appsv1.Deployment{}
	if found, err := s.Pass.Existing(ctx, name, d); !found {
		return nil, err
	}
	return workload.FromDeployment(d), nil
}

func (deploymentKind) apply(ctx context.Context, s Scope, c *render.Component, revision render.Revision, replicas *int32) (*workload.Replicated, error) {
	d, err := apply.Child(ctx, s.Pass, c.Deployment(revision, replicas))
	if err != nil {
		return nil, err
	}
	return workload.FromDeployment(d), nil
}

type rolloutKind struct{}

func (rolloutKind) existing(ctx context.Context, s Scope, name string) (*workload.Replicated, error) {
	r := &thirdparty.Rollout{}
	if !s.Kinds.Known(r) {
		return nil, nil
	}
	if found, err := s.Pass.Existing(ctx, name, r); !found {
		return nil, err
	}
	return workload.FromRollout(r), nil
}

func (rolloutKind) apply(ctx context.Context, s Scope, c *render.Component, revision render.Revision, replicas *int32) (*workload.Replicated, error) {
	r, err := c.Rollout(revision, replicas)
	if err == nil {
		r, err = apply.Child(ctx, s.Pass, r)
	}
	if err != nil {
		return nil, err
	}
	return workload.FromRollout(r), nil
}
