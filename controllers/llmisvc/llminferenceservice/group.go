package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/conditions"
)

const reasonDivergence = "MemberDivergence"

// A candidate is a service that names the group.
type candidate struct {
	svc *v1alpha2.LLMInferenceService
	standing
}

// shareRoute divides the route's shared rules between the members of the service's group, if it has one.
func (p *pass) shareRoute(ctx context.Context, route *gatewayv1.HTTPRoute, gateways render.Gateways) error {
	name, weight := rules.Group(p.resolved.Spec)
	if name == "" {
		return nil
	}
	peers, err := listPeers(ctx, p.Cache, p.svc, groupKey(name))
	if err != nil {
		return err
	}
	_, models := p.resolved.Models()
	// The service judges itself by its stored status, as its peers do, so that all come to one list.
	self := candidate{p.svc, standing{models: slices.Sorted(slices.Values(models)), serving: isServing(&p.svc.Status), member: render.Member{
		Weight: weight, Backend: p.resolved.Backend(route), Service: p.resolved.ServiceName(), TLS: p.resolved.TLS,
	}}}
	listed, degraded := chooseMembers(self, peers)

	var members []render.Member
	p.group = &v1alpha2.GroupStatus{Name: name}
	for _, c := range listed {
		entry := v1alpha2.GroupMember{Name: c.svc.Name, Weight: c.member.Weight, Stopped: c.stopped}
		if !c.stopped {
			entry.BackendRef, members = &c.member.Backend, append(members, c.member)
		}
		p.group.Members = append(p.group.Members, entry)
	}
	// A Gateway follows the oldest route that matches, so one that could answer nothing gives way to a divergent member's.
	if degraded.Reason == reasonDivergence && !slices.ContainsFunc(listed, func(c candidate) bool { return c.serving && c.member.Weight > 0 }) {
		members = nil
	}
	p.resolved.Share(route, name, members, gateways)
	p.inform(v1alpha2.GroupReady, conditions.True("", ""))
	p.inform(v1alpha2.GroupDegraded, degraded)
	return nil
}

// chooseMembers returns those that serve or are stopped, sorted by name. With none that serves, the
// service stands in, since a rule needs a backend. Degraded has no Status unless one was left out.
func chooseMembers(self candidate, peers []v1alpha2.LLMInferenceService) (listed []candidate, degraded conditions.State) {
	var active []candidate
	var divergent []string
	for i := range peers {
		switch c := (candidate{&peers[i], standingOf(&peers[i])}); {
		case c.stopped:
			listed = append(listed, c)
		case len(c.models) > 0 && !slices.Equal(c.models, self.models):
			divergent = append(divergent, c.svc.Name)
		case c.member.Service != "":
			active = append(active, c)
		}
	}
	if self.serving || len(active) == 0 {
		active = append(active, self)
	}
	if slices.SortFunc(active, func(a, b candidate) int { return byAge(a.svc, b.svc) }); len(active) > render.MaxMembers {
		active = active[:render.MaxMembers]
		degraded = conditions.True("TooManyMembers", fmt.Sprintf("only the %d oldest members get requests; take some out of the group", render.MaxMembers))
	}
	if slices.Sort(divergent); len(divergent) > 0 {
		degraded = conditions.True(reasonDivergence, fmt.Sprintf("left out, for serving other names: %s; give every member the same model name and adapters", strings.Join(divergent, ", ")))
	}
	listed = append(listed, active...)
	slices.SortFunc(listed, func(a, b candidate) int { return cmp.Compare(a.svc.Name, b.svc.Name) })
	return listed, degraded
}

// checkModelNames notes whether an older service outside the group gets the requests for one of this one's names.
func (p *pass) checkModelNames(ctx context.Context) error {
	group, _ := rules.Group(p.resolved.Spec)
	plain, qualified := p.resolved.Models()
	for i, name := range qualified {
		peers, err := listPeers(ctx, p.Cache, p.svc, name)
		if err != nil {
			return err
		}
		if first := oldest(p.svc, peers); first != p.svc && (group == "" || standingOf(first).group != group) {
			p.inform(v1alpha2.ModelNameCollision, conditions.True(string(v1alpha2.ModelNameCollision), fmt.Sprintf(
				"%s also serves %q, so requests by that name may go there; rename one, or give both the same router.route.group", first.Name, plain[i])))
			return nil
		}
	}
	return nil
}
