package render

import (
	"fmt"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The limits of one HTTPRoute in Gateway API.
const (
	maxRules        = 16
	maxRuleMatches  = 64
	maxRouteMatches = 127
)

// Published returns the routes to write for the result of HTTPRoute. They reach only the public
// paths, unless the owner wrote the rules. The first has the route's name.
func (res *Resolved) Published(whole *gatewayv1.HTTPRoute) (routes []*gatewayv1.HTTPRoute) {
	rules, empty := whole.Spec.DeepCopy().Rules, *whole
	if empty.Spec.Rules = nil; !res.HasOwnRules {
		rules = narrow(rules, res.publicPaths())
	}
	routes = append(routes, empty.DeepCopy())
	matches := 0
	for _, rule := range splitRules(rules) {
		last, size := routes[len(routes)-1], max(len(rule.Matches), 1)
		if matches += size; len(last.Spec.Rules) == maxRules || matches > maxRouteMatches {
			last, matches = empty.DeepCopy(), size
			last.Name = res.name(fmt.Sprint(routeSuffix, "-", len(routes)+1))
			routes = append(routes, last)
		}
		last.Spec.Rules = append(last.Spec.Rules, rule)
	}
	return routes
}

// splitRules repeats a rule that has too many matches. The first part keeps its name.
func splitRules(rules []gatewayv1.HTTPRouteRule) (split []gatewayv1.HTTPRouteRule) {
	for _, rule := range rules {
		if len(rule.Matches) == 0 {
			split = append(split, rule)
		}
		limit := maxRuleMatches
		if prefixRewrite(rule) != nil {
			limit = 1
		}
		for rule.Matches = range slices.Chunk(rule.Matches, limit) {
			split, rule.Name = append(split, rule), nil
		}
	}
	return split
}
