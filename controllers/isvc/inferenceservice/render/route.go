package render

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

const routeTimeoutAnnotation = "haproxy.router.openshift.io/timeout"

// Routes returns an OpenShift Route for each of the service's hosts and each component.
func (res *Resolved) Routes(hosts Hosts, services Services) (routes []*thirdparty.Route) {
	add := func(name, host string, to *Component) {
		route := &thirdparty.Route{ObjectMeta: res.routeMeta(name, res.withhold(res.labels), res.propagated()), Spec: thirdparty.RouteSpec{
			Host: host,
			To:   thirdparty.RouteTarget{Kind: "Service", Name: to.routedService()},
			Port: routePort(services[to.Type]),
		}}
		if res.Settings.Ingress.URLScheme == "https" {
			route.Spec.TLS = &thirdparty.RouteTLS{Termination: "edge", Insecure: "Redirect"}
		}
		if to.TimeoutSeconds != nil || (to.wakeSeconds() > 0 && route.Annotations[routeTimeoutAnnotation] == "") {
			route.Annotations[routeTimeoutAnnotation] = fmt.Sprintf("%ds", to.routeTimeout())
		}
		routes = append(routes, route)
	}
	for i, host := range hosts.Service {
		name := res.Service.Name
		if i > 0 {
			name = names.Label(name, fmt.Sprintf("-domain-%d", i))
		}
		add(name, host, res.Entry())
	}
	for _, c := range res.Components {
		if host := hosts.Components[c.Type]; host != "" {
			add(c.routeName(), host, c)
		}
	}
	return routes
}

// routePort goes by name while the activator may be in the path, since that has ports of its own.
// A port without a name is the Service's only one.
func routePort(s *corev1.Service) thirdparty.RoutePort {
	switch first := s.Spec.Ports[0]; {
	case s.Labels[activation.Label] != activation.RoleFront:
		return thirdparty.RoutePort{TargetPort: first.TargetPort}
	case first.Name != "":
		return thirdparty.RoutePort{TargetPort: intstr.FromString(first.Name)}
	}
	return thirdparty.RoutePort{}
}
