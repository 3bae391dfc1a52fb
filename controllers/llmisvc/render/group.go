package render

import (
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
)

// MaxMembers is the most backends that Gateway API allows in a rule.
const MaxMembers = 16

// A Member is a service that gets a share of its group's requests.
type Member struct {
	Weight int32
	// Backend takes completions, and Service all else. TLS is whether that speaks HTTPS.
	Backend gatewayv1.BackendObjectReference
	Service string
	TLS     bool
}

// Share divides between members what the route would send to the service, apart from requests for the service's own path.
// With no members, it leaves those requests to other routes.
func (res *Resolved) Share(route *gatewayv1.HTTPRoute, group string, members []Member, gateways Gateways) {
	route.Labels[v1alpha2.RoutingGroupLabel] = group
	all := route.Spec.Rules
	route.Spec.Rules = nil
	for _, rule := range all {
		own := slices.IndexFunc(rule.BackendRefs, func(b gatewayv1.HTTPBackendRef) bool {
			return string(b.Name) == res.ServiceName() || (isPool(&b.BackendObjectReference) && string(b.Name) == res.PoolName())
		})
		if own < 0 || slices.ContainsFunc(rule.Matches, func(m gatewayv1.HTTPRouteMatch) bool { return strings.HasPrefix(pathOf(m)+"/", res.OwnPath()+"/") }) {
			route.Spec.Rules = append(route.Spec.Rules, rule)
			continue
		}
		// Without a pool of its own, the service cannot tell completions by their backend.
		template := rule.BackendRefs[own]
		completions := isPool(&template.BackendObjectReference) || (compose.Scheduler(res.Spec) == nil && !reachesAll(rule))
		rule.BackendRefs = nil
		for _, m := range members {
			ref := *template.DeepCopy()
			ref.BackendObjectReference, ref.Weight = m.backend(completions, gateways), &m.Weight
			rule.BackendRefs = append(rule.BackendRefs, ref)
		}
		if len(members) > 0 {
			route.Spec.Rules = append(route.Spec.Rules, rule)
		}
	}
}

func (m Member) backend(completions bool, gateways Gateways) gatewayv1.BackendObjectReference {
	if completions && isPool(&m.Backend) {
		return m.Backend
	}
	service := backend("", "Service", m.Service)
	if gateways.Literal {
		service.Port = new(truePort(m.TLS))
	}
	return service
}
