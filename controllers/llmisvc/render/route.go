package render

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// migratedAnnotation is on a route that has moved to the newer InferencePool for good.
const migratedAnnotation = "serving.kserve.io/inference-pool-migrated"

const (
	routeSuffix = "-kserve-route"
	poolKind    = "InferencePool"
)

// attachRoute has gateway.refs take the place of the preset's parent.
func (res *Resolved) attachRoute() {
	route, gateways := rules.HTTP(res.Spec).Spec, rules.Gateways(res.Spec)
	if route == nil || len(gateways) == 0 {
		return
	}
	route.ParentRefs = nil
	for i := range gateways {
		g := &gateways[i]
		g.Namespace = cmp.Or(g.Namespace, gatewayv1.Namespace(res.Service.Namespace))
		route.ParentRefs = append(route.ParentRefs, gatewayv1.ParentReference{
			Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind("Gateway")), Namespace: &g.Namespace, Name: g.Name, SectionName: g.SectionName,
		})
	}
}

// RouteName is the name of the route that the service makes.
func (res *Resolved) RouteName() string { return res.name(routeSuffix) }

// Gateways says what is known of those that a route attaches to. Each field is true if it holds for any.
type Gateways struct {
	// Literal ones take a port's name at its word.
	Literal bool
	// NoTimeouts is for those that refuse a rule with timeouts.
	NoTimeouts bool
	// NoModelRouting is for those that have opted out of routing by a model's name.
	NoModelRouting bool
}

// HTTPRoute returns the service's own route as its spec has it, or nil. Live is the stored one, which may be empty.
func (res *Resolved) HTTPRoute(live *gatewayv1.HTTPRoute, gateways Gateways) *gatewayv1.HTTPRoute {
	spec := rules.HTTP(res.Spec).Spec
	if spec == nil {
		return nil
	}
	route := &gatewayv1.HTTPRoute{ObjectMeta: res.meta(res.RouteName(), "router"), Spec: *spec.DeepCopy()}
	if res.Scheduler != nil && res.Pools && hasMigrated(live) {
		route.Annotations = map[string]string{migratedAnnotation: "v1"}
	}
	route.Spec.Rules = res.routeByName(route.Spec.Rules, gateways)
	for i := range route.Spec.Rules {
		rule := &route.Spec.Rules[i]
		if !res.HasOwnRules && (gateways.NoTimeouts || bool(res.Settings.Ingress.DisableHTTPRouteTimeout)) {
			rule.Timeouts = nil
		}
		for i := range rule.BackendRefs {
			res.pointBackend(&rule.BackendRefs[i].BackendObjectReference, res.Backend(route), gateways)
		}
	}
	return route
}

// Backend returns where the service's route sends completions: to its pool, or without one to its Service.
func (res *Resolved) Backend(route *gatewayv1.HTTPRoute) gatewayv1.BackendObjectReference {
	if compose.Scheduler(res.Spec) == nil {
		return backend("", "Service", res.ServiceName())
	} else if route.Annotations[migratedAnnotation] != "" {
		return backend(inferencev1.GroupName, poolKind, res.PoolName())
	}
	return backend(res.poolGroup(), poolKind, res.PoolName())
}

func backend(group, kind, name string) gatewayv1.BackendObjectReference {
	return gatewayv1.BackendObjectReference{
		Group: new(gatewayv1.Group(group)), Kind: new(gatewayv1.Kind(kind)), Name: gatewayv1.ObjectName(name), Port: new(int32(serverPort)),
	}
}

func isPool(b *gatewayv1.BackendObjectReference) bool { return ptr.Deref(b.Kind, "") == poolKind }

// pointBackend puts own in the place of the pool that presets name.
func (res *Resolved) pointBackend(b *gatewayv1.BackendObjectReference, own gatewayv1.BackendObjectReference, gateways Gateways) {
	if isPool(b) && string(b.Name) == res.name("-inference-pool") {
		if b.Group, b.Kind, b.Name = own.Group, own.Kind, own.Name; !isPool(b) {
			b.Port = cmp.Or(b.Port, own.Port)
		}
	}
	if gateways.Literal && string(b.Name) == res.ServiceName() && ptr.Deref(b.Port, 0) == serverPort {
		b.Port = new(truePort(res.TLS))
	}
}

// hasMigrated reports whether one of the route's Gateways has refused the older pool, or has answered for the newer one.
func hasMigrated(live *gatewayv1.HTTPRoute) bool {
	return live.Annotations[migratedAnnotation] == "v1" || slices.ContainsFunc(live.Status.Parents, func(parent gatewayv1.RouteParentStatus) bool {
		resolved := meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionResolvedRefs))
		switch {
		case resolved == nil || !slices.ContainsFunc(live.Spec.ParentRefs, func(ref gatewayv1.ParentReference) bool { return ref.Name == parent.ParentRef.Name }):
			return false
		case leadsToPool(live, thirdparty.AlphaPoolGroup):
			return resolved.Status == metav1.ConditionFalse && resolved.Reason == string(gatewayv1.RouteReasonInvalidKind)
		}
		return leadsToPool(live, inferencev1.GroupName) && resolved.Reason != string(gatewayv1.RouteReasonInvalidKind)
	})
}

func leadsToPool(route *gatewayv1.HTTPRoute, group gatewayv1.Group) bool {
	return slices.ContainsFunc(route.Spec.Rules, func(rule gatewayv1.HTTPRouteRule) bool {
		return slices.ContainsFunc(rule.BackendRefs, func(b gatewayv1.HTTPBackendRef) bool { return ptr.Deref(b.Group, "") == group })
	})
}
