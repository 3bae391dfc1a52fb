package backend

import (
	"cmp"
	"context"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// standardWorkloads runs a component as a Deployment or an Argo Rollout.
type standardWorkloads struct{}

func (standardWorkloads) Reconcile(ctx context.Context, s Scope, c *render.Component) (Workload, error) {
	if err := findOptionalKinds(ctx, s, c); err != nil {
		return Workload{}, err
	}
	result, err := s.Engine.Run(ctx, c.Spec())
	if err != nil {
		return Workload{}, err
	}
	found := result.Status
	w := Workload{Revision: found.Revision, State: found.State, Pods: found.Pods, Copies: found.Copies, Status: revisions(c, result), Engine: found, traffic: result.Traffic}
	w.detail(serving.Sleeping, found.Sleeping)
	w.detail(v1beta1.AutoscalerReady, found.Autoscaler)
	if found.Canary != nil {
		state := found.Canary.State
		if c.Type != v1beta1.PredictorComponent {
			state.Message = string(c.Type) + ": " + state.Message
		}
		w.detail(v1beta1.CanaryReady, state)
	}
	return w, nil
}

// findOptionalKinds fails if the component cannot run at all. One that only lacks its autoscaler's kinds does run.
func findOptionalKinds(ctx context.Context, s Scope, c *render.Component) error {
	if c.UsesRollout() {
		if err := s.Require(ctx, &thirdparty.Rollout{}); err != nil {
			return err
		}
	}
	if c.Class() != v1beta1.AutoscalerKEDA {
		return nil
	}
	c.NoAutoscaler = s.Require(ctx, &kedav1.ScaledObject{})
	if len(c.CollectedMetrics()) > 0 {
		err := s.Require(ctx, &thirdparty.Collector{})
		c.HasCollectors, c.NoAutoscaler = err == nil, cmp.Or(c.NoAutoscaler, err)
	}
	if optionalkinds.IsMissing(c.NoAutoscaler) {
		return nil
	}
	return c.NoAutoscaler
}

// revisions gives the engine's result in Knative's terms. A component that has never had a canaryTrafficPercent shows none.
func revisions(c *render.Component, result engine.Result) (s v1beta1.ComponentStatus) {
	before, found := c.Before, result.Status
	canary, stable := found.Canary, found.Revision.Name(c.Meta.Name)
	if canary == nil && (c.CanaryObstacle() != "" || (c.CanaryTrafficPercent == nil && c.Rollout == nil && before.LatestCreatedRevision == "")) {
		return s
	}
	s.LatestCreatedRevision, s.LatestReadyRevision = stable, before.LatestRolledoutRevision
	s.LatestRolledoutRevision, s.PreviousRolledoutRevision = before.LatestRolledoutRevision, before.PreviousRolledoutRevision
	if found.RolledOut || found.Pods.Ready > 0 || canary != nil {
		s.LatestReadyRevision = stable
	}
	if stable != s.LatestRolledoutRevision && (found.RolledOut || found.Promoted || (canary != nil && s.LatestRolledoutRevision == "")) {
		s.LatestRolledoutRevision, s.PreviousRolledoutRevision = stable, s.LatestRolledoutRevision
	}
	if canary != nil {
		addCanary(&s, canary)
	} else if s.LatestReadyRevision != "" {
		s.Traffic = []v1beta1.TrafficTarget{{RevisionName: s.LatestReadyRevision, LatestRevision: new(true), Percent: new(int64(100))}}
	}
	return s
}

func addCanary(s *v1beta1.ComponentStatus, canary *engine.CanaryStatus) {
	percent := canary.Percent
	if s.LatestCreatedRevision = canary.Revision; canary.Ready {
		s.LatestReadyRevision = canary.Revision
	}
	s.Traffic = []v1beta1.TrafficTarget{
		{RevisionName: canary.Revision, LatestRevision: new(true), Percent: &percent},
		{RevisionName: s.LatestRolledoutRevision, LatestRevision: new(false), Percent: new(100 - percent), Tag: render.StableTag},
	}
}

// services applies the Service that the engine has planned for a component.
type services struct{}

func (services) Reconcile(ctx context.Context, s Scope, c *render.Component, w Workload) (Endpoint, error) {
	c.Traffic = w.traffic
	return Endpoint{URL: c.ClusterURL(w.traffic.Service), Service: w.traffic.Service}, s.Engine.Execute(ctx, w.traffic.Steps)
}
