package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/internal/contract/activation"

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

// maxRules is the most that Gateway API allows in one HTTPRoute.
const maxRules = 16

// Published returns the routes to write for the result of HTTPRoute. They reach only the public
// paths, unless the owner wrote the rules. The first has the route's name.
func (res *Resolved) Published(route *gatewayv1.HTTPRoute) (routes []*gatewayv1.HTTPRoute) {
	if res.HasOwnRules || len(route.Spec.Rules) == 0 {
		return []*gatewayv1.HTTPRoute{route.DeepCopy()}
	}
	for rules := range slices.Chunk(narrow(route.Spec.Rules, res.publicPaths()), maxRules) {
		part := route.DeepCopy()
		if part.Spec.Rules = rules; len(routes) > 0 {
			part.Name = res.name(fmt.Sprint(routeSuffix, "-", len(routes)+1))
		}
		routes = append(routes, part)
	}
	return routes
}

// HTTPRoute returns the service's own route as its spec has it, or nil. Live is the stored one,
// which may be empty. Literal is for a Gateway that takes a port's name at its word.
func (res *Resolved) HTTPRoute(live *gatewayv1.HTTPRoute, literal bool) *gatewayv1.HTTPRoute {
	spec := rules.HTTP(res.Spec).Spec
	if spec == nil {
		return nil
	}
	route := &gatewayv1.HTTPRoute{ObjectMeta: res.meta(res.RouteName(), "router"), Spec: *spec.DeepCopy()}
	group := res.poolGroup()
	if res.Scheduler != nil && res.Pools && hasMigrated(live) {
		group, route.Annotations = inferencev1.GroupName, map[string]string{migratedAnnotation: "v1"}
	}
	for _, rule := range route.Spec.Rules {
		for i := range rule.BackendRefs {
			res.pointBackend(&rule.BackendRefs[i].BackendObjectReference, group, literal)
		}
	}
	return route
}

func (res *Resolved) pointBackend(b *gatewayv1.BackendObjectReference, poolGroup string, literal bool) {
	service := gatewayv1.ObjectName(res.ServiceName())
	if ptr.Deref(b.Kind, "") == "InferencePool" && string(b.Name) == res.name("-inference-pool") {
		switch {
		case compose.Scheduler(res.Spec) == nil:
			b.Group, b.Kind, b.Name = new(gatewayv1.Group("")), new(gatewayv1.Kind("Service")), service
			b.Port = cmp.Or(b.Port, new(int32(serverPort)))
		case res.Scheduler == nil:
			b.Name = gatewayv1.ObjectName(res.PoolName())
		default:
			b.Group = new(gatewayv1.Group(poolGroup))
		}
	}
	if literal && b.Name == service && ptr.Deref(b.Port, 0) == serverPort {
		b.Port = new(res.truePort())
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
func (res *Resolved) IngressHosts() (hosts []string, _ error) {
	svc, cfg := res.Service, res.Settings.Ingress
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
func (res *Resolved) Ingress(hosts []string, wakeTimeout time.Duration) *networkingv1.Ingress {
	cfg := res.Settings.Ingress
	ingress := &networkingv1.Ingress{ObjectMeta: res.meta(res.name("-kserve-ingress"), "router")}
	if wakeTimeout > 0 {
		ingress.Annotations = labels.Merge(activation.IngressTimeouts(int64((wakeTimeout + time.Minute).Seconds())), ingress.Annotations)
	}
	if cfg.ClassName != "" {
		ingress.Spec.IngressClassName = &cfg.ClassName
	}
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: res.ServiceName(), Port: networkingv1.ServiceBackendPort{Number: res.truePort()}}}
	paths := &networkingv1.HTTPIngressRuleValue{}
	for _, path := range res.publicPaths() {
		paths.Paths = append(paths.Paths, networkingv1.HTTPIngressPath{Path: path, PathType: new(networkingv1.PathTypePrefix), Backend: backend})
	}
	for _, host := range hosts {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}})
	}
	return ingress
}
