package render

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// OwnPath starts the paths that reach this service and no other.
func (res *Resolved) OwnPath() string { return "/" + res.Service.Namespace + "/" + res.Service.Name }

// qualified returns the name of a model or an adapter that no other namespace can have.
func (res *Resolved) qualified(name string) string {
	return offer.Qualify(res.Service.Namespace, name)
}

// Models returns the names of the model and then of its adapters, and the qualified form of each.
func (res *Resolved) Models() (plain, qualified []string) {
	plain = []string{*res.Spec.Model.Name}
	for _, a := range res.adapters() {
		plain = append(plain, a.name)
	}
	for _, name := range plain {
		qualified = append(qualified, res.qualified(name))
	}
	return plain, qualified
}

// routesByName reports whether the route may match on the header with a model's name.
func (res *Resolved) routesByName(gateways Gateways) bool {
	// KServe's older presets lack the annotation, and an owner's rules have matched on headers since before it.
	given, isSet := res.Spec.Annotations[v1alpha2.ModelRoutingAnnotation]
	wanted := strings.EqualFold(strings.TrimSpace(given), "true") || (!isSet && res.HasOwnRules)
	mode := res.Settings.Ingress.ModelRouting
	return wanted && mode != settings.ModelRoutingDisabled && (mode == settings.ModelRoutingForced || !gateways.NoModelRouting)
}

// routeByName repeats each match on the model's header for every adapter, or removes it if that routing is off.
// A preset's matches also go if the model's name cannot be part of a route.
func (res *Resolved) routeByName(all []gatewayv1.HTTPRouteRule, gateways Gateways) (kept []gatewayv1.HTTPRouteRule) {
	on, unroutable := res.routesByName(gateways), !res.HasOwnRules && !rules.IsRoutable(*res.Spec.Model.Name)
	for _, rule := range all {
		matchesAll := len(rule.Matches) == 0
		rule.Matches = slices.DeleteFunc(rule.Matches, func(m gatewayv1.HTTPRouteMatch) bool {
			byHeader := res.modelHeader(m) >= 0
			return (byHeader && !on) || (unroutable && (byHeader || strings.HasPrefix(pathOf(m), "/"+res.qualified(""))))
		})
		for _, match := range slices.Clone(rule.Matches) {
			rule.Matches = append(rule.Matches, res.forAdapters(match, rule.Matches)...)
		}
		if matchesAll || len(rule.Matches) > 0 {
			kept = append(kept, rule)
		}
	}
	return kept
}

// forAdapters returns a copy of a match on the model's header for each adapter, apart from those that are known.
func (res *Resolved) forAdapters(match gatewayv1.HTTPRouteMatch, known []gatewayv1.HTTPRouteMatch) (copies []gatewayv1.HTTPRouteMatch) {
	at := res.modelHeader(match)
	if at < 0 {
		return nil
	}
	plain, _ := res.Models()
	for _, name := range slices.Sorted(slices.Values(plain[1:])) {
		one := *match.DeepCopy()
		one.Headers[at].Value = res.qualified(name)
		if rules.IsRoutable(name) && !slices.ContainsFunc(known, func(m gatewayv1.HTTPRouteMatch) bool { return reflect.DeepEqual(m, one) }) {
			copies = append(copies, one)
		}
	}
	return copies
}

// modelHeader returns the index of the header with a model's name in a match, or -1.
func (res *Resolved) modelHeader(match gatewayv1.HTTPRouteMatch) int {
	return slices.IndexFunc(match.Headers, func(h gatewayv1.HTTPHeaderMatch) bool {
		return strings.EqualFold(string(h.Name), res.Settings.Ingress.ModelHeader)
	})
}

func pathOf(match gatewayv1.HTTPRouteMatch) string {
	return ptr.Deref(ptr.Deref(match.Path, gatewayv1.HTTPPathMatch{}).Value, "/")
}
