package discovery_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
)

var options = discovery.Options{Scheme: "http", Wildcard: "inference", ClusterDomain: "cluster.local", ModelHeader: "X-Model"}

func parse[T any](t *testing.T, text string) *T {
	obj := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), obj))
	return obj
}

func TestRouteURLs(t *testing.T) {
	const rules = `rules: [
  {matches: [{path: {value: /a}}], backendRefs: [{kind: InferencePool, name: p}]},
  {matches: [{path: {value: /ns/m/more}}, {path: {value: /ns/m}}], backendRefs: [{name: s}]}]`
	const gateway = `
metadata: {namespace: gw}
spec:
  listeners:
    - {name: secure, protocol: HTTPS, port: 443, hostname: "*.example.com"}
    - {name: plain, protocol: HTTP, port: 8080}
    - {name: raw, protocol: TCP, port: 9}
`
	const addresses = "status: {addresses: [{value: 203.0.113.1}, {value: '2001:db8::1'}]}"
	for name, c := range map[string]struct {
		route, gateway, section, service string
		want                             []string
	}{
		"every listener": {route: rules, gateway: gateway + addresses, service: "proxy", want: []string{
			"http://203.0.113.1:8080/ns/m", "http://[2001:db8::1]:8080/ns/m", "https://inference.example.com/ns/m",
			"http://proxy.gw.svc.cluster.local:8080/ns/m", "https://proxy.gw.svc.cluster.local/ns/m",
		}},
		"the route's hosts":             {route: "hostnames: ['*', m.example.com]", gateway: gateway + addresses, section: "secure", want: []string{"https://m.example.com/"}},
		"no address yet":                {route: rules, gateway: gateway, service: "proxy", section: "secure", want: []string{"https://proxy.gw.svc.cluster.local/ns/m"}},
		"a port that the Service lacks": {route: rules, gateway: gateway, service: "proxy, namespace: gw}, spec: {ports: [{port: 443}]", want: []string{"https://proxy.gw.svc.cluster.local/ns/m"}},
		"each way to choose": {
			route: `rules: [{matches: [{path: {value: /ns/m}}, {path: {value: /publishers/ns/models/m}}, {headers: [{name: x-model, value: v}]},
  {path: {value: /b}, headers: [{name: other, value: v}]}]}]`, gateway: gateway + addresses, section: "secure",
			want: []string{"https://inference.example.com/ns/m", "https://inference.example.com/publishers/ns/models/m", "https://inference.example.com/"},
		},
		"no listener": {route: rules, gateway: gateway + addresses, section: "raw"},
	} {
		parent := discovery.Parent{Gateway: parse[gatewayv1.Gateway](t, c.gateway), Service: *parse[corev1.Service](t, "{metadata: {name: "+c.service+"}}")}
		if c.section != "" {
			parent.Section = new(gatewayv1.SectionName(c.section))
		}
		endpoints, listens := options.RouteEndpoints(parse[gatewayv1.HTTPRoute](t, "spec: {"+c.route+"}"), parent)
		var urls []string
		for _, e := range endpoints {
			urls = append(urls, e.URL)
		}
		assert.ElementsMatch(t, c.want, urls, name)
		assert.Equal(t, c.want != nil, listens, name)
	}
}

func TestAddresses(t *testing.T) {
	addresses, preferred := options.Addresses([]discovery.Endpoint{
		{URL: "https://m.example.com/a/b"}, {URL: "https://m.example.com/", ByHeader: true}, {URL: "https://m.example.com/z/m"},
		{URL: "http://g.ns.svc.cluster.local/z/m"}, {URL: "http://10.0.0.1"}, {URL: "http://a.internal"}, {URL: "http://10.0.0.1"},
	}, "/z/m", discovery.Models{Plain: []string{"m"}, Qualified: []string{"q/m"}})
	var names []string
	for _, address := range addresses {
		names = append(names, fmt.Sprint(*address.Name, address.Models))
	}
	assert.Equal(t, []string{
		"internal[{q/m} {m}]", "internal[{q/m} {m}]", "gateway-internal[{q/m} {m}]",
		"gateway-external-model-routing[{q/m}]", "gateway-external[{q/m} {m}]", "gateway-external[{q/m} {m}]",
	}, names)
	assert.Equal(t, "https://m.example.com/z/m", preferred)
}
