package backend

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// knativeConditions are the names under which a component repeats Knative's route and configuration conditions.
var knativeConditions = map[v1beta1.ComponentType]struct{ route, configuration serving.ConditionType }{
	v1beta1.PredictorComponent:   {"PredictorRouteReady", "PredictorConfigurationReady"},
	v1beta1.TransformerComponent: {"TransformerRouteReady", "TransformerConfigurationReady"},
	v1beta1.ExplainerComponent:   {"ExplainerRoutesReady", "ExplainerConfigurationReady"},
}

var awaitingKnative = conditions.Pending(workload.ReasonStarting, "waiting for Knative")

// knativeWorkloads runs a component as a Knative Service.
type knativeWorkloads struct{}

func (knativeWorkloads) Reconcile(ctx context.Context, s Scope, c *render.Component) (w Workload, err error) {
	live := &thirdparty.KnativeService{}
	if err := s.Require(ctx, live); err != nil {
		return w, err
	}
	all, err := listPods(ctx, s, c)
	if err != nil {
		return w, err
	}
	var running *render.Running
	if found, err := s.Pass.Existing(ctx, c.Meta.Name, live); err != nil {
		return w, err
	} else if found {
		running = all.running(live)
	}
	var features map[string]string
	if !c.Files().IsEmpty() {
		if features, err = knativeSettings(ctx, s, c.Plan, "config-features"); err != nil {
			return w, err
		}
	}
	if w.Revision, err = c.KnativeRevision(running, features); err != nil {
		return w, err
	}
	var autoscaler map[string]string
	if c.Meta.Annotations[render.InitialScaleAnnotation] != "" {
		if autoscaler, err = knativeSettings(ctx, s, c.Plan, "config-autoscaler"); err != nil {
			return w, err
		}
	}
	stored, err := apply.Child(ctx, s.Pass, c.KnativeService(w.Revision, strings.EqualFold(autoscaler["allow-zero-initial-scale"], "true")))
	if err == nil {
		err = s.Pass.ReleaseLabels(ctx, stored) // The Service now has the visibility that the spec asks for.
	}
	if err != nil {
		return w, err
	}

	w.Pods, w.Copies = all.with(modelpod.RevisionLabel, stored.Status.LatestCreatedRevision).summary(), all.summary().Ready
	w.State = knativeState(stored, w.Pods)
	w.Status = knativeStatus(stored, c.Plan.Service.Status.Components[c.Type])
	repeat := func(from, own, sum serving.ConditionType) {
		state := conditions.FromCondition(stored.Status.Condition(from), awaitingKnative)
		w.detail(own, state)
		w.detail(sum, state)
	}
	repeat("RoutesReady", knativeConditions[c.Type].route, v1beta1.RoutesReady)
	repeat("ConfigurationsReady", knativeConditions[c.Type].configuration, v1beta1.LatestDeploymentReady)
	return w, nil
}

// knativeSettings returns the data of one of Knative's ConfigMaps, which may be absent.
func knativeSettings(ctx context.Context, s Scope, plan *render.Plan, name string) (map[string]string, error) {
	var cm corev1.ConfigMap
	err := s.References.Get(ctx, client.ObjectKey{Namespace: plan.Settings.Installation.KnativeNamespace, Name: name}, &cm)
	return cm.Data, client.IgnoreNotFound(err)
}

// knativeState repeats Knative's Ready, but with the pod's own error, and True while an earlier
// revision serves and the next is on its way.
func knativeState(k *thirdparty.KnativeService, newest podhealth.Summary) conditions.State {
	state := conditions.FromCondition(k.Status.Condition(serving.Ready), awaitingKnative)
	if k.Status.ObservedGeneration < k.Generation {
		state = awaitingKnative
	}
	if state.IsTrue() {
		return state
	}
	failed := state.Status == metav1.ConditionFalse
	if newest.Fault != nil || !failed {
		state = workload.PodState(newest)
	}
	switch serving := k.Status.LatestReadyRevision != "" && len(k.Status.Traffic) > 0; {
	case failed || !serving:
		return state
	case newest.Fault != nil:
		return conditions.Progressing(state.Reason, state.Message+"; the earlier revision keeps serving")
	}
	return conditions.Progressing(workload.ReasonRollingOut, "Knative is moving to a new revision")
}

// knativeStatus copies a Knative Service's revisions and addresses, and follows which revisions
// have had all the traffic, since a canary is measured against the last of those.
func knativeStatus(k *thirdparty.KnativeService, before v1beta1.ComponentStatus) v1beta1.ComponentStatus {
	observed := k.Status.DeepCopy()
	s := v1beta1.ComponentStatus{
		LatestCreatedRevision:     observed.LatestCreatedRevision,
		LatestReadyRevision:       observed.LatestReadyRevision,
		LatestRolledoutRevision:   before.LatestRolledoutRevision,
		PreviousRolledoutRevision: before.PreviousRolledoutRevision,
		Traffic:                   observed.Traffic,
	}
	if observed.IsTrue(serving.Ready) || before.URL != "" {
		s.URL, s.Address = observed.URL, observed.Address
	}
	if observed.ObservedGeneration < k.Generation || s.LatestReadyRevision == "" {
		return s
	}
	toOthers := func(t v1beta1.TrafficTarget) bool { return t.RevisionName != s.LatestReadyRevision }
	switch isStable := s.LatestReadyRevision == s.LatestRolledoutRevision; {
	case slices.ContainsFunc(s.Traffic, toOthers):
	case len(s.Traffic) == 1 && ptr.Deref(s.Traffic[0].Percent, 0) == 100 && !isStable:
		s.PreviousRolledoutRevision, s.LatestRolledoutRevision = s.LatestRolledoutRevision, s.LatestReadyRevision
	case len(s.Traffic) > 1 && isStable && s.LatestCreatedRevision == s.LatestReadyRevision:
		// A split was asked for after the promotion, which is a request to go back.
		s.LatestRolledoutRevision = cmp.Or(s.PreviousRolledoutRevision, s.LatestRolledoutRevision)
	}
	return s
}

// knativeAddresses has nothing to create, since Knative and ModelMesh make their own Services.
type knativeAddresses struct{}

func (knativeAddresses) Reconcile(_ context.Context, _ Scope, c *render.Component, _ Workload) (Endpoint, error) {
	return Endpoint{URL: "http://" + c.Plan.ClusterHost(c.Meta.Name)}, nil
}

// meshWorkloads leaves the predictor to ModelMesh, and runs the other components on Knative.
type meshWorkloads struct{}

func (meshWorkloads) Reconcile(ctx context.Context, s Scope, c *render.Component) (Workload, error) {
	svc := c.Plan.Service
	switch {
	case c.IsExternal():
		return Workload{State: MeshState(svc), Status: svc.Status.Components[c.Type]}, nil
	case c.Plan.AwaitsMesh():
		s.Pass.Keep(&thirdparty.KnativeService{})
		return Workload{State: awaitingMesh}, nil
	}
	return knativeWorkloads{}.Reconcile(ctx, s, c)
}

var awaitingMesh = conditions.Pending("WaitingForModelMesh", "waiting for ModelMesh to serve the predictor")

// MeshState returns what ModelMesh has written about a service's predictor.
func MeshState(svc *v1beta1.InferenceService) conditions.State {
	return conditions.FromCondition(svc.Status.Condition(v1beta1.PredictorReady), awaitingMesh)
}
