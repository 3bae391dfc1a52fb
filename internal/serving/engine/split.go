package engine

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// A branch is a set of pods that gets a share of the workload's requests: those of its own newer
// revision, or those of a named canary. Both are given their share in the same three ways: by the
// activator, by a route's weights, or by a Service that selects all pods alike.
type branch struct {
	named bool
	// trial is set while the branch is judged.
	trial string
	// service leads straight to the pods, and ready counts them.
	service *corev1.Service
	ready   int32
	// asked is the percentage that it is to have, and percent is what it should get now.
	asked, percent int64
	// byPods is what it gets of a Service that selects all pods, or zero if there is none.
	byPods int64
}

// A splitPlan is how the workload's requests are divided. The newer revision's branch is the first.
type splitPlan struct {
	branches []branch
	// mixesInside is true if it is the workload's own Service that selects all pods.
	mixesInside bool
}

// planSplit may change the selector of service, which is the workload's own. Stable leads to its stable pods.
func (p *planner) planSplit(service, stable *corev1.Service) {
	p.addBranches(stable)
	s, canary := &p.split, p.spec.Canary
	if slices.ContainsFunc(s.branches, func(b branch) bool { return b.percent > 0 }) {
		// A route's weights go past the activator, which must see all requests while it scales or counts them.
		if canary.Weighted && !p.activator.scales() && (!p.activator.diverted || p.canary.trial == "") {
			p.Traffic.Split = s.weights(stable)
		}
		if !p.activator.diverted && p.canMix(stable) {
			s.shareByPods(p.Status.Available)
		}
	}
	// As under KServe, the Service of a predictor leads only to its own pods while a route can reach the named canaries.
	if len(canary.Named) > 0 && canary.Public && canary.Entry {
		p.mixForRoutes(stable)
	} else if s.mixesInside = s.isMixed(); s.mixesInside {
		service.Spec.Selector = canary.AllPods
	}
	for _, b := range s.branches {
		if b.named {
			p.Status.Named = append(p.Status.Named, p.shareOf(b))
		}
	}
}

func (p *planner) addBranches(stable *corev1.Service) {
	left := int64(100)
	for _, n := range p.spec.Canary.Named {
		b := branch{named: true, ready: n.Available, asked: min(max(n.Percent, 0), left)}
		b.service = branchService(n.Direct, stable, names.Label(p.spec.Service, "-to-"+n.Name))
		if left -= b.asked; b.ready > 0 {
			b.percent = b.asked
		}
		p.split.branches = append(p.split.branches, b)
		p.Traffic.Steps = append(p.Traffic.Steps, steps(Apply, b.service.DeepCopy())...)
	}
	if c, slot := p.canary, p.otherSlot(); c.runs() {
		own := p.spec.Renderer.Service(slot, p.record.Candidate, &corev1.Service{}, p.podsIn(slot))
		b := branch{service: branchService(own, stable, p.podsName(slot)), ready: c.ready, asked: min(c.share, left), percent: min(c.share, left), trial: c.trial}
		p.split.branches = slices.Insert(p.split.branches, 0, b)
	}
}

// branchService has only the ports that callers can reach, which stay those of the stable revision.
// It gives them the same names, by which the activator finds them.
func branchService(own, stable *corev1.Service, name string) *corev1.Service {
	service := podsService(own, name)
	var shared []corev1.ServicePort
	for _, port := range stable.Spec.Ports {
		if i := slices.IndexFunc(own.Spec.Ports, func(o corev1.ServicePort) bool { return o.Port == port.Port && o.Protocol == port.Protocol }); i >= 0 {
			shared = append(shared, own.Spec.Ports[i])
			shared[len(shared)-1].Name = port.Name
		}
	}
	if len(shared) > 0 {
		service.Spec.Ports = shared
	}
	return service
}

func (s *splitPlan) weights(stable *corev1.Service) []Backend {
	backends := []Backend{{stable, 100}}
	for _, b := range s.branches {
		if b.percent > 0 {
			backends[0].Percent -= b.percent
			backends = append(backends, Backend{b.service, b.percent})
		}
	}
	return backends
}

// canMix reports whether one Service may select all pods. Each of them must be meant to get requests, on the same ports.
func (p *planner) canMix(stable *corev1.Service) bool {
	if p.spec.Canary.AllPods == nil {
		return false
	}
	meant := []labels.Selector{p.spec.Slots[p.record.Slot].Pods}
	for _, b := range p.split.branches {
		if b.asked == 0 || !equality.Semantic.DeepEqual(stable.Spec.Ports, b.service.Spec.Ports) {
			return false
		}
		meant = append(meant, labels.SelectorFromValidatedSet(b.service.Spec.Selector))
	}
	return !slices.ContainsFunc(Selected(p.observed.Pods, labels.SelectorFromValidatedSet(p.spec.Canary.AllPods)), func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && !slices.ContainsFunc(meant, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
	})
}

// shareByPods works out what a Service that selects all pods gives each branch. It treats them
// alike, so it is used only if that comes nearer to every branch's percentage than nothing does.
func (s *splitPlan) shareByPods(stable int32) {
	all := stable
	for _, b := range s.branches {
		all += b.ready
	}
	shares := make([]int64, len(s.branches))
	for i, b := range s.branches {
		if b.ready == 0 {
			continue
		}
		if shares[i] = max(int64(math.Round(100*float64(b.ready)/float64(all))), 1); stable == 0 || shares[i] >= 2*b.percent {
			return
		}
	}
	for i, share := range shares {
		s.branches[i].byPods = share
	}
}

func (s *splitPlan) isMixed() bool {
	return slices.ContainsFunc(s.branches, func(b branch) bool { return b.byPods > 0 })
}

// mixForRoutes gives a route that knows no weights a Service of its own. That stays for as long as
// the activator is not in the path, so that the route need not follow each pod.
func (p *planner) mixForRoutes(stable *corev1.Service) {
	if p.spec.Canary.Weighted {
		return
	}
	mixed := podsService(stable, names.Label(p.spec.Service, "-all"))
	delete(mixed.Labels, activation.Label)
	if p.split.isMixed() {
		mixed.Spec.Selector = p.spec.Canary.AllPods
	}
	if p.Traffic.Steps = append(p.Traffic.Steps, steps(Apply, mixed.DeepCopy())...); !p.activator.offered {
		p.Traffic.Mixed = mixed
	}
}

// realShare is what a branch gets of the resource's requests.
func (p *planner) realShare(b branch) int64 {
	switch {
	case p.activator.diverted || (p.Traffic.Split != nil && p.spec.Canary.Entry):
		return b.percent
	case p.split.mixesInside || p.Traffic.Mixed != nil:
		return b.byPods
	case p.observed.HasGateway:
		return b.percent
	}
	return 0
}

func (p *planner) shareOf(b branch) Share {
	share := Share{Percent: p.realShare(b)}
	if b.percent > 0 && !p.activator.diverted {
		share.Note = p.describeShare(b)
	}
	return share
}

// describeShare gives the real shares of a branch that has its percentage.
func (p *planner) describeShare(b branch) string {
	switch all := fmt.Sprintf("gets %d%% of all requests", b.percent); {
	case p.activator.scales():
		return all
	case p.activator.diverted: // The activator came into the path with the canary.
		return all + ", except on connections to the Service that are older than the canary"
	}
	inside := "none of the requests from inside the cluster"
	if p.split.mixesInside {
		inside = fmt.Sprintf("about %d%% of the connections from inside the cluster", b.byPods)
	}
	switch {
	case p.Traffic.Split != nil:
		inside = fmt.Sprintf("%d%% of the requests through the HTTPRoute, and %s", b.percent, inside)
	case p.Traffic.Mixed != nil && b.byPods > 0:
		inside = fmt.Sprintf("about %d%% of the requests through the Ingress or Route, and %s", b.byPods, inside)
	case p.spec.Canary.Public:
		inside += " or through the Ingress or Route"
	}
	if p.observed.HasGateway {
		inside = fmt.Sprintf("%d%% of the requests through the gateway, and %s", b.percent, inside)
	}
	return "gets " + inside + "; without the activator, a Service can only treat all its pods alike"
}
