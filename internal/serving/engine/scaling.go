package engine

import (
	"cmp"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// A count is what becomes of a workload's replicas.
type count struct {
	// wanted is the number that it will have.
	wanted int32
	// applied is nil if the number is left to an autoscaler.
	applied *int32
	// handOver is true if wanted must be set once, before it is left to an autoscaler.
	handOver bool
}

// count keeps the present number when the scaler or the kind of workload changes.
func (p *planner) count(slot int) count {
	scaling, stored := p.spec.Scaling, p.observed.Slots[slot]
	live, wanted := workload.From(stored.Workload), max(scaling.Min, scaling.Floor, 1)
	switch {
	case scaling.By == Fixed:
		wanted = scaling.Min - p.canary.traded
		return count{wanted: wanted, applied: &wanted}
	case live != nil:
		wanted = max(p.byLoad(live.Wanted), p.leastReplicas(), scaling.Floor)
		return count{wanted: wanted, handOver: wanted != live.Wanted || stored.Workload.GetAnnotations()[workload.FixedReplicasAnnotation] != ""}
	case stored.Replaces != nil:
		wanted = workload.From(stored.Replaces).Wanted
	case (scaling.By == External && scaling.Floor == 0) || wanted == 1:
		return count{wanted: 1} // This is the API server's default.
	}
	return count{wanted: wanted, applied: &wanted} // The next pass hands it over.
}

// bounds returns the range of the count while the workload is awake.
func (s Scaling) bounds() (least, most int32) { return max(s.Min, 1), max(s.Max, s.Min, 1) }

// byLoad returns the count that the engines' load calls for. It is the present one if someone else sets that:
// another scaler, or the activator while the workload sleeps or has yet to leave its care.
func (p *planner) byLoad(present int32) int32 {
	if p.spec.Scaling.By != Queue || present == 0 || p.activator.ownsCount() {
		return present
	}
	if load := p.observed.Findings.Load; load.Slot == p.record.Slot {
		present = cmp.Or(load.Replicas, present)
	}
	least, most := p.spec.Scaling.bounds()
	return min(max(present, least), most)
}

// leastReplicas is the count that the manager itself raises a workload to, where no autoscaler would.
func (p *planner) leastReplicas() int32 {
	switch scaling := p.spec.Scaling; {
	case p.activator.scales() || scaling.By == KEDA:
		return 0
	case scaling.By == ActivatorOnly || scaling.By == Queue:
		return max(scaling.Min, 1)
	case p.activator.stoppedScaling(), scaling.By == HPA && p.observed.HPA.UID == "":
		return 1 // An HPA does not act on a workload with no replicas.
	}
	return 0
}

// autoscale returns the steps that point the autoscaler at the stable workload. The autoscaler of
// the other kind goes first, so that two never act at once. KEDA also refuses a workload that has an HPA.
func (p *planner) autoscale(target autoscalingv2.CrossVersionObjectReference) (all []Step) {
	by, hpa, scaled := p.spec.Scaling.By, &p.observed.HPA, &p.observed.ScaledObject
	var wanted []client.Object
	if p.activator.ownsCount() {
		by = ActivatorOnly
	} else if by == HPA || by == KEDA {
		if wanted, p.Status.Unscaled = p.spec.Renderer.Autoscaler(p.record.Slot, target); p.Status.Unscaled != nil {
			// The pods run, and keep the autoscaler that they had, but this is not what the owner asked for.
			p.Status.State = conditions.FromError(p.Status.Unscaled)
			return steps(Keep, hpa, scaled)
		}
	}
	if by != HPA && hpa.UID != "" {
		all = steps(Delete, hpa)
	}
	if by != KEDA && scaled.UID != "" {
		all = append(all, Step{Action: Delete, Object: scaled})
	}
	reported := scaled.Status.Conditions
	if ready := reported.GetReadyCondition(); by == KEDA && ready.Status == metav1.ConditionFalse {
		p.Status.Autoscaler = conditions.False(ready.Reason, fmt.Sprintf("KEDA reports for ScaledObject %s: %s", scaled.Name, ready.Message))
	}
	return append(all, steps(Apply, wanted...)...)
}

// KEDAHPAName returns a name for the HPA of a ScaledObject, or nothing if KEDA's own is short enough for its webhook.
func KEDAHPAName(scaledObject string) string {
	const prefix = "keda-hpa-"
	if fitting := names.Label(prefix+scaledObject, ""); fitting != prefix+scaledObject {
		return fitting
	}
	return ""
}

// StreamGrace is the terminationGracePeriodSeconds of pods that scale on their queue, unless their owner sets
// another. Scaling down must not cut a long stream off, and a pod that has none ends at once.
const StreamGrace = 600

// CheckQueueTarget checks the scaleTarget of a workload that scales on its queue, which may be nil.
func CheckQueueTarget(target *int32, at *field.Path) field.ErrorList {
	if target != nil && (*target < 10 || *target > 100) {
		return field.ErrorList{field.Invalid(at, *target, "must be a percentage from 10 to 100, of what a pod can hold")}
	}
	return nil
}
