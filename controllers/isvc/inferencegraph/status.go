package inferencegraph

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// An outcome is what one pass found. What it did not get to is left unset.
type outcome struct {
	stopped  bool
	mode     v1beta1.DeploymentMode
	services conditions.State
	workload *backend.Workload
	route    *conditions.State
	url      string
}

// details maps those of a workload to the names that they have on a graph, which are Knative's own.
var details = map[serving.ConditionType]serving.ConditionType{
	v1beta1.RoutesReady: "RoutesReady", v1beta1.LatestDeploymentReady: "ConfigurationsReady", v1beta1.MonitoringReady: v1beta1.MonitoringReady,
}

// status describes a pass that ended with err.
func (o *outcome) status(g *v1alpha1.InferenceGraph, err error, now metav1.Time) v1alpha1.InferenceGraphStatus {
	status := *g.Status.DeepCopy()
	status.DeploymentMode = o.mode
	var set conditions.Set
	if o.stopped {
		set.Inform(serving.Stopped, conditions.True("", ""))
		set.Require(v1alpha1.RouterReady, "", conditions.Stopped)
	} else {
		set.Inform(serving.Stopped, conditions.False("", ""))
		o.describe(&set, err)
	}
	set.Commit(&status.Status, g.Generation, now)

	ready, knative := status.Condition(serving.Ready), o.mode == v1beta1.Knative
	switch {
	case o.stopped || (knative && ready.Status != metav1.ConditionTrue):
		status.URL = ""
	case o.workload != nil && err == nil:
		status.URL = o.url
	}
	if knative && o.workload != nil && ready.Status == metav1.ConditionTrue && o.workload.State.IsSettled() {
		ready.Reason = o.workload.State.Reason
	}
	return status
}

func (o *outcome) describe(set *conditions.Set, err error) {
	if o.services.Status != "" {
		set.Require(v1alpha1.ServicesReady, "", o.services)
	}
	switch {
	case err != nil:
		set.Require(v1alpha1.RouterReady, "", conditions.FromError(err))
	case o.workload == nil:
		set.Require(v1alpha1.RouterReady, "", conditions.Pending("WaitingForServices", "the router starts once every service has an address"))
	default:
		set.Require(v1alpha1.RouterReady, "", o.workload.State)
		var pending revision.Pending
		pending.Add("router", o.workload.Revision)
		pending.Report(set)
		for detail, state := range o.workload.Details {
			if name, known := details[detail]; known {
				set.Inform(name, state)
			}
		}
	}
	if o.route != nil {
		set.Require(v1alpha1.RouteAdmitted, "", *o.route)
	}
}
