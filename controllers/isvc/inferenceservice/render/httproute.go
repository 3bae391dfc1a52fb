package render

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
)

const (
	explainPattern = `^/v1/models/[\w-]+:explain$`
	grpcPattern    = `^/inference\.GRPCInferenceService/.*$`
	anyPattern     = `^/.*$`

	nameHeader      = "KServe-Isvc-Name"
	namespaceHeader = "KServe-Isvc-Namespace"

	defaultTimeoutSeconds = 60
)

// Services holds each component's Service.
type Services = map[v1beta1.ComponentType]*corev1.Service

// HTTPRoutes returns a route for each component, one for the service, and one for its path if it has one.
func (res *Resolved) HTTPRoutes(hosts Hosts, services Services) (routes []*gatewayv1.HTTPRoute) {
	for _, c := range res.Components {
		if host := hosts.Components[c.Type]; host != "" {
			routes = append(routes, res.httpRoute(c.routeName(), []string{host}, c.rules(services[c.Type])))
		}
	}
	entry, explainer := res.Entry(), res.Component(v1beta1.ExplainerComponent)
	var rules []gatewayv1.HTTPRouteRule
	if explainer != nil {
		rules = append(rules, explainer.rule(gatewayv1.PathMatchRegularExpression, explainPattern, servicePort))
	}
	if len(hosts.Service) > 0 { // A route without hosts would answer to all.
		routes = append(routes, res.httpRoute(res.Service.Name, hosts.Service, append(rules, entry.rules(services[entry.Type])...)))
	}
	if hosts.Path != "" {
		// All services share these hosts, so this route cannot have the other's catch-all rule.
		routes = append(routes, res.httpRoute(names.Label(res.Service.Name, "-path"), res.domains(), res.pathRules(hosts.Path)))
	}
	return routes
}

func (res *Resolved) httpRoute(name string, hosts []string, rules []gatewayv1.HTTPRouteRule) *gatewayv1.HTTPRoute {
	gateway := res.Settings.Ingress.GatewayKey()
	route := &gatewayv1.HTTPRoute{ObjectMeta: res.routeMeta(name, res.withhold(res.labels), res.propagated())}
	route.Spec.Rules = rules
	route.Spec.ParentRefs = []gatewayv1.ParentReference{{
		Group:     new(gatewayv1.Group(gatewayv1.GroupName)),
		Kind:      new(gatewayv1.Kind("Gateway")),
		Namespace: new(gatewayv1.Namespace(gateway.Namespace)),
		Name:      gatewayv1.ObjectName(gateway.Name),
	}}
	for _, host := range hosts {
		route.Spec.Hostnames = append(route.Spec.Hostnames, gatewayv1.Hostname(host))
	}
	return route
}

// rules sends everything to c. If its Service has both kinds of port, gRPC goes to its own.
func (c *Component) rules(s *corev1.Service) []gatewayv1.HTTPRouteRule {
	isGRPC := func(p corev1.ServicePort) bool { return ptr.Deref(p.AppProtocol, "") == h2c }
	grpc := slices.IndexFunc(s.Spec.Ports, isGRPC)
	rest := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return !isGRPC(p) })
	if grpc < 0 || rest < 0 {
		return []gatewayv1.HTTPRouteRule{c.rule(gatewayv1.PathMatchRegularExpression, anyPattern, servicePort)}
	}
	grpcRule := c.rule(gatewayv1.PathMatchRegularExpression, grpcPattern, s.Spec.Ports[grpc].Port)
	grpcRule.Matches[0].Headers = []gatewayv1.HTTPHeaderMatch{{
		Type: new(gatewayv1.HeaderMatchRegularExpression), Name: "content-type", Value: "^application/grpc.*",
	}}
	return []gatewayv1.HTTPRouteRule{grpcRule, c.rule(gatewayv1.PathMatchRegularExpression, anyPattern, s.Spec.Ports[rest].Port)}
}

// pathRules take the prefix off, since the server knows nothing of it.
func (res *Resolved) pathRules(prefix string) (rules []gatewayv1.HTTPRouteRule) {
	add := func(rule gatewayv1.HTTPRouteRule, path gatewayv1.HTTPPathModifier) {
		rule.Filters = append(rule.Filters, gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterURLRewrite, URLRewrite: &gatewayv1.HTTPURLRewriteFilter{Path: &path},
		})
		rules = append(rules, rule)
	}
	if explainer := res.Component(v1beta1.ExplainerComponent); explainer != nil {
		explain := "/v1/models/" + res.Service.Name + ":explain"
		add(explainer.rule(gatewayv1.PathMatchExact, prefix+explain, servicePort),
			gatewayv1.HTTPPathModifier{Type: gatewayv1.FullPathHTTPPathModifier, ReplaceFullPath: &explain})
	}
	add(res.Entry().rule(gatewayv1.PathMatchPathPrefix, prefix, servicePort),
		gatewayv1.HTTPPathModifier{Type: gatewayv1.PrefixMatchHTTPPathModifier, ReplacePrefixMatch: new("/")})
	return rules
}

func (c *Component) rule(match gatewayv1.PathMatchType, path string, port int32) gatewayv1.HTTPRouteRule {
	svc := c.Resolved.Service
	rule := gatewayv1.HTTPRouteRule{
		Matches: []gatewayv1.HTTPRouteMatch{{Path: &gatewayv1.HTTPPathMatch{Type: &match, Value: &path}}},
		Filters: []gatewayv1.HTTPRouteFilter{{
			Type: gatewayv1.HTTPRouteFilterRequestHeaderModifier,
			RequestHeaderModifier: &gatewayv1.HTTPHeaderFilter{Set: []gatewayv1.HTTPHeader{
				{Name: nameHeader, Value: svc.Name}, {Name: namespaceHeader, Value: svc.Namespace},
			}},
		}},
		BackendRefs: c.backends(port),
	}
	if !c.Resolved.Settings.Ingress.DisableHTTPRouteTimeout {
		rule.Timeouts = &gatewayv1.HTTPRouteTimeouts{Request: new(duration(c.routeTimeout()))}
	}
	return rule
}

// routeTimeout returns the seconds after which a route gives up on a request to the component.
func (c *Component) routeTimeout() int64 {
	return ptr.Deref(c.TimeoutSeconds, defaultTimeoutSeconds+c.wakeSeconds())
}

// wakeSeconds is the longest that a request waits for pods to wake. A transformer or an explainer
// wakes first, and then calls the predictor.
func (c *Component) wakeSeconds() int64 {
	wait := c.Traffic.WakeTimeout
	if predictor := c.Resolved.Component(v1beta1.PredictorComponent); predictor != nil && predictor != c {
		wait += predictor.Traffic.WakeTimeout
	}
	return int64(math.Ceil(wait.Seconds()))
}

// duration keeps to Gateway API's limit of five digits for each unit.
func duration(seconds int64) gatewayv1.Duration {
	const most = 99999
	if seconds > most {
		return gatewayv1.Duration(fmt.Sprintf("%dh%ds", min(seconds/3600, most), seconds%3600))
	}
	return gatewayv1.Duration(fmt.Sprintf("%ds", seconds))
}

// backends leads to the component's Service, or with a split to each of that one's which has the port.
func (c *Component) backends(port int32) []gatewayv1.HTTPBackendRef {
	to := func(service string, weight *int32) gatewayv1.HTTPBackendRef {
		return gatewayv1.HTTPBackendRef{BackendRef: gatewayv1.BackendRef{Weight: weight, BackendObjectReference: gatewayv1.BackendObjectReference{
			Name: gatewayv1.ObjectName(service), Namespace: new(gatewayv1.Namespace(c.Meta.Namespace)), Port: &port,
		}}}
	}
	var canaries []gatewayv1.HTTPBackendRef
	left := int32(100)
	for i, b := range c.Traffic.Split {
		if i > 0 && slices.ContainsFunc(b.Service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }) {
			canaries, left = append(canaries, to(b.Service.Name, new(int32(b.Percent)))), left-int32(b.Percent)
		}
	}
	if len(canaries) == 0 {
		return []gatewayv1.HTTPBackendRef{to(c.Meta.Name, nil)}
	}
	return slices.Insert(canaries, 0, to(c.Traffic.Split[0].Service.Name, &left))
}
