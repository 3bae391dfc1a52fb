package render

import (
	"cmp"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// migratedAnnotation is on a route that has moved to the newer InferencePool for good.
const migratedAnnotation = "serving.kserve.io/inference-pool-migrated"

const routeSuffix = "-kserve-route"

// attachRoute has gateway.refs take the place of the preset's parent.
func (p *Plan) attachRoute() {
	route, gateways := rules.HTTP(p.Spec).Spec, rules.Gateways(p.Spec)
	if route == nil || len(gateways) == 0 {
		return
	}
	route.ParentRefs = nil
	for i := range gateways {
		g := &gateways[i]
		g.Namespace = cmp.Or(g.Namespace, gatewayv1.Namespace(p.Service.Namespace))
		route.ParentRefs = append(route.ParentRefs, gatewayv1.ParentReference{
			Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind("Gateway")), Namespace: &g.Namespace, Name: g.Name, SectionName: g.SectionName,
		})
	}
}

// RouteName is the name of the route that the service makes.
func (p *Plan) RouteName() string { return p.name(routeSuffix) }

// maxRules is the most that Gateway API allows in one HTTPRoute.
const maxRules = 16

// Published returns the routes to write for the result of HTTPRoute. They reach only the public
// paths, unless the owner wrote the rules. The first has the route's name.
func (p *Plan) Published(route *gatewayv1.HTTPRoute) (routes []*gatewayv1.HTTPRoute) {
	if p.HasOwnRules || len(route.Spec.Rules) == 0 {
		return []*gatewayv1.HTTPRoute{route.DeepCopy()}
	}
	for rules := range slices.Chunk(narrow(route.Spec.Rules, p.publicPaths()), maxRules) {
		part := route.DeepCopy()
		if part.Spec.Rules = rules; len(routes) > 0 {
			part.Name = p.name(fmt.Sprint(routeSuffix, "-", len(routes)+1))
		}
		routes = append(routes, part)
	}
	return routes
}

// HTTPRoute returns the service's own route as its spec has it, or nil. Live is the stored one,
// which may be empty. Literal is for a Gateway that takes a port's name at its word.
func (p *Plan) HTTPRoute(live *gatewayv1.HTTPRoute, literal bool) *gatewayv1.HTTPRoute {
	spec := rules.HTTP(p.Spec).Spec
	if spec == nil {
		return nil
	}
	route := &gatewayv1.HTTPRoute{ObjectMeta: p.meta(p.RouteName(), "router"), Spec: *spec.DeepCopy()}
	group := p.poolGroup()
	if p.Scheduler != nil && p.Pools && hasMigrated(live) {
		group, route.Annotations = inferencev1.GroupName, map[string]string{migratedAnnotation: "v1"}
	}
	for _, rule := range route.Spec.Rules {
		for i := range rule.BackendRefs {
			p.pointBackend(&rule.BackendRefs[i].BackendObjectReference, group, literal)
		}
	}
	return route
}

func (p *Plan) pointBackend(b *gatewayv1.BackendObjectReference, poolGroup string, literal bool) {
	service := gatewayv1.ObjectName(p.ServiceName())
	if ptr.Deref(b.Kind, "") == "InferencePool" && string(b.Name) == p.name("-inference-pool") {
		switch {
		case compose.Scheduler(p.Spec) == nil:
			b.Group, b.Kind, b.Name = new(gatewayv1.Group("")), new(gatewayv1.Kind("Service")), service
			b.Port = cmp.Or(b.Port, new(int32(serverPort)))
		case p.Scheduler == nil:
			b.Name = gatewayv1.ObjectName(p.PoolName())
		default:
			b.Group = new(gatewayv1.Group(poolGroup))
		}
	}
	if literal && b.Name == service && ptr.Deref(b.Port, 0) == serverPort {
		b.Port = new(p.truePort())
	}
}

// hasMigrated reports whether the route's Gateway has refused the older pool, or has answered for the newer one.
func hasMigrated(live *gatewayv1.HTTPRoute) bool {
	if live.Annotations[migratedAnnotation] == "v1" || len(live.Status.Parents) == 0 {
		return live.Annotations[migratedAnnotation] == "v1"
	}
	resolved := meta.FindStatusCondition(live.Status.Parents[0].Conditions, string(gatewayv1.RouteConditionResolvedRefs))
	switch {
	case resolved == nil:
		return false
	case leadsToPool(live, thirdparty.AlphaPoolGroup):
		return resolved.Status == metav1.ConditionFalse && resolved.Reason == string(gatewayv1.RouteReasonInvalidKind)
	}
	return leadsToPool(live, inferencev1.GroupName) && resolved.Reason != string(gatewayv1.RouteReasonInvalidKind)
}

func leadsToPool(route *gatewayv1.HTTPRoute, group gatewayv1.Group) bool {
	return slices.ContainsFunc(route.Spec.Rules, func(rule gatewayv1.HTTPRouteRule) bool {
		return slices.ContainsFunc(rule.BackendRefs, func(b gatewayv1.HTTPBackendRef) bool { return ptr.Deref(b.Group, "") == group })
	})
}

// IngressHosts returns the hosts of the service's own Ingress. It has them to itself, since an
// Ingress cannot rewrite a path in any portable way.
func (p *Plan) IngressHosts() (hosts []string, _ error) {
	svc, cfg := p.Service, p.Settings.Ingress
	for _, domain := range slices.Compact(append([]string{cfg.Domain}, cfg.AdditionalDomains...)) {
		host, err := cfg.Host(placeholder.Values{Name: svc.Name, Namespace: svc.Namespace, Labels: svc.Labels, Annotations: svc.Annotations}, domain)
		if err != nil {
			return nil, failure.Stall(apply.ReasonRejected, "the setting ingress.domainTemplate gives this service no host: %v", err)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// Ingress returns the service's own Ingress, which leads from hosts to the public paths.
func (p *Plan) Ingress(hosts []string) *networkingv1.Ingress {
	cfg := p.Settings.Ingress
	ingress := &networkingv1.Ingress{ObjectMeta: p.meta(p.name("-kserve-ingress"), "router")}
	if cfg.ClassName != "" {
		ingress.Spec.IngressClassName = &cfg.ClassName
	}
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: p.ServiceName(), Port: networkingv1.ServiceBackendPort{Number: p.truePort()}}}
	paths := &networkingv1.HTTPIngressRuleValue{}
	for _, path := range p.publicPaths() {
		paths.Paths = append(paths.Paths, networkingv1.HTTPIngressPath{Path: path, PathType: new(networkingv1.PathTypePrefix), Backend: backend})
	}
	for _, host := range hosts {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}})
	}
	return ingress
}
