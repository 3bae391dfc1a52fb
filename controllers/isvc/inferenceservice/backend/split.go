package backend

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/conditions"
)

// A split is what a canary really gets, which depends on the way that a request takes.
type split struct {
	// inside is its percentage of what comes through the component's Service.
	inside int64
	// mixed is true if that Service selects the pods of both revisions.
	mixed bool
	// weighted is true if the HTTPRoutes go past that Service, with weights of their own.
	weighted bool
}

// canaryService has only the ports that callers can reach, which stay those of the stable revision.
// It gives them the same names, by which the activator finds them.
func (r *release) canaryService(template *corev1.PodTemplateSpec) *corev1.Service {
	service := r.c.Twin().Service(template)
	own := service.Spec.Ports
	var shared []corev1.ServicePort
	for _, stable := range r.service.Spec.Ports {
		if i := slices.IndexFunc(own, func(p corev1.ServicePort) bool { return p.Port == stable.Port && p.Protocol == stable.Protocol }); i >= 0 {
			own[i].Name = stable.Name
			shared = append(shared, own[i])
		}
	}
	if len(shared) > 0 {
		service.Spec.Ports = shared
	}
	return service
}

func (r *release) split(front *activation.Front, stablePods int32) (s split) {
	if r.canary == nil || r.canary.share == 0 {
		return s
	}
	plan := r.c.Plan
	s.weighted = bool(plan.Settings.Ingress.EnableGatewayAPI) && plan.IsPublic() && !front.Scales()
	if front.Diverts() {
		s.inside = r.canary.share
	} else if equality.Semantic.DeepEqual(r.canary.service.Spec.Ports, r.service.Spec.Ports) {
		s.inside = render.ShareByPods(stablePods, r.canary.ready, r.canary.share)
		s.mixed = s.inside > 0
	}
	return s
}

// describeSplit completes the canary's state with its real shares.
func (r *release) describeSplit(s split, front *activation.Front) conditions.State {
	state := r.state
	if state.Reason != v1beta1.ReasonSplitting {
		return state
	}
	state.Message = fmt.Sprintf("revision %s gets %d%% of all requests", r.record.Revision, r.canary.share)
	if front.Diverts() {
		if !front.Scales() { // so the activator came into the path with the canary
			state.Message += ", except on connections to the Service that are older than the canary"
		}
		return state
	}
	inside := fmt.Sprintf("about %d%% of the connections from inside the cluster", s.inside)
	if !s.mixed {
		inside = "none of the requests from inside the cluster"
	}
	if s.weighted {
		inside = fmt.Sprintf("%d%% of the requests through the HTTPRoute, and %s", r.canary.share, inside)
	} else if r.c.Plan.IsPublic() {
		inside += " or through the Ingress or Route"
	}
	state.Message = fmt.Sprintf("revision %s gets %s; without the activator, a Service can only treat all its pods alike", r.record.Revision, inside)
	return state
}

// report adds the revisions and the canary to what is known of the stable workload. A component
// that has never had a canaryTrafficPercent shows none.
func (r *release) report(w *Workload, rolledOut bool) {
	c := r.c
	before := c.Plan.Service.Status.Components[c.Type]
	w.Recheck = cmp.Or(r.recheck, w.front.Recheck()) // the pass at the one finds the other
	if c.CanaryObstacle() != "" || (c.CanaryTrafficPercent == nil && before.LatestCreatedRevision == "" && r.kept == nil) {
		return
	}
	stable, s := c.RevisionName(w.Revision), &w.Status
	s.LatestCreatedRevision, s.LatestReadyRevision = stable, before.LatestRolledoutRevision
	s.LatestRolledoutRevision, s.PreviousRolledoutRevision = before.LatestRolledoutRevision, before.PreviousRolledoutRevision
	if rolledOut || w.Pods.Ready > 0 || r.kept != nil {
		s.LatestReadyRevision = stable
	}
	if stable != s.LatestRolledoutRevision && (rolledOut || r.promoted != "" || (r.kept != nil && s.LatestRolledoutRevision == "")) {
		s.LatestRolledoutRevision, s.PreviousRolledoutRevision = stable, s.LatestRolledoutRevision
	}
	if r.kept != nil {
		r.reportCanary(w)
	} else if s.LatestReadyRevision != "" {
		s.Traffic = []v1beta1.TrafficTarget{{RevisionName: s.LatestReadyRevision, LatestRevision: new(true), Percent: new(int64(100))}}
	}
}

func (r *release) reportCanary(w *Workload) {
	c, s := r.c, &w.Status
	w.split = r.split(w.front, w.Copies)
	percent := w.split.inside
	// Behind a transformer, a predictor gets the service's requests from inside the cluster.
	if w.split.weighted && (c.Type != v1beta1.PredictorComponent || c.Plan.Entry() == c) {
		percent = r.canary.share
	}
	if s.LatestCreatedRevision = r.record.Revision; r.canary != nil && r.canary.ready > 0 {
		s.LatestReadyRevision = r.record.Revision
		w.Copies += r.canary.ready
	}
	s.Traffic = []v1beta1.TrafficTarget{
		{RevisionName: r.record.Revision, LatestRevision: new(true), Percent: &percent},
		{RevisionName: s.LatestRolledoutRevision, LatestRevision: new(false), Percent: new(100 - percent), Tag: "prev"},
	}

	state := r.describeSplit(w.split, w.front)
	if c.Type != v1beta1.PredictorComponent {
		state.Message = string(c.Type) + ": " + state.Message
	}
	w.detail(v1beta1.CanaryReady, state)
	if w.State.IsSettled() && (state.Status == metav1.ConditionUnknown || state.Progressing) {
		w.State = conditions.Progressing(r.state.Reason, r.state.Message)
	}
}
