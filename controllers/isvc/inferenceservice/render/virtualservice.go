package render

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// KnativeHosts derives the service's public names from the host that Knative gave its entry.
// Domains are those that Knative knows. An internal service has no names.
func (p *Plan) KnativeHosts(entryHost string, domains []string) (hosts Hosts, err error) {
	main := strings.Replace(entryHost, p.Entry().Meta.Name, p.Service.Name, 1)
	if !p.IsPublic() || main == p.ClusterHost(p.Service.Name) {
		return hosts, nil
	}
	hosts.Service = []string{main}
	// The longest domain that the host ends in is the one that Knative used.
	domains = slices.SortedFunc(slices.Values(append(domains, p.Settings.Ingress.Domain)), func(a, b string) int { return len(b) - len(a) })
	if i := slices.IndexFunc(domains, func(d string) bool { return strings.HasSuffix(main, "."+d) }); i >= 0 {
		for _, additional := range p.Settings.Ingress.AdditionalDomains {
			if host := strings.TrimSuffix(main, domains[i]) + additional; !slices.Contains(hosts.Service, host) {
				hosts.Service = append(hosts.Service, host)
			}
		}
	}
	hosts.Path, err = p.path()
	return hosts, err
}

// ExternalName returns the Service that gives the service's own name an address in the cluster.
func (p *Plan) ExternalName() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: p.routeMeta(p.Service.Name, nil, nil),
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: p.Settings.Ingress.LocalGatewayService},
	}
}

// VirtualService returns the routes from the service's names to its Knative Services.
func (p *Plan) VirtualService(hosts Hosts) *thirdparty.VirtualService {
	cfg, local := p.Settings.Ingress, p.ClusterHost(p.Service.Name)
	v := &thirdparty.VirtualService{ObjectMeta: p.routeMeta(p.Service.Name, p.labels, p.propagated())}
	v.Spec.Hosts, v.Spec.Gateways = append([]string{local}, hosts.Service...), []string{cfg.LocalGateway, "mesh"}
	matches := func(uri thirdparty.StringMatch) []thirdparty.IstioMatch {
		return append([]thirdparty.IstioMatch{istioMatch(local, uri, cfg.LocalGateway, "mesh")}, p.publicMatches(hosts.Service, uri)...)
	}
	explainer := p.Component(v1beta1.ExplainerComponent)
	if explainer != nil {
		v.Spec.HTTP = append(v.Spec.HTTP, explainer.istioRoute(matches(thirdparty.StringMatch{Regex: explainPattern}), nil))
	}
	v.Spec.HTTP = append(v.Spec.HTTP, p.Entry().istioRoute(matches(thirdparty.StringMatch{}), nil))
	if len(hosts.Service) > 0 {
		v.Spec.Gateways = append(v.Spec.Gateways, cfg.IstioGateway)
	}
	if hosts.Path == "" {
		return v
	}

	v.Spec.Hosts = append(v.Spec.Hosts, p.domains()...)
	if explainer != nil {
		pattern := "^" + regexp.QuoteMeta(hosts.Path) + `(/v1/models/[\w-]+:explain)$`
		v.Spec.HTTP = append(v.Spec.HTTP, explainer.istioRoute(p.publicMatches(p.domains(), thirdparty.StringMatch{Regex: pattern}),
			&thirdparty.IstioRewrite{Regex: &thirdparty.RegexRewrite{Match: pattern, Rewrite: `\1`}}))
	}
	v.Spec.HTTP = append(v.Spec.HTTP, p.Entry().istioRoute(
		p.publicMatches(p.domains(), thirdparty.StringMatch{Prefix: hosts.Path + "/"}, thirdparty.StringMatch{Exact: hosts.Path}), &thirdparty.IstioRewrite{URI: "/"}))
	return v
}

func (p *Plan) publicMatches(hosts []string, uris ...thirdparty.StringMatch) (matches []thirdparty.IstioMatch) {
	for _, host := range hosts {
		for _, uri := range uris {
			matches = append(matches, istioMatch(host, uri, p.Settings.Ingress.IstioGateway))
		}
	}
	return matches
}

func istioMatch(host string, uri thirdparty.StringMatch, gateways ...string) thirdparty.IstioMatch {
	return thirdparty.IstioMatch{Authority: thirdparty.StringMatch{Regex: "^" + regexp.QuoteMeta(host) + `(?::\d{1,5})?$`}, URI: uri, Gateways: gateways}
}

// istioRoute sends requests back to Knative's local gateway, under the component's name.
func (c *Component) istioRoute(matches []thirdparty.IstioMatch, rewrite *thirdparty.IstioRewrite) thirdparty.IstioRoute {
	cfg, svc := c.Plan.Settings.Ingress, c.Plan.Service
	return thirdparty.IstioRoute{
		Match:   matches,
		Rewrite: rewrite,
		Headers: thirdparty.IstioHeaders{Request: thirdparty.HeaderEdits{Set: map[string]string{
			"Host": c.Plan.ClusterHost(c.Meta.Name), nameHeader: svc.Name, namespaceHeader: svc.Namespace,
		}}},
		Route: []thirdparty.IstioDestination{{Weight: 100, Destination: thirdparty.IstioHost{
			Host: cmp.Or(cfg.KnativeLocalGatewayService, cfg.LocalGatewayService), Port: thirdparty.IstioPort{Number: servicePort},
		}}},
	}
}
