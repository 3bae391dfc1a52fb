// Package backend runs a resolved service on a cluster. It has three seams, for workloads,
// in-cluster addresses and public routes, and a factory that fills them for a deployment mode.
package backend

import (
	"cmp"
	"context"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// A Scope is what one reconcile gives its back ends.
type Scope struct {
	*loop.Scope
	Engine *engine.Runner
}

// A WorkloadReconciler runs a component's pods, and whatever scales them.
type WorkloadReconciler interface {
	Reconcile(ctx context.Context, s Scope, c *render.Component) (Workload, error)
}

// A ServiceReconciler gives a component's pods an address inside the cluster.
type ServiceReconciler interface {
	Reconcile(ctx context.Context, s Scope, c *render.Component, w Workload) (Endpoint, error)
}

// An IngressReconciler gives the service as a whole its addresses.
type IngressReconciler interface {
	Reconcile(ctx context.Context, s Scope, resolved *render.Resolved, running Components) (Routing, error)
}

// A Workload is the observed state of a component's pods.
type Workload struct {
	// Revision has no templates if the pods are ModelMesh's, or wait for it.
	Revision revision.Choice
	State    conditions.State
	// Details are further conditions, which have no bearing on Ready.
	Details map[serving.ConditionType]conditions.State
	// Status holds the revisions and addresses of a back end that keeps its own.
	Status v1beta1.ComponentStatus
	// Pods describes those of Revision alone.
	Pods podhealth.Summary
	// Copies counts the ready pods of any revision.
	Copies int32
	// Engine is all that the engine found. Knative sets only its RolledOut.
	Engine engine.Status

	traffic engine.Traffic
}

// HasRevision reports whether Berth runs the pods.
func (w Workload) HasRevision() bool { return len(w.Revision.Templates) > 0 }

func (w *Workload) detail(t serving.ConditionType, state conditions.State) {
	if state.Status == "" {
		return
	}
	if w.Details == nil {
		w.Details = map[serving.ConditionType]conditions.State{}
	}
	w.Details[t] = state
}

// An Endpoint is a component's address inside the cluster.
type Endpoint struct {
	URL string
	// Service is nil unless it is Berth's.
	Service *corev1.Service
}

// A Component is what the first two seams found.
type Component struct {
	Workload Workload
	Endpoint Endpoint
}

// Components holds all the components of a service.
type Components map[v1beta1.ComponentType]Component

// Serve reports whether every component answers requests.
func (all Components) Serve() bool {
	for _, c := range all {
		if !c.Workload.State.IsTrue() {
			return false
		}
	}
	return true
}

func (all Components) services() render.Services {
	services := render.Services{}
	for t, c := range all {
		services[t] = c.Endpoint.Service
	}
	return services
}

// Routing is the observed state of a service's addresses.
type Routing struct {
	State conditions.State
	// URL is for callers outside the cluster, and Address for those inside.
	URL, Address string
	// Components has the components' own public URLs, if their workloads do not.
	Components map[v1beta1.ComponentType]string
}

// A Backend has one implementation of each seam.
type Backend struct {
	Workload WorkloadReconciler
	Service  ServiceReconciler
	Ingress  IngressReconciler
}

// For is the factory: it returns the back end of a mode.
func For(mode v1beta1.DeploymentMode, cfg *settings.Settings) (Backend, error) {
	switch mode {
	case v1beta1.Standard:
		return Backend{standardWorkloads{}, services{}, standardIngress(cfg)}, nil
	case v1beta1.Knative:
		return Backend{knativeWorkloads{}, knativeAddresses{}, virtualServices{}}, nil
	case v1beta1.ModelMesh:
		return Backend{meshWorkloads{}, knativeAddresses{}, virtualServices{}}, nil
	}
	return Backend{}, failure.Stall(render.ReasonInvalidSpec,
		"%q is not a deployment mode; set the annotation %s to Standard, Knative or ModelMesh", mode, serving.DeploymentModeAnnotation)
}

func standardIngress(cfg *settings.Settings) IngressReconciler {
	switch {
	case bool(cfg.Ingress.EnableGatewayAPI):
		return httpRoutes{}
	case bool(cfg.OpenShift.Route):
		return openShiftRoutes{}
	}
	return ingresses{}
}

// Run takes one component through the first two seams.
func (b Backend) Run(ctx context.Context, s Scope, c *render.Component) (running Component, err error) {
	if sidecar := c.Sidecar(); !c.IsExternal() && !c.Resolved.Incomplete && sidecar.UsesStorage(c.Resolved.Settings) {
		if c.SidecarAccess, err = sidecar.Gather(ctx, s.References, c.Meta.Namespace, &c.BaseTemplate, c.Resolved.Settings); err != nil {
			return running, err
		}
		c.Mounted.AccessError = cmp.Or(c.Mounted.AccessError, c.SidecarAccess.Fault)
	}
	if running.Workload, err = b.Workload.Reconcile(ctx, s, c); err != nil {
		return running, err
	}
	if running.Endpoint, err = b.Service.Reconcile(ctx, s, c, running.Workload); err != nil {
		return running, err
	}
	return running, monitor(ctx, s, c, &running.Workload)
}

// monitor adds the component's PodMonitor. A model is ready whether or not it can be scraped.
func monitor(ctx context.Context, s Scope, c *render.Component, w *Workload) error {
	if !w.HasRevision() || !c.WantsPodMonitor(c.Resolved.Settings) {
		return nil
	}
	err := s.Require(ctx, &monitoringv1.PodMonitor{})
	if optionalkinds.IsMissing(err) {
		w.detail(v1beta1.MonitoringReady, conditions.FromError(err))
		return nil
	} else if err != nil {
		return err
	}
	return apply.All(ctx, s.Writer, c.PodMonitor(w.Revision.Main()))
}

// Stop keeps the history of a component whose children are about to be pruned.
func Stop(ctx context.Context, s Scope, c *render.Component) error {
	spec := c.KnativeSpec(nil)
	if c.Resolved.Mode == v1beta1.Standard {
		spec = c.Spec()
	}
	spec.Stopped = true
	_, err := s.Engine.Run(ctx, spec)
	if reason, _ := failure.Describe(err); reason == engine.ReasonWaitingForRevision {
		return nil // Nothing is to run, so nothing waits.
	}
	return err
}
