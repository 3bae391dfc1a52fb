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
func (res *Resolved) KnativeHosts(entryHost string, domains []string) (hosts Hosts, err error) {
	main := strings.Replace(entryHost, res.Entry().Meta.Name, res.Service.Name, 1)
	if !res.IsPublic() || main == res.ClusterHost(res.Service.Name) {
		return hosts, nil
	}
	hosts.Service = []string{main}
	// The longest domain that the host ends in is the one that Knative used.
	domains = slices.SortedFunc(slices.Values(append(domains, res.Settings.Ingress.Domain)), func(a, b string) int { return len(b) - len(a) })
	if i := slices.IndexFunc(domains, func(d string) bool { return strings.HasSuffix(main, "."+d) }); i >= 0 {
		for _, additional := range res.Settings.Ingress.AdditionalDomains {
			if host := strings.TrimSuffix(main, domains[i]) + additional; !slices.Contains(hosts.Service, host) {
				hosts.Service = append(hosts.Service, host)
			}
		}
	}
	hosts.Path, err = res.path()
	return hosts, err
}

// ExternalName returns the Service that gives the service's own name an address in the cluster.
func (res *Resolved) ExternalName() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: res.routeMeta(res.Service.Name, nil, nil),
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: res.Settings.Ingress.LocalGatewayService},
	}
}

// VirtualService returns the routes from the service's names to its Knative Services.
func (res *Resolved) VirtualService(hosts Hosts) *thirdparty.VirtualService {
	cfg, local := res.Settings.Ingress, res.ClusterHost(res.Service.Name)
	v := &thirdparty.VirtualService{ObjectMeta: res.routeMeta(res.Service.Name, res.labels, res.propagated())}
	v.Spec.Hosts, v.Spec.Gateways = append([]string{local}, hosts.Service...), []string{cfg.LocalGateway, "mesh"}
	matches := func(uri thirdparty.StringMatch) []thirdparty.IstioMatch {
		return append([]thirdparty.IstioMatch{istioMatch(local, uri, cfg.LocalGateway, "mesh")}, res.publicMatches(hosts.Service, uri)...)
	}
	explainer := res.Component(v1beta1.ExplainerComponent)
	if explainer != nil {
		v.Spec.HTTP = append(v.Spec.HTTP, explainer.istioRoute(matches(thirdparty.StringMatch{Regex: explainPattern}), nil))
	}
	v.Spec.HTTP = append(v.Spec.HTTP, res.Entry().istioRoute(matches(thirdparty.StringMatch{}), nil))
	if len(hosts.Service) > 0 {
		v.Spec.Gateways = append(v.Spec.Gateways, cfg.IstioGateway)
	}
	if hosts.Path == "" {
		return v
	}

	v.Spec.Hosts = append(v.Spec.Hosts, res.domains()...)
	if explainer != nil {
		pattern := "^" + regexp.QuoteMeta(hosts.Path) + `(/v1/models/[\w-]+:explain)$`
		v.Spec.HTTP = append(v.Spec.HTTP, explainer.istioRoute(res.publicMatches(res.domains(), thirdparty.StringMatch{Regex: pattern}),
			&thirdparty.IstioRewrite{Regex: &thirdparty.RegexRewrite{Match: pattern, Rewrite: `\1`}}))
	}
	v.Spec.HTTP = append(v.Spec.HTTP, res.Entry().istioRoute(
		res.publicMatches(res.domains(), thirdparty.StringMatch{Prefix: hosts.Path + "/"}, thirdparty.StringMatch{Exact: hosts.Path}), &thirdparty.IstioRewrite{URI: "/"}))
	return v
}

func (res *Resolved) publicMatches(hosts []string, uris ...thirdparty.StringMatch) (matches []thirdparty.IstioMatch) {
	for _, host := range hosts {
		for _, uri := range uris {
			matches = append(matches, istioMatch(host, uri, res.Settings.Ingress.IstioGateway))
		}
	}
	return matches
}

func istioMatch(host string, uri thirdparty.StringMatch, gateways ...string) thirdparty.IstioMatch {
	return thirdparty.IstioMatch{Authority: thirdparty.StringMatch{Regex: "^" + regexp.QuoteMeta(host) + `(?::\d{1,5})?$`}, URI: uri, Gateways: gateways}
}

// istioRoute sends requests back to Knative's local gateway, under the component's name.
func (c *Component) istioRoute(matches []thirdparty.IstioMatch, rewrite *thirdparty.IstioRewrite) thirdparty.IstioRoute {
	cfg, svc := c.Resolved.Settings.Ingress, c.Resolved.Service
	return thirdparty.IstioRoute{
		Match:   matches,
		Rewrite: rewrite,
		Headers: thirdparty.IstioHeaders{Request: thirdparty.HeaderEdits{Set: map[string]string{
			"Host": c.Resolved.ClusterHost(c.Meta.Name), nameHeader: svc.Name, namespaceHeader: svc.Namespace,
		}}},
		Route: []thirdparty.IstioDestination{{Weight: 100, Destination: thirdparty.IstioHost{
			Host: cmp.Or(cfg.KnativeLocalGatewayService, cfg.LocalGatewayService), Port: thirdparty.IstioPort{Number: servicePort},
		}}},
	}
}
