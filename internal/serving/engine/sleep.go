package engine

import (
	"cmp"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// passingReasons are faults that clear when a node is added or another pod ends, so requests wait for them.
var passingReasons = []string{podhealth.Unschedulable, podhealth.PodFailed, workload.ReasonQuotaExceeded, workload.ReasonDeadline}

// wakeDeadline is how long a workload counts as ready while it wakes, unless its requests wait longer.
// It is a Deployment's own deadline, which Kubernetes applies only to a rollout.
const wakeDeadline = 10 * time.Minute

// describeSleep tells the activator what it must know of the stable workload, and the owner whether
// that sleeps. To its callers, a workload that sleeps or wakes is ready.
func (p *planner) describeSleep(w *workload.Replicated) {
	a, s, stable := &p.activator, &p.Status, &p.record.Stable
	a.leaving = a.wasOffered && !a.offered && w.Wanted > 0 && len(activation.AddressesOf(a.observed.Direct...).Ready()) == 0
	a.config = a.request.Config()
	a.config.PodLabels = stable.Pods()[0].Labels
	// A normal start is not recorded as a fault, since that would update the Service for nothing.
	if !s.State.IsTrue() && s.State != workload.PodState(podhealth.Summary{}) {
		a.config.Fault = conditions.Clip(s.State.Message)
		a.config.Permanent = s.State.Status == metav1.ConditionFalse && !slices.Contains(passingReasons, s.State.Reason)
	}
	// A new revision runs once before it may sleep, so that a broken edit shows at once. KEDA would start no pod for that.
	name, byKEDA := stable.Name(p.spec.Name), p.spec.Scaling.By == KEDA
	formerName := cmp.Or(stable.Templates[0].ID, "inherited") // Berth 0.2 wrote this for a language model.
	proven := s.Pods.Ready > 0 || byKEDA || a.was.Proven == name || a.was.Proven == formerName
	if proven && a.request.Sleeps {
		a.config.Proven = name
	}
	if a.scales() {
		a.config.Scale = a.request.Scale()
		if a.config.Scale.Target = w.Target; byKEDA {
			a.config.Scale.Target = autoscalingv2.CrossVersionObjectReference{Kind: activation.ScaledObject, Name: p.spec.Scaling.ScaledObjectName}
		}
		if !proven || a.splits {
			a.config.Scale.Min = max(a.config.Scale.Min, 1)
		}
	}
	if a.request.Sleeps && (a.diverted || !byKEDA) { // Without the activator, KEDA scales to zero by itself.
		s.State, s.Sleeping = p.sleepStates(w, proven)
	}
}

// sleepStates returns the workload's state as its callers have it, and the condition Sleeping.
func (p *planner) sleepStates(w *workload.Replicated, proven bool) (state, sleeping conditions.State) {
	a, state := &p.activator, p.Status.State
	ready, faultless := conditions.True(workload.ReasonAvailable, ""), state.Status != metav1.ConditionFalse
	switch {
	case a.request.Obstacle != "":
		return state, conditions.False(serving.ReasonUnsupported, "one pod stays, since "+a.request.Obstacle)
	case !a.offered:
		return state, conditions.False(serving.ReasonNoActivator, "one pod stays, since "+activation.Absent)
	case !a.diverted:
		return state, conditions.False(serving.ReasonNoActivator, "one pod stays until the activator serves this namespace and has a port to spare for it")
	case w.Wanted == 0 && !proven && faultless:
		return workload.PodState(podhealth.Summary{}), conditions.False(serving.ReasonWaking, "a new revision starts once before it may sleep")
	case w.Wanted == 0 && faultless:
		return ready, conditions.True(serving.ReasonIdle, "no pod runs; the next request starts one")
	case proven && state.Status == metav1.ConditionUnknown:
		if p.isWakeOverdue(w.DownSince()) {
			ready = state
		}
		return ready, conditions.False(serving.ReasonWaking, "requests are held: "+state.Message)
	}
	return state, conditions.False(serving.ReasonAwake, "")
}

// isWakeOverdue keeps a server that hangs from passing for one that wakes.
func (p *planner) isWakeOverdue(downSince time.Time) bool {
	due := downSince.Add(max(p.activator.wakeTimeout(), wakeDeadline))
	if p.now.Before(due) {
		p.recheckAt(due)
	}
	return !downSince.IsZero() && !p.now.Before(due)
}
