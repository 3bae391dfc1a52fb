package llmisvc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// join takes a member of the group g to Ready.
func (h *fixture) join(name string, weight int, patches ...string) client.Object {
	h.T.Helper()
	svc := h.member(name, weight, patches...)
	h.RollOut(harness.Await[appsv1.Deployment](h, name+"-kserve"))
	h.answer(harness.Await[gatewayv1.HTTPRoute](h, name+"-kserve-route"), "True", "ResolvedRefs")
	return svc
}

func (h *fixture) member(name string, weight int, patches ...string) client.Object {
	own := fmt.Sprintf("{metadata: {name: %s}, spec: {model: {name: tiny}, router: {route: {group: g, weight: %d}}}}", name, weight)
	return h.Apply(base, append([]string{own}, patches...)...)
}

// awaitShares waits until each named service's route divides the model's requests as wanted, and keeps its own path to itself.
func (h *fixture) awaitShares(want string, services ...string) {
	h.T.Helper()
	for _, name := range services {
		harness.Await(h, name+"-kserve-route", func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
			for _, rule := range route.Spec.Rules {
				var got []string
				for _, b := range rule.BackendRefs {
					got = append(got, fmt.Sprint(strings.TrimSuffix(string(b.Name), "-kserve-workload-svc"), "=", *b.Weight))
				}
				if strings.HasPrefix(*rule.Matches[0].Path.Value, "/"+h.Namespace+"/") {
					assert.Equal(c, []string{name + "=1"}, got)
				} else {
					assert.Equal(c, want, strings.Join(got, " "))
				}
			}
		})
	}
}

func TestAGroupSharesItsModelBetweenThoseThatServe(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	assert.Equal(t, "g", h.join("m", 9).GetLabels()[v1alpha2.RoutingGroupLabel])
	h.awaitReady("True", "")
	h.member("new", 1)
	h.awaitShares("m=9", "m", "new")

	h.join("new", 1)
	h.awaitShares("m=9 new=1", "m", "new")
	h.member("new", 5)
	h.awaitShares("m=9 new=5", "m", "new")
	assert.Nil(t, h.awaitCondition(v1alpha2.GroupReady, "True", "").Status.Condition(v1alpha2.ModelNameCollision))

	h.member("new", 5, spec("model: {name: other}"))
	h.awaitCondition(v1alpha2.GroupDegraded, "True", "MemberDivergence", "new")
	h.awaitShares("m=9", "m")

	h.member("m", 0)
	harness.Await(h, "m-kserve-route", func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
		for _, rule := range route.Spec.Rules {
			assert.Contains(c, *rule.Matches[0].Path.Value, "/"+h.Namespace+"/m/", "with no weight, it leaves the model's name to the other member")
		}
	})
	h.member("m", 9)

	h.member("new", 5, annotate(serving.StopAnnotation, "true"))
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Contains(c, svc.Status.Router.Group.Members, v1alpha2.GroupMember{Name: "new", Weight: 5, Stopped: true})
	})
	h.awaitShares("m=9", "m")
	harness.Await(h, "new", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) { assert.Empty(c, svc.Finalizers) })
}

func TestAMemberFromAConfigLeavesBeforeItIsDeleted(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	h.join("m", 1)
	h.AwaitCached(h.Apply(config, spec("router: {route: {group: g, weight: 2}}")))
	other := h.join("other", 0, spec("router: null, baseRefs: [{name: team}]"))
	h.awaitShares("m=1 other=2", "m", "other")

	require.NoError(t, h.Admin.Delete(h.Ctx, other))
	harness.Await(h, "other", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Equal(c, "FinalizationPending", svc.Status.Condition(v1alpha2.GroupReady).Reason)
	})
	harness.AwaitGone[v1alpha2.LLMInferenceService](h, "other")
	route := harness.Await[gatewayv1.HTTPRoute](h, "m-kserve-route")
	assert.Len(t, route.Spec.Rules[4].BackendRefs, 1, "the route changed first")
}

func TestAModelNameThatAnOlderServiceHas(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	first := h.Apply(base, "metadata: {name: first}", spec("model: {name: m}, router: {route: {}}"))
	h.Apply(base, spec("router: {route: {}}"))
	h.awaitCondition(v1alpha2.ModelNameCollision, "True", "ModelNameCollision", `first also serves "m"`)
	h.AwaitEvents("ModelNameCollision", "first also serves")

	require.NoError(t, h.Admin.Delete(h.Ctx, first))
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Nil(c, svc.Status.Condition(v1alpha2.ModelNameCollision))
	})
}
