package llmisvc_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const scheduled = "router: {route: {}, scheduler: {}}"

func condition(t, status, reason string) string {
	return fmt.Sprintf(`{type: %s, status: %q, reason: %s, message: "in its own words", lastTransitionTime: "2026-01-01T00:00:00Z"}`, t, status, reason)
}

// addGateway makes the default Gateway, of the given controller's class.
func (h *fixture) addGateway(controller string) *unstructured.Unstructured {
	h.Configure("ingress", `{"kserveIngressGateway": "gw"}`)
	h.Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %s}, spec: {controllerName: %s}}`, h.Namespace, controller))
	gateway := h.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gw}}`,
		spec("gatewayClassName: "+h.Namespace+", listeners: [{name: http, protocol: HTTP, port: 80}]"))
	h.Report(gateway, "{addresses: [{value: 203.0.113.1}], conditions: ["+condition("Programmed", "True", "Programmed")+"]}")
	return gateway
}

// answer reports what the Gateway makes of a route's references.
func (h *fixture) answer(route client.Object, status, reason string) {
	h.Report(route, fmt.Sprintf("parents: [{parentRef: {name: gw}, controllerName: example.com/gw, conditions: [%s, %s]}]",
		condition("Accepted", "True", "Accepted"), condition("ResolvedRefs", status, reason)))
}

func (h *fixture) acceptPool(name string) {
	h.Report(harness.Await[inferencev1.InferencePool](h, name), "parents: [{parentRef: {name: gw}, conditions: ["+condition("Accepted", "True", "Accepted")+"]}]")
}

func firstBackend(want string) func(*assert.CollectT, *gatewayv1.HTTPRoute) {
	return func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
		b := route.Spec.Rules[0].BackendRefs[0]
		assert.Equal(c, want, fmt.Sprintf("%s/%s:%d", *b.Group, b.Name, *b.Port))
	}
}

func (h *fixture) awaitBindings(want int) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var bindings rbacv1.ClusterRoleBindingList
		require.NoError(c, h.Admin.List(h.Ctx, &bindings))
		own := slices.DeleteFunc(bindings.Items, func(b rbacv1.ClusterRoleBinding) bool { return !strings.HasPrefix(b.Name, h.Namespace) })
		assert.Len(c, own, want)
	})
}

func TestTheWholeRouter(t *testing.T) {
	h := start(t)
	gateway := h.addGateway("example.com/gw")
	h.Configure("llmInferenceService", `{"monitorPickers": true}`)
	h.Apply(base, spec(scheduled))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler"))
	h.awaitReady("Unknown", "WaitingForGateway")
	h.acceptPool("m-inference-pool")
	harness.Await[thirdparty.AlphaInferencePool](h, "m-inference-pool")

	h.answer(harness.Await(h, "m-kserve-route", firstBackend("inference.networking.x-k8s.io/m-inference-pool:8000")), "False", "InvalidKind")
	route := harness.Await(h, "m-kserve-route", firstBackend("inference.networking.k8s.io/m-inference-pool:8000"))
	h.awaitReady("False", "InvalidKind", "in its own words")
	h.answer(route, "True", "ResolvedRefs")
	h.awaitReady("True", "")
	h.awaitURL("http://203.0.113.1/" + h.Namespace + "/m")
	harness.Await[monitoringv1.PodMonitor](h, "m-kserve")
	assert.Equal(t, "m-epp-metrics", harness.Await[monitoringv1.ServiceMonitor](h, "m-epp-metrics").Spec.Endpoints[0].Authorization.Credentials.Name)
	h.awaitBindings(2)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Report(gateway, "addresses: [{value: 203.0.113.2}]")
	h.Apply(`{apiVersion: v1, kind: Service, metadata: {name: proxy, labels: {gateway.networking.k8s.io/gateway-name: gw}}, spec: {ports: [{port: 80}]}}`)
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		var got []string
		for _, a := range svc.Status.Addresses {
			got = append(got, strings.ReplaceAll(fmt.Sprint(*a.Name, " ", a.URL, " ", a.Origin.Name, a.Models), h.Namespace, "ns"))
		}
		assert.ElementsMatch(c, []string{
			"gateway-external-model-routing http://203.0.113.2/ gw[{publishers/ns/models/m}]",
			"gateway-external http://203.0.113.2/ns/m gw[{publishers/ns/models/m} {m}]",
			"gateway-external http://203.0.113.2/publishers/ns/models/m gw[{publishers/ns/models/m} {m}]",
			"gateway-internal-model-routing http://proxy.ns.svc.cluster.local/ gw[{publishers/ns/models/m}]",
			"gateway-internal http://proxy.ns.svc.cluster.local/ns/m gw[{publishers/ns/models/m} {m}]",
			"gateway-internal http://proxy.ns.svc.cluster.local/publishers/ns/models/m gw[{publishers/ns/models/m} {m}]",
		}, got)
		assert.Len(c, svc.Status.Router.Gateways[0].HTTPRoutes, 3)
		assert.Equal(c, "m-epp-service", svc.Status.Router.Scheduler.Service.Name)
		assert.Equal(c, &v1alpha2.ObservedWorkload{APIGroup: "apps", Kind: "Deployment", Name: "m-kserve", ReadyReplicas: new(int32(1))}, svc.Status.Workloads.Primary)
	})

	require.NoError(t, h.Admin.Delete(h.Ctx, gateway))
	h.awaitReady("False", "GatewayNotFound", h.Namespace+"/gw", "ingress.kserveIngressGateway")
	h.Apply(base)
	h.awaitURL("http://m-kserve-workload-svc." + h.Namespace + ".svc.cluster.local:8000")
	harness.AwaitGone[gatewayv1.HTTPRoute](h, "m-kserve-route")
	harness.AwaitGone[inferencev1.InferencePool](h, "m-inference-pool")
	harness.AwaitGone[rbacv1.RoleBinding](h, "m-epp-rb")
	h.awaitBindings(0)
}

func TestAGatewayThatBelievesPortNames(t *testing.T) {
	h := start(t)
	h.addGateway("traefik.io/gateway-controller")
	h.Apply(base, spec("router: {route: {}, gateway: {refs: [{name: gw}]}}"))
	harness.Await(h, "m-kserve-route", firstBackend("/m-kserve-workload-svc:80"))
	h.awaitCondition(v1alpha2.GatewaysReady, "True", "")
}

func TestWhatAGatewayNeeds(t *testing.T) {
	h := start(t)
	gateway := h.addGateway("istio.io/gateway-controller")
	h.Apply(base, spec("router: {route: {}, scheduler: {}, gateway: {refs: [{name: gw}]}}"))
	rule := harness.Await[thirdparty.DestinationRule](h, "m-epp-tls")
	assert.Equal(t, "m-epp-service."+h.Namespace+".svc.cluster.local", rule.Spec.Host)
	mentions := func(text string, want bool) {
		t.Helper()
		harness.Await(h, "m-kserve-route", func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
			rules, err := json.Marshal(route.Spec.Rules)
			require.NoError(c, err)
			assert.Equal(c, want, strings.Contains(string(rules), text), text)
		})
	}
	mentions("timeouts", true)
	mentions("X-Gateway-Model-Name", true)

	h.Patch(gateway, annotate(v1alpha2.ModelRoutingAnnotation, "False"))
	mentions("X-Gateway-Model-Name", false)

	h.Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %s-gke}, spec: {controllerName: networking.gke.io/gateway}}`, h.Namespace))
	h.Patch(gateway, spec("gatewayClassName: "+h.Namespace+"-gke"))
	mentions("timeouts", false)
	harness.AwaitGone[thirdparty.DestinationRule](h, "m-epp-tls")
}

func TestReferencedRoutesAndPools(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	h.Apply(base, spec("router: {route: {http: {refs: [{name: own}]}}, scheduler: {pool: {ref: {name: shared}}}}"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.awaitCondition(v1alpha2.HTTPRoutesReady, "False", "RefsInvalid", `HTTPRoute "own"`)
	h.awaitCondition(v1alpha2.InferencePoolReady, "False", "RefsInvalid", `InferencePool "shared"`)

	route := h.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: own}, spec: {parentRefs: [{name: gw}], hostnames: [m.example.com]}}`)
	h.Apply(`{apiVersion: inference.networking.k8s.io/v1, kind: InferencePool, metadata: {name: shared},
  spec: {selector: {matchLabels: {a: b}}, targetPorts: [{number: 8000}], endpointPickerRef: {name: theirs, port: {number: 9002}}}}`)
	h.awaitCondition(v1alpha2.HTTPRoutesReady, "Unknown", "ParentStatusNotAvailable")
	h.awaitCondition(v1alpha2.InferencePoolReady, "Unknown", "WaitingForGateway")
	h.answer(route, "True", "ResolvedRefs")
	h.acceptPool("shared")
	assert.Equal(t, "http://m.example.com/", h.awaitReady("True", "").Status.URL)
	harness.Await(h, certificate, covers("theirs."+h.Namespace+".svc"))
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve-router-scheduler")
}

func TestIngress(t *testing.T) {
	h := start(t)
	h.serve(spec("router: {ingress: {}}"))
	h.awaitURL("http://m-" + h.Namespace + ".example.com")
	assert.EqualValues(t, 80, harness.Await[networkingv1.Ingress](h, "m-kserve-ingress").Spec.Rules[0].HTTP.Paths[0].Backend.Service.Port.Number)

	h.Apply(base, spec("router: {ingress: {refs: [{name: own}]}}"))
	h.awaitReady("False", "RefsInvalid", "/own")
	harness.AwaitGone[networkingv1.Ingress](h, "m-kserve-ingress")
	h.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: own}, spec: {tls: [{hosts: [m.example.org]}], rules: [{host: m.example.org}]}}`)
	assert.Equal(t, "https://m.example.org", h.awaitReady("True", "").Status.URL)
}

func TestThePickersConfigFollowsItsSource(t *testing.T) {
	h := start(t)
	configured := func(want string) {
		t.Helper()
		harness.Await(h, "m-kserve-router-scheduler", func(c *assert.CollectT, d *appsv1.Deployment) {
			assert.Contains(c, strings.Join(d.Spec.Template.Spec.Containers[0].Args, " "), want)
		})
	}
	h.Apply(base, spec("router: {scheduler: {config: {ref: {name: picker, key: ''}}}}"))
	h.awaitReady("False", "ConfigNotFound", `ConfigMap "picker"`)
	for _, text := range []string{"kind: One", "kind: Two"} {
		h.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: picker}}`, fmt.Sprintf("data: {epp: %q}", text))
		configured(text)
	}
	h.Apply(base, spec("router: {scheduler: {replicas: 1}}"))
	configured("single-profile-handler")
	h.Apply(base, spec("router: {scheduler: {replicas: 2}}, prefill: {}"))
	configured("--ha-enable-leader-election --config-text")
	configured("disagg-profile-handler")

	picker := harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler")
	h.Report(picker, fmt.Sprintf("{observedGeneration: %d, replicas: 2, updatedReplicas: 2, readyReplicas: 1, availableReplicas: 1}", picker.Generation))
	h.awaitCondition(v1alpha2.SchedulerWorkloadReady, "True", "NewReplicaSetAvailable") // only the leader is ever ready
}

func TestStopAndDeletion(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	h.Apply(base, spec(scheduled+", prefill: {}"))
	h.awaitURL("http://203.0.113.1/" + h.Namespace + "/m")

	h.Apply(base, spec(scheduled+", baseRefs: [{name: absent}]"), annotate(serving.StopAnnotation, " True"))
	svc := h.awaitReady("False", "Stopped")
	assert.Empty(t, svc.Status.URL)
	for _, list := range []client.ObjectList{
		&appsv1.DeploymentList{}, &corev1.ServiceList{}, &corev1.SecretList{}, &corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{},
		&gatewayv1.HTTPRouteList{}, &inferencev1.InferencePoolList{}, &thirdparty.AlphaInferencePoolList{}, &monitoringv1.PodMonitorList{}, &monitoringv1.ServiceMonitorList{},
	} {
		testenv.Eventually(t, func(c *assert.CollectT) {
			require.NoError(c, h.Admin.List(h.Ctx, list, client.InNamespace(h.Namespace)))
			assert.Zero(c, meta.LenList(list), "%T", list)
		})
	}
	h.awaitBindings(0)

	h.Apply(base, spec(scheduled))
	h.Apply(base, spec(scheduled), "metadata: {name: adopted, finalizers: [serving.kserve.io/llmisvc-finalizer]}")
	h.awaitBindings(2)
	h.Stop()
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, svc, client.InNamespace(h.Namespace)))
	harness.AwaitGone[v1alpha2.LLMInferenceService](h, "m")
	h.StartManager()
	harness.AwaitGone[v1alpha2.LLMInferenceService](h, "adopted")
	h.awaitBindings(0)
}

func TestOptionalCRDsMayArriveLate(t *testing.T) {
	bare, err := startCluster(harness.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, bare.Env.Stop()) })
	h := startOn(t, bare)
	h.serve()
	h.Apply(base, spec("scaling: {maxReplicas: 2, wva: {hpa: {}}}"))
	hpa := harness.Await[autoscalingv2.HorizontalPodAutoscaler](h, "m-kserve-hpa")
	assert.Subset(t, hpa.Annotations, map[string]string{"llm-d.ai/managed": "true", "llm-d.ai/model-id": "m"})
	assert.Equal(t, hpa.Name, hpa.Spec.Metrics[0].External.Metric.Selector.MatchLabels["variant_name"])
	h.Apply(base, spec("scaling: {maxReplicas: 2, wva: {keda: {}}}"))
	h.awaitReady("False", "ScalingCRDNotFound", "ScaledObject")

	h.Apply(base, spec(scheduled+", prefill: {"+groupsOfTwo+"}"))
	h.awaitCondition(v1alpha2.PrefillWorkerWorkloadReady, "False", "CRDNotInstalled", "LeaderWorkerSet")
	h.awaitCondition(v1alpha2.InferencePoolReady, "False", "CRDNotInstalled", "InferencePool")
	h.awaitCondition(v1alpha2.HTTPRoutesReady, "False", "CRDNotInstalled", "HTTPRoute")

	require.NoError(t, bare.Install("Gateway", "GatewayClass", "HTTPRoute", "InferencePool", "LeaderWorkerSet"))
	h.addGateway("example.com/gw")
	h.rollOutGroups("m-kserve-mn-prefill")
	h.acceptPool("m-inference-pool")
	h.answer(harness.Await(h, "m-kserve-route", firstBackend("inference.networking.k8s.io/m-inference-pool:8000")), "True", "ResolvedRefs")
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler"))
	decode := h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.awaitReady("True", "")
	assert.Contains(t, decode.Spec.Template.Spec.InitContainers[0].Command, "--pool-group=inference.networking.k8s.io")
	assert.Contains(t, harness.Await[rbacv1.Role](h, "m-kserve-role").Rules[1].APIGroups, "inference.networking.k8s.io")
}
