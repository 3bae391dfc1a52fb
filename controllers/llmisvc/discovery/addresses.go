package discovery

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

const external = "gateway-external"

// Models are the names that a service answers to. Each plain one has a qualified one at its index.
type Models struct{ Plain, Qualified []string }

// Names lists them as an address does. The header takes only qualified ones.
func (m Models) Names(byHeader bool) (names []v1alpha2.ModelName) {
	for i, qualified := range m.Qualified {
		if names = append(names, v1alpha2.ModelName{Name: qualified}); !byHeader {
			names = append(names, v1alpha2.ModelName{Name: m.Plain[i]})
		}
	}
	return names
}

// Addresses names each endpoint by where it can be reached from. It also returns the URL to
// prefer: an external one, below ownPath, that needs no header.
func (o Options) Addresses(endpoints []Endpoint, ownPath string, models Models) (addresses []v1alpha2.SourcedAddress, preferred string) {
	if len(endpoints) == 0 {
		return nil, ""
	}
	endpoints = slices.Clone(endpoints)
	slices.SortStableFunc(endpoints, func(a, b Endpoint) int { return cmp.Or(cmp.Compare(a.URL, b.URL), falseFirst(a.ByHeader, b.ByHeader)) })
	endpoints = slices.CompactFunc(endpoints, func(a, b Endpoint) bool { return a.URL == b.URL })
	for _, e := range endpoints {
		name := o.reach(e.URL)
		if e.ByHeader {
			name += "-model-routing"
		}
		addresses = append(addresses, v1alpha2.SourcedAddress{Address: serving.Address{Name: &name, URL: e.URL}, Origin: e.Origin, Models: models.Names(e.ByHeader)})
	}
	drawbacks := func(e Endpoint) []bool {
		isExternal := o.reach(e.URL) == external
		return []bool{!isExternal, e.ByHeader, !strings.Contains(e.URL+"/", ownPath+"/"), !isExternal && !strings.HasPrefix(e.URL, o.Scheme+":")}
	}
	return addresses, slices.MinFunc(endpoints, func(a, b Endpoint) int { return slices.CompareFunc(drawbacks(a), drawbacks(b), falseFirst) }).URL
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func (o Options) reach(text string) string {
	var host string
	if u, err := url.Parse(text); err == nil {
		host = u.Hostname()
	}
	ip, _ := netip.ParseAddr(host)
	switch top := host[strings.LastIndex(host, ".")+1:]; {
	case strings.HasSuffix(host, "."+o.ClusterDomain):
		return "gateway-internal"
	case ip.IsPrivate() || ip.IsLoopback() || top == "local" || top == "localhost" || top == "internal":
		return "internal"
	}
	return external
}
