package render

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// ReasonInvalidHost is the reason of the error for a domain or path template with a bad result.
const ReasonInvalidHost = "InvalidHost"

// Hosts are a service's public names.
type Hosts struct {
	// Service has the main host first, then one for each additional domain.
	Service    []string
	Components map[v1beta1.ComponentType]string
	// Path is the service's prefix on the ingress domain itself, or empty.
	Path string
}

// all returns each host, and the path after each of the given domains.
func (h Hosts) all(domains []string) []string {
	all := slices.Concat(h.Service, slices.Sorted(maps.Values(h.Components)))
	for _, domain := range domains {
		if h.Path != "" {
			all = append(all, domain+h.Path)
		}
	}
	return all
}

// PublicNames returns what the routes of a Standard service would answer to: each host, and each
// domain with the service's path.
func (res *Resolved) PublicNames() ([]string, error) {
	if res.Mode != v1beta1.Standard || !res.IsPublic() {
		return nil, nil
	}
	hosts, err := res.Hosts()
	if !res.Settings.Ingress.EnableGatewayAPI {
		hosts.Path = "" // Only an HTTPRoute can strip it.
	}
	return hosts.all(res.domains()), err
}

// Hosts renders the domain and path templates. It leaves out what is in Taken, and the hosts of
// components that a public service keeps private.
func (res *Resolved) Hosts() (Hosts, error) {
	cfg := &res.Settings.Ingress
	hosts := Hosts{Components: map[v1beta1.ComponentType]string{}}
	var failed error
	render := func(name, domain string) string {
		host, err := cfg.Host(res.placeholderValues(name), domain)
		if err != nil && failed == nil {
			failed = failure.Stall(ReasonInvalidHost, "the setting ingress.domainTemplate does not work for this service: %v", err)
		}
		return host
	}
	for _, domain := range res.domains() {
		if host := render(res.Service.Name, domain); !slices.Contains(hosts.Service, host) && !res.Taken.Has(host) {
			hosts.Service = append(hosts.Service, host)
		}
	}
	for _, c := range res.Components {
		if host := render(c.Meta.Name, cfg.Domain); !res.Taken.Has(host) && (!c.isClusterLocal() || !res.IsPublic()) {
			hosts.Components[c.Type] = host
		}
	}
	path, err := res.path()
	if !slices.ContainsFunc(res.domains(), func(domain string) bool { return res.Taken.Has(domain + path) }) {
		hosts.Path = path
	}
	return hosts, cmp.Or(failed, err)
}

func (res *Resolved) path() (string, error) {
	path, err := res.Settings.Ingress.Path(res.placeholderValues(res.Service.Name))
	if err != nil {
		return "", failure.Stall(ReasonInvalidHost, "the setting ingress.pathTemplate does not work for this service: %v", err)
	}
	return path, nil
}

func (res *Resolved) domains() []string {
	return append([]string{res.Settings.Ingress.Domain}, res.Settings.Ingress.AdditionalDomains...)
}

// URL returns the public URL of a host.
func (res *Resolved) URL(host string) string { return res.Settings.Ingress.URLScheme + "://" + host }

// IsPublic reports whether the service gets a route from outside the cluster.
func (res *Resolved) IsPublic() bool {
	cfg := res.Settings
	if private := res.Entry().isClusterLocal(); private || res.Mode != v1beta1.Standard {
		return !private
	}
	return !bool(cfg.Ingress.DisableCreation) && cfg.Ingress.Domain != "svc.cluster.local" && cfg.Ingress.Domain != "svc."+cfg.Installation.ClusterDomain
}

// isClusterLocal is true if the service or the component has a visibility label. A component cannot undo the service's.
func (c *Component) isClusterLocal() bool {
	return serving.IsClusterLocal(c.Resolved.Service.Labels) || serving.IsClusterLocal(c.Meta.Labels)
}

func (res *Resolved) routeMeta(name string, labels, annotations map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        name,
		Namespace:   res.Service.Namespace,
		Labels:      merged(labels, map[string]string{v1beta1.ServiceLabel: res.Service.Name}),
		Annotations: annotations,
	}
}

// routeName is that of the component's own route. It stays the same when a predictor is renamed.
func (c *Component) routeName() string {
	return names.Label(c.Resolved.Service.Name, "-"+string(c.Type))
}

// routedService is where a route that knows no weights leads.
func (c *Component) routedService() string {
	if c.Traffic.Mixed != nil {
		return c.Traffic.Mixed.Name
	}
	return c.Meta.Name
}
