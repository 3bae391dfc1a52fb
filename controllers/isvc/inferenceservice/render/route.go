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
	for i, host := range hosts.Service {
		name := p.Service.Name
		if i > 0 {
			name = names.Label(name, fmt.Sprintf("-domain-%d", i))
		}
		add(name, host, p.Entry())
	}
	for _, c := range p.Components {
		if host := hosts.Components[c.Type]; host != "" {
			add(c.Meta.Name, host, c)
		}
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
