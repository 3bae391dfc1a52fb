package render

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/activation"
	"github.com/berth-serving/berth/internal/addons"
	"github.com/berth-serving/berth/internal/names"
)

const routeTimeoutAnnotation = "haproxy.router.openshift.io/timeout"

// Routes returns an OpenShift Route for each of the service's hosts and each component.
func (p *Plan) Routes(hosts Hosts, services Services) (routes []*addons.Route) {
	add := func(name, host string, to *Component) {
		route := &addons.Route{ObjectMeta: p.routeMeta(name, p.withhold(p.labels), p.propagated()), Spec: addons.RouteSpec{
			Host: host,
			To:   addons.RouteTarget{Kind: "Service", Name: to.Meta.Name},
			Port: routePort(services[to.Type]),
		}}
		if p.Settings.Ingress.URLScheme == "https" {
			route.Spec.TLS = &addons.RouteTLS{Termination: "edge", Insecure: "Redirect"}
		}
		if to.TimeoutSeconds != nil || (to.wakeSeconds() > 0 && route.Annotations[routeTimeoutAnnotation] == "") {
			route.Annotations[routeTimeoutAnnotation] = fmt.Sprintf("%ds", to.routeTimeout())
		}
		routes = append(routes, route)
	}
	add(p.Service.Name, hosts.Service[0], p.Entry())
	for i, host := range hosts.Service[1:] {
		add(names.Label(p.Service.Name, fmt.Sprintf("-domain-%d", i+1)), host, p.Entry())
	}
	for _, c := range p.Components {
		add(c.Meta.Name, hosts.Components[c.Type], c)
	}
	return routes
}

// routePort goes by name while the activator may be in the path, since that has ports of its own.
// A port without a name is the Service's only one.
func routePort(s *corev1.Service) addons.RoutePort {
	switch first := s.Spec.Ports[0]; {
	case s.Labels[activation.Label] != activation.RoleFront:
		return addons.RoutePort{TargetPort: first.TargetPort}
	case first.Name != "":
		return addons.RoutePort{TargetPort: intstr.FromString(first.Name)}
	}
	return addons.RoutePort{}
}
