// Package discovery works out the URLs at which a route answers.
package discovery

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// Options are the installation's preferences.
type Options struct {
	// Scheme is that of the listeners to prefer.
	Scheme string
	// Wildcard takes the place of the star in a listener's host name.
	Wildcard      string
	ClusterDomain string
	// ModelHeader is the one that has a model's name.
	ModelHeader string
}

// An Endpoint is a URL at which a service answers.
type Endpoint struct {
	URL string
	// Origin is the Gateway that provides it, or nil.
	Origin *v1alpha2.ObservedObject
	// ByHeader is true if a request must have ModelHeader.
	ByHeader bool
}

// A Parent is a Gateway that a route is attached to.
type Parent struct {
	Gateway *gatewayv1.Gateway
	// Section names the listener, or is nil for all of them.
	Section *gatewayv1.SectionName
	// Service is the one in front of the Gateway, and has no name if there is none.
	Service corev1.Service
}

var schemes = map[gatewayv1.ProtocolType]string{
	gatewayv1.HTTPProtocolType: "http", gatewayv1.HTTPSProtocolType: "https", gatewayv1.TLSProtocolType: "https",
}

// RouteEndpoints returns where route answers through one parent, and whether that has a listener for it.
func (o Options) RouteEndpoints(route *gatewayv1.HTTPRoute, parent Parent) (endpoints []Endpoint, listens bool) {
	g, service, listeners := parent.Gateway, &parent.Service, o.listeners(parent)
	origin := &v1alpha2.ObservedObject{Group: gatewayv1.GroupName, Kind: "Gateway", Namespace: g.Namespace, Name: g.Name}
	for _, l := range listeners {
		hosts := o.hosts(route, l, g.Status.Addresses)
		if service.Name != "" && (len(service.Spec.Ports) == 0 || slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == l.Port })) {
			hosts = append(hosts, service.Name+"."+g.Namespace+".svc."+o.ClusterDomain)
		}
		for class, path := range o.basePaths(route) {
			for _, host := range hosts {
				endpoints = append(endpoints, Endpoint{join(schemes[l.Protocol], host, l.Port, path), origin, class == byHeader})
			}
		}
	}
	return endpoints, len(listeners) > 0
}

func (o Options) listeners(parent Parent) []gatewayv1.Listener {
	return slices.DeleteFunc(slices.Clone(parent.Gateway.Spec.Listeners), func(l gatewayv1.Listener) bool {
		return schemes[l.Protocol] == "" || ptr.Deref(parent.Section, l.Name) != l.Name
	})
}

// hosts is empty until the Gateway has an address.
func (o Options) hosts(route *gatewayv1.HTTPRoute, l gatewayv1.Listener, addresses []gatewayv1.GatewayStatusAddress) (hosts []string) {
	if len(addresses) == 0 {
		return nil
	}
	names := slices.DeleteFunc(slices.Clone(route.Spec.Hostnames), func(h gatewayv1.Hostname) bool { return h == "*" })
	if len(names) == 0 && ptr.Deref(l.Hostname, "") != "" {
		names = append(names, *l.Hostname)
	}
	for _, name := range names {
		hosts = append(hosts, strings.Replace(string(name), "*", o.Wildcard, 1))
	}
	if len(hosts) == 0 {
		for _, address := range addresses {
			hosts = append(hosts, address.Value)
		}
	}
	return hosts
}

// A class is a way in which a request chooses the service.
type class int

const (
	byPath class = iota
	byPublisher
	byHeader
	byOtherHeader
)

func (o Options) classOf(match gatewayv1.HTTPRouteMatch, path string) class {
	switch {
	case slices.ContainsFunc(match.Headers, func(h gatewayv1.HTTPHeaderMatch) bool { return strings.EqualFold(string(h.Name), o.ModelHeader) }):
		return byHeader
	case len(match.Headers) > 0:
		return byOtherHeader
	case strings.HasPrefix(path, "/publishers/"):
		return byPublisher
	}
	return byPath
}

// basePaths returns the shortest path of each class, preferring those that lead to a Service: a pool
// takes only some of the API's paths. Matches on other headers count only if there are no others.
func (o Options) basePaths(route *gatewayv1.HTTPRoute) map[class]string {
	paths, ranks := map[class]string{}, map[class][]int{}
	for _, rule := range route.Spec.Rules {
		toPool := 1
		if slices.ContainsFunc(rule.BackendRefs, func(b gatewayv1.HTTPBackendRef) bool { return ptr.Deref(b.Kind, "Service") == "Service" }) {
			toPool = 0
		}
		for _, match := range rule.Matches {
			path := ptr.Deref(ptr.Deref(match.Path, gatewayv1.HTTPPathMatch{}).Value, "/")
			c, rank := o.classOf(match, path), []int{toPool, strings.Count(path, "/"), len(path)}
			if ranks[c] == nil || slices.Compare(rank, ranks[c]) < 0 {
				paths[c], ranks[c] = path, rank
			}
		}
	}
	if len(paths) == 0 {
		paths[byPath] = "/"
	} else if len(paths) > 1 {
		delete(paths, byOtherHeader)
	}
	return paths
}

func join(scheme, host string, port int32, path string) string {
	host = net.JoinHostPort(host, strconv.Itoa(int(port)))
	host = strings.TrimSuffix(host, map[string]string{"http": ":80", "https": ":443"}[scheme])
	return scheme + "://" + host + path
}

// IngressEndpoints returns where an Ingress answers.
func (o Options) IngressEndpoints(ingress *networkingv1.Ingress) (endpoints []Endpoint) {
	for _, rule := range ingress.Spec.Rules {
		scheme, path := o.Scheme, ""
		if slices.ContainsFunc(ingress.Spec.TLS, func(t networkingv1.IngressTLS) bool { return slices.Contains(t.Hosts, rule.Host) }) {
			scheme = "https"
		}
		if rule.HTTP != nil && len(rule.HTTP.Paths) > 0 {
			path = strings.TrimSuffix(rule.HTTP.Paths[0].Path, "/")
		}
		if rule.Host != "" {
			endpoints = append(endpoints, Endpoint{URL: scheme + "://" + strings.Replace(rule.Host, "*", o.Wildcard, 1) + path})
			continue
		}
		for _, at := range ingress.Status.LoadBalancer.Ingress {
			endpoints = append(endpoints, Endpoint{URL: join("http", cmp.Or(at.Hostname, at.IP), 80, path)})
		}
	}
	return endpoints
}
