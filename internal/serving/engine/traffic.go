package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

// sidecarPort is the target of a Service whose requests are logged or batched.
var sidecarPort = intstr.FromInt32(sidecarapi.Port)

// planTraffic decides where the workload's Service leads.
func (p *planner) planTraffic() {
	if p.spec.Service == "" {
		return
	}
	service := p.stableService()
	stable := podsService(service, p.podsName(p.record.Slot))
	p.planSplit(service, stable)
	offered := p.activator.offered || p.activator.leaving
	if p.canary.runs() {
		p.addCanarySteps(steps(Apply, stable.DeepCopy(), p.split.branches[0].service.DeepCopy()))
	}
	if (offered || len(p.spec.Canary.Named) > 0) && (!p.canary.runs() || p.observed.Refusal != nil) {
		p.Traffic.Steps = slices.Insert(p.Traffic.Steps, 0, steps(Apply, stable.DeepCopy())...)
	}
	if p.planOffer(service, stable); offered {
		p.activator.offer(service, stable.Name, p.split.branches)
	}
	p.Traffic.Steps = slices.Concat(p.Traffic.Steps, steps(Apply, service), steps(Delete, p.activator.staleEntries()...))
	p.Traffic.Service, p.Traffic.Direct, p.Traffic.WakeTimeout = service, stable, p.activator.wakeTimeout()
}

// isHeadless follows the setting for a new Service only, since that cannot be changed later.
func (p *planner) isHeadless() bool {
	if live := &p.observed.Service; live.UID != "" {
		return live.Spec.ClusterIP == corev1.ClusterIPNone
	}
	return p.spec.Headless
}

// stableService fits the pods that serve, which need not be those that the spec describes.
func (p *planner) stableService() *corev1.Service {
	slot := p.record.Slot
	service := p.spec.Renderer.Service(slot, &p.record.Stable, &p.observed.Service, p.podsIn(slot))
	if p.isHeadless() {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	live := activation.PodPorts(&p.observed.Service)
	if len(live) > 0 && len(service.Spec.Ports) > 0 && p.keepsPort(live[0].TargetPort, service.Spec.Ports[0].TargetPort) {
		service.Spec.Ports = slices.Clone(live)
	}
	return service
}

// keepsPort reports whether it is too early to move a Service from one port of its pods to another.
func (p *planner) keepsPort(from, to intstr.IntOrString) bool {
	newest, all := p.Status.Pods.Ready, p.Status.Copies
	switch {
	case from == to:
		return false
	case to == sidecarPort:
		// Every pod answers on the server's port, and only the new ones on the sidecar's.
		return all > newest
	case from == sidecarPort:
		return false
	}
	// While only old pods serve, the server's old port is the one that answers.
	return newest == 0 && all > 0
}

func (p *planner) podsName(slot int) string {
	return activation.PodsName(p.spec.Slots[slot].Workload.GetName())
}

// podsService returns a Service that always leads straight to the pods that s selects.
func podsService(s *corev1.Service, name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: labels.Merge(s.Labels, labels.Set{activation.Label: activation.RolePods})},
		Spec:       corev1.ServiceSpec{Selector: s.Spec.Selector, Ports: s.Spec.Ports},
	}
}
