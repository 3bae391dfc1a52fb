package engine

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	stable := podsService(service, p.spec.Slots[p.record.Slot])
	var canary activation.Canary
	if p.canary.runs() {
		pods := podsService(p.canaryService(service), p.spec.Slots[p.otherSlot()])
		p.addCanarySteps(steps(Apply, stable.DeepCopy(), pods.DeepCopy()))
		canary = activation.Canary{Pods: pods.Name, Percent: p.canary.share}
		p.split(stable, pods)
		if p.canary.mixed {
			service.Spec.Selector = p.spec.Canary.BothRevisions
		}
	}
	if a := &p.activator; a.offered || a.leaving {
		if !p.canary.runs() || p.observed.Refusal != nil {
			p.Traffic.Steps = steps(Apply, stable.DeepCopy())
		}
		a.offer(service, stable.Name, canary)
	}
	p.Traffic.Steps = slices.Concat(p.Traffic.Steps, steps(Apply, service), steps(Delete, p.activator.staleEntries()...))
	p.Traffic.Service, p.Traffic.WakeTimeout = service, p.activator.wakeTimeout()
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

// canaryService has only the ports that callers can reach, which stay those of the stable revision.
// It gives them the same names, by which the activator finds them.
func (p *planner) canaryService(stable *corev1.Service) *corev1.Service {
	slot := p.otherSlot()
	service := p.spec.Renderer.Service(slot, p.record.Candidate, &corev1.Service{}, p.podsIn(slot))
	own := service.Spec.Ports
	var shared []corev1.ServicePort
	for _, port := range stable.Spec.Ports {
		if i := slices.IndexFunc(own, func(o corev1.ServicePort) bool { return o.Port == port.Port && o.Protocol == port.Protocol }); i >= 0 {
			own[i].Name = port.Name
			shared = append(shared, own[i])
		}
	}
	if len(shared) > 0 {
		service.Spec.Ports = shared
	}
	return service
}

// podsService returns a Service that always leads straight to the pods that s selects.
func podsService(s *corev1.Service, slot Slot) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: activation.PodsName(slot.Workload.GetName()),
			Labels: labels.Merge(s.Labels, labels.Set{activation.Label: activation.RolePods}),
		},
		Spec: corev1.ServiceSpec{Selector: s.Spec.Selector, Ports: s.Spec.Ports},
	}
}

// split works out what the canary really gets, which depends on the way that a request takes.
func (p *planner) split(stable, canary *corev1.Service) {
	c := &p.canary
	if c.share == 0 {
		return
	}
	if p.spec.Canary.Weighted && !p.activator.scales() {
		p.Traffic.Split = &Split{Stable: stable, Canary: canary, Percent: c.share}
	}
	if p.activator.diverted {
		c.inside = c.share
	} else if equality.Semantic.DeepEqual(stable.Spec.Ports, canary.Spec.Ports) {
		c.inside = shareByPods(p.Status.Copies, c.ready, c.share)
		c.mixed = c.inside > 0
	}
}

// shareByPods returns the percentage that a Service gives a canary. It treats all pods alike, so
// it can only select the canary's or not. It does if that comes nearer to the wanted percentage.
func shareByPods(stable, canary int32, wanted int64) int64 {
	if stable == 0 || canary == 0 {
		return 0
	}
	share := max(int64(math.Round(100*float64(canary)/float64(stable+canary))), 1)
	if share >= 2*wanted {
		return 0
	}
	return share
}

// describeSplit gives the real shares of a canary that has its percentage.
func (p *planner) describeSplit() string {
	c, name := &p.canary, p.record.Attempt.Revision
	switch all := fmt.Sprintf("revision %s gets %d%% of all requests", name, c.share); {
	case p.activator.scales():
		return all
	case p.activator.diverted: // The activator came into the path with the canary.
		return all + ", except on connections to the Service that are older than the canary"
	}
	inside := fmt.Sprintf("about %d%% of the connections from inside the cluster", c.inside)
	if !c.mixed {
		inside = "none of the requests from inside the cluster"
	}
	if p.Traffic.Split != nil {
		inside = fmt.Sprintf("%d%% of the requests through the HTTPRoute, and %s", c.share, inside)
	} else if p.spec.Canary.Public {
		inside += " or through the Ingress or Route"
	}
	return fmt.Sprintf("revision %s gets %s; without the activator, a Service can only treat all its pods alike", name, inside)
}
