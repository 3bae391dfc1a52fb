// Package backend runs a planned service on a cluster. It has three seams, for workloads,
// in-cluster addresses and public routes, and a factory that fills them for a deployment mode.
package backend

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// A Scope is what one reconcile gives its back ends.
type Scope = loop.Scope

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
	Reconcile(ctx context.Context, s Scope, plan *render.Plan, running Components) (Routing, error)
}

// A Workload is the observed state of a component's pods.
type Workload struct {
	Revision render.Revision
	State    conditions.State
	// Details are further conditions, which have no bearing on Ready.
	Details map[serving.ConditionType]conditions.State
	// Status holds the revisions and addresses of a back end that keeps its own.
	Status v1beta1.ComponentStatus
	// Pods describes those of Revision alone.
	Pods podhealth.Summary
	// Copies counts the ready pods of any revision.
	Copies int32
	// Recheck, if set, is when to look again although nothing has changed.
	Recheck time.Time

	// The rest is what the Service of a component in Standard mode needs to know.
	front   *activation.Front
	release *release
	split   split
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

// With returns the back end with the activator at its disposal.
func (b Backend) With(activator *activation.Link) Backend {
	if _, standard := b.Workload.(standardWorkloads); standard {
		b.Workload = standardWorkloads{activator}
	}
	return b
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
	if sidecar := c.Sidecar(); !c.IsExternal() && sidecar.UsesStorage(c.Plan.Settings) {
		if c.SidecarAccess, err = sidecar.Gather(ctx, s.References, c.Meta.Namespace, &c.Bare, c.Plan.Settings); err != nil {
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
