package backend

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelcache"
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
	if err := s.Require(ctx, &thirdparty.KnativeService{}); err != nil {
		return w, err
	}
	features, zeroInitialScale, err := knativeAllows(ctx, s, c)
	if err != nil {
		return w, err
	}
	spec := c.KnativeSpec(features)
	observed, err := s.Engine.Observe(ctx, spec)
	if err != nil {
		return w, err
	}
	live, _ := observed.Slots[0].Workload.(*thirdparty.KnativeService)
	before := knownRevisions(live, c.Before)
	stable := before.LatestRolledoutRevision
	result, err := engine.PlanKnative(spec, &observed, engine.KnativeRollout{
		HasStable: stable != "", LatestIsStable: stable != "" && stable == live.Status.LatestCreatedRevision,
	}, s.Now)
	if err == nil {
		err = s.Engine.CarryVersions(ctx, result)
	}
	if err != nil {
		return w, err
	}
	w.Revision = result.Status.Revision
	stored, err := apply.Child(ctx, s.Writer, c.KnativeService(&w.Revision.Revision, stable, zeroInitialScale))
	if err != nil {
		return w, err
	}
	// The Service now has the visibility that the spec asks for, so labels that were held on it can go.
	if err := errors.Join(s.Engine.Commit(ctx, spec, result), s.Writer.ReleaseLabels(ctx, stored)); err != nil {
		return w, err
	}

	pods := engine.Selected(observed.Pods, spec.Slots[0].Pods)
	newest := engine.Selected(pods, labels.SelectorFromValidatedSet(labels.Set{modelpod.RevisionLabel: stored.Status.LatestCreatedRevision}))
	w.Pods, w.Copies = podhealth.Summarize(newest, spec.Downloaders...), podhealth.Summarize(pods).Ready
	w.Status = knativeStatus(stored, before)
	w.State = modelcache.Explain(ctx, s.Scope, modelcache.MountOf(w.Revision.Main()), pods, knativeState(stored, w.Pods, w.Status.URL != ""))
	w.Engine.RolledOut = w.State.IsSettled() && len(stored.Status.Traffic) == 1
	repeat := func(from, own, sum serving.ConditionType) {
		state := conditions.FromCondition(stored.Status.Condition(from), awaitingKnative)
		w.detail(own, state)
		w.detail(sum, state)
	}
	repeat("RoutesReady", knativeConditions[c.Type].route, v1beta1.RoutesReady)
	repeat("ConfigurationsReady", knativeConditions[c.Type].configuration, v1beta1.LatestDeploymentReady)
	return w, nil
}

// knativeAllows reads those of Knative's settings that the component depends on.
func knativeAllows(ctx context.Context, s Scope, c *render.Component) (features map[string]string, zeroInitialScale bool, err error) {
	if !c.Files().IsEmpty() {
		features, err = knativeSettings(ctx, s, c.Resolved, "config-features")
	}
	var autoscaler map[string]string
	if err == nil && c.Meta.Annotations[render.InitialScaleAnnotation] != "" {
		autoscaler, err = knativeSettings(ctx, s, c.Resolved, "config-autoscaler")
	}
	return features, strings.EqualFold(autoscaler["allow-zero-initial-scale"], "true"), err
}

// knownRevisions returns what status says of a Knative Service's revisions, as far as it still holds.
// They go with their Service, which may be nil. After a restore it is the Service that names the stable one.
func knownRevisions(live *thirdparty.KnativeService, status v1beta1.ComponentStatus) v1beta1.ComponentStatus {
	if live == nil || live.Status.LatestReadyRevision == "" {
		status.LatestRolledoutRevision, status.PreviousRolledoutRevision = "", ""
	}
	for _, target := range ptr.Deref(live, thirdparty.KnativeService{}).Spec.Traffic {
		if target.Tag == render.StableTag {
			status.LatestRolledoutRevision = cmp.Or(status.LatestRolledoutRevision, target.RevisionName)
		}
	}
	return status
}

// knativeSettings returns the data of one of Knative's ConfigMaps, which may be absent.
func knativeSettings(ctx context.Context, s Scope, resolved *render.Resolved, name string) (map[string]string, error) {
	var cm corev1.ConfigMap
	err := s.References.Get(ctx, client.ObjectKey{Namespace: resolved.Settings.Installation.KnativeNamespace, Name: name}, &cm)
	return cm.Data, client.IgnoreNotFound(err)
}

// knativeState repeats Knative's Ready, but with the pod's own error, and True while an earlier
// revision serves and the next is on its way. Knative lists a first revision's traffic before its
// route works, so nothing serves until the Service has been reachable once.
func knativeState(k *thirdparty.KnativeService, newest podhealth.Summary, wasReachable bool) conditions.State {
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
	switch serving := wasReachable && k.Status.LatestReadyRevision != "" && len(k.Status.Traffic) > 0; {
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
	return Endpoint{URL: "http://" + c.Resolved.ClusterHost(c.Meta.Name)}, nil
}

// meshWorkloads leaves the predictor to ModelMesh, and runs the other components on Knative.
type meshWorkloads struct{}

func (meshWorkloads) Reconcile(ctx context.Context, s Scope, c *render.Component) (Workload, error) {
	svc := c.Resolved.Service
	switch {
	case c.IsExternal():
		return Workload{State: MeshState(svc), Status: svc.Status.Components[c.Type]}, nil
	case c.Resolved.AwaitsMesh():
		s.Writer.Keep(&thirdparty.KnativeService{})
		return Workload{State: awaitingMesh}, nil
	}
	return knativeWorkloads{}.Reconcile(ctx, s, c)
}

var awaitingMesh = conditions.Pending("WaitingForModelMesh", "waiting for ModelMesh to serve the predictor")

// MeshState returns what ModelMesh has written about a service's predictor.
func MeshState(svc *v1beta1.InferenceService) conditions.State {
	return conditions.FromCondition(svc.Status.Condition(v1beta1.PredictorReady), awaitingMesh)
}
