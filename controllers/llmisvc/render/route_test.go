package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
)

func published(t *testing.T, spec string, gateways render.Gateways) []*gatewayv1.HTTPRoute {
	res := resolve(t, llmtest.Service(t, spec), render.Facts{Pools: true})
	return res.Published(res.HTTPRoute(&gatewayv1.HTTPRoute{}, gateways))
}

// waysIn counts the matches of routes by the value of their header, or else by the first step of their path.
func waysIn(routes []*gatewayv1.HTTPRoute) map[string]int {
	ways := map[string]int{}
	for _, route := range routes {
		for _, rule := range route.Spec.Rules {
			for _, match := range rule.Matches {
				if len(match.Headers) > 0 {
					ways[match.Headers[0].Value]++
				} else {
					ways[strings.Split(*match.Path.Value, "/")[1]]++
				}
			}
		}
	}
	return ways
}

func TestRoutesStayWithinGatewayAPIsLimits(t *testing.T) {
	for _, count := range []int{0, 1, 7, 8, rules.MaxAdapters} {
		var adapters []string
		want := map[string]int{"ns": 16, "publishers": 16, "publishers/ns/models/m": 24}
		for i := range count {
			adapters = append(adapters, fmt.Sprintf("{name: a%d, uri: 'pvc://c/%[1]d'}", i))
			want[fmt.Sprint("publishers/ns/models/a", i)] = 24
		}
		routes := published(t, "{router: {route: {}, scheduler: {}}, model: {uri: '', lora: {adapters: ["+strings.Join(adapters, ",")+"]}}}", render.Gateways{})
		assert.Equal(t, want, waysIn(routes))
		for _, route := range routes {
			matches, names := 0, sets.New[gatewayv1.SectionName]()
			for _, rule := range route.Spec.Rules {
				assert.LessOrEqual(t, len(rule.Matches), 64)
				if matches += len(rule.Matches); rule.Name != nil {
					assert.False(t, names.Has(*rule.Name), *rule.Name)
					names.Insert(*rule.Name)
				}
			}
			assert.Less(t, matches, 128)
			assert.LessOrEqual(t, len(route.Spec.Rules), 16)
		}
	}
}

func TestWhenThereIsNoRoutingByName(t *testing.T) {
	paths := map[string]int{"ns": 16, "publishers": 16}
	assert.Equal(t, paths, waysIn(published(t, "router: {route: {}}", render.Gateways{NoModelRouting: true})))
	assert.Equal(t, paths, waysIn(published(t, "{router: {route: {}}, annotations: {"+v1alpha2.ModelRoutingAnnotation+": 'false'}}", render.Gateways{})))
	assert.Equal(t, map[string]int{"ns": 16}, waysIn(published(t, "{router: {route: {}}, model: {uri: '', name: '../../other/models/x'}}", render.Gateways{})))
}

func TestTheSettingRemovesThePresetsTimeouts(t *testing.T) {
	res := resolve(t, llmtest.Service(t, "router: {route: {}}"), render.Facts{})
	res.Settings = new(*res.Settings)
	res.Settings.Ingress.DisableHTTPRouteTimeout = true
	for _, rule := range res.HTTPRoute(&gatewayv1.HTTPRoute{}, render.Gateways{}).Spec.Rules {
		assert.Nil(t, rule.Timeouts)
	}
}

func TestOnlyCompletionsGoToAMembersPool(t *testing.T) {
	pool := gatewayv1.BackendObjectReference{Kind: new(gatewayv1.Kind("InferencePool")), Name: "pool"}
	for _, spec := range []string{"router: {route: {}}", "router: {route: {}, scheduler: {}}"} {
		res := resolve(t, llmtest.Service(t, spec), render.Facts{Pools: true})
		route := res.HTTPRoute(&gatewayv1.HTTPRoute{}, render.Gateways{})
		res.Share(route, "g", []render.Member{{Weight: 1, Backend: pool, Service: "service"}}, render.Gateways{})
		backends := map[gatewayv1.SectionName]gatewayv1.ObjectName{}
		for _, rule := range route.Spec.Rules {
			backends[*rule.Name] = rule.BackendRefs[0].Name
		}
		assert.Subset(t, backends, map[gatewayv1.SectionName]gatewayv1.ObjectName{
			"v1-model-routing": "pool", "v1-messages-publisher-path": "pool", "v1-publisher-path-catch-all": "service",
			"v1-catch-all-model-routing": "service", "v1-catch-all-path": "m-kserve-workload-svc",
		}, spec)
	}
}

func TestTheNamespacePublishersCannotSpellAnothersPath(t *testing.T) {
	svc := llmtest.Service(t, "router: {route: {}, extraPaths: [/models/chat/v1/completions]}")
	svc.Namespace = "publishers"
	composed, err := llmtest.Composer(t).Compose(t.Context(), svc, false)
	require.NoError(t, err)
	_, err = render.New(svc, composed, llmtest.Settings, render.Facts{})
	assert.ErrorContains(t, err, "spec.router.extraPaths")
}
