package engine

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/contract/offer"
)

// planOffer tells the gateway where the workload's pods are, and what share each revision has. Stable leads to the stable pods.
func (p *planner) planOffer(service, stable *corev1.Service) {
	given := p.spec.Offer
	if p.spec.KeepsOffer {
		given = offer.Of(&p.observed.Service)
	}
	if given == nil || len(service.Spec.Ports) == 0 {
		return
	}
	o := *given
	o.Revisions, o.ActivatorPort, o.Trial = nil, nil, ""
	for _, b := range p.split.weights(stable) {
		o.Revisions = append(o.Revisions, offer.Revision{Pods: offer.PodsOf(b.Service), Percent: b.Percent})
	}
	slots := []int{p.record.Slot}
	if p.canary.runs() && p.split.branches[0].percent > 0 {
		slots, o.Trial = append(slots, p.otherSlot()), p.canary.trial
	}
	for i, slot := range slots {
		if p.spec.Picker != nil {
			o.Revisions[i].Picker = p.spec.Picker(slot)
		}
	}
	if p.activator.diverted {
		o.ActivatorPort = new(service.Spec.Ports[0].Name)
	}
	o.WriteOn(service)
}
