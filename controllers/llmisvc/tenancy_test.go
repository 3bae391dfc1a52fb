package llmisvc_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/servingcert"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// stored has an object skip admission, as one that an earlier version admitted did.
var stored = "metadata: {labels: {" + testenv.SkipAdmission + ": 'true'}}"

// reached returns the paths of the model server that the service's routes lead to, in any way.
func (h *fixture) reached(c require.TestingT) []string {
	var routes gatewayv1.HTTPRouteList
	require.NoError(c, h.Admin.List(h.Ctx, &routes, client.InNamespace(h.Namespace)))
	paths := sets.New[string]()
	for _, route := range routes.Items {
		for _, rule := range route.Spec.Rules {
			for _, match := range rule.Matches {
				if len(rule.Filters) > 0 {
					match.Path.Value = rule.Filters[0].URLRewrite.Path.ReplacePrefixMatch
				}
				paths.Insert(path.Clean(*match.Path.Value))
			}
		}
	}
	return sets.List(paths)
}

func TestRoutesPublishOnlyInferenceUnlessTheOwnerOpensMore(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	h.Apply(base, spec("router: {route: {}, ingress: {}}"))
	harness.Await[gatewayv1.HTTPRoute](h, "m-kserve-route")
	published := h.reached(t)
	assert.Subset(t, published, []string{"/v1/chat/completions", "/v1/embeddings", "/v1/models", "/health"})
	for _, closed := range []string{"/pause", "/invocations", "/metrics", "/v1/load_lora_adapter"} {
		assert.False(t, slices.ContainsFunc(published, func(p string) bool { return strings.HasPrefix(closed, p) }), closed)
	}
	var paths []string
	for _, path := range harness.Await[networkingv1.Ingress](h, "m-kserve-ingress").Spec.Rules[0].HTTP.Paths {
		paths = append(paths, path.Path)
	}
	assert.ElementsMatch(t, published, paths)
	h.awaitURL("http://203.0.113.1/" + h.Namespace + "/m")

	h.Apply(base, spec("router: {route: {}, extraPaths: [/tokenize/, /health]}"))
	testenv.Eventually(t, func(c *assert.CollectT) { assert.ElementsMatch(c, append(published, "/tokenize"), h.reached(c)) })

	h.Apply(base, spec("router: {route: {}, extraPaths: [/]}"))
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, h.reached(c), "/") })
	harness.AwaitGone[gatewayv1.HTTPRoute](h, "m-kserve-route-2")
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, "metadata: {name: bad}", spec("router: {extraPaths: [/v1/../pause]}"))), "extraPaths[0]")
}

func TestRoutesGoAlthoughTheServiceCannotBePlanned(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	const both = "router: {route: {}, ingress: {}}"
	h.Apply(base, spec(both))
	harness.Await[networkingv1.Ingress](h, "m-kserve-ingress")

	h.Apply(base, spec("router: {route: {}, scheduler: {config: {ref: {name: absent, key: epp}}}}"))
	harness.AwaitGone[networkingv1.Ingress](h, "m-kserve-ingress")
	harness.Await[gatewayv1.HTTPRoute](h, "m-kserve-route")

	h.Apply(base, spec(both+", baseRefs: [{name: absent}]"), "metadata: {labels: {networking.knative.dev/visibility: cluster-local}}")
	harness.AwaitGone[gatewayv1.HTTPRoute](h, "m-kserve-route")
}

func TestAHostOfAnInferenceServiceIsLeftToIt(t *testing.T) {
	h := start(t)
	theirs := h.Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
		metadata: {name: iris, labels: {serving.kserve.io/inferenceservice: iris}}, spec: {hostnames: [m-%s.example.com]}}`, h.Namespace))
	h.Restart() // A manager that starts has seen every route.
	h.Apply(base, spec("router: {ingress: {}}"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	assert.Contains(t, h.awaitReady("False", "HostTaken", "InferenceService "+h.Namespace+"/iris").Status.URL, ".svc.cluster.local")
	harness.AwaitGone[networkingv1.Ingress](h, "m-kserve-ingress")

	require.NoError(t, h.Admin.Delete(h.Ctx, theirs))
	h.awaitURL("http://m-" + h.Namespace + ".example.com")
	h.awaitCondition(v1alpha2.IngressReady, "True", "IngressClassNotFound", `"istio"`)
}

func TestAnotherNamespacesAddressesStayItsOwn(t *testing.T) {
	h := start(t)
	other := h.In(h.NewNamespace(h.Namespace + "-other"))
	other.Apply("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: theirs}, spec: {rules: [{host: secret.example.org}]}}")
	reference := spec("router: {ingress: {refs: [{name: theirs, namespace: " + other.Namespace + "}]}}")
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, reference)), "spec.router.ingress.refs[0].namespace")
	h.Apply(base, reference, stored)
	assert.NotContains(t, fmt.Sprint(h.awaitCondition(v1alpha2.IngressReady, "False", "RefsInvalid").Status), "secret.example.org")

	other.Report(other.Apply("{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gw}}",
		spec("gatewayClassName: any, listeners: [{name: http, protocol: HTTP, port: 80}]")), "addresses: [{value: 203.0.113.9}]")
	h.Apply(base, spec("router: {route: {}, gateway: {refs: [{name: gw, namespace: "+other.Namespace+"}]}}"))
	assert.NotContains(t, h.awaitCondition(v1alpha2.HTTPRoutesReady, "Unknown", "ParentStatusNotAvailable").Status.URL, "203.0.113.9")
	h.Report(harness.Await[gatewayv1.HTTPRoute](h, "m-kserve-route"), fmt.Sprintf(
		"parents: [{parentRef: {name: gw, namespace: %s}, controllerName: example.com/gw, conditions: [%s]}]", other.Namespace, condition("Accepted", "True", "Accepted")))
	h.awaitURL("http://203.0.113.9/" + h.Namespace + "/m")
}

func TestAPickerGetsOnlyTheRightsThatItNeeds(t *testing.T) {
	h := start(t)
	leaseRules := func(want ...string) {
		t.Helper()
		harness.Await(h, "m-epp-role", func(c *assert.CollectT, role *rbacv1.Role) {
			var got []string
			for _, rule := range role.Rules {
				if slices.Contains(rule.Resources, "leases") {
					got = append(got, fmt.Sprint(rule.Verbs, rule.ResourceNames))
				}
			}
			assert.Equal(c, want, got)
		})
	}
	h.Apply(base, spec("router: {scheduler: {}}"))
	leaseRules()
	h.awaitBindings(1)
	h.Settle()
	harness.AwaitGone[corev1.Secret](h, "m-epp-metrics")

	h.Apply(base, spec("router: {scheduler: {replicas: 2, template: {serviceAccountName: ours, containers: []}}}"))
	leaseRules("[create] []", "[get update] [epp-"+h.Namespace+"-m-inference-pool.gateway-api-inference-extension.sigs.k8s.io epp-"+h.Namespace+"-m-inference-pool.llm-d.ai]")
	h.awaitBindings(0)

	h.Apply(base, spec("router: {scheduler: {replicas: 1}}"))
	h.awaitBindings(1)
	h.Configure("llmInferenceService", `{"disableAuthDelegation": true}`)
	h.awaitBindings(0)
}

func TestTheSchedulerFollowsTheEnginesDownloadSettings(t *testing.T) {
	h := start(t)
	mirror := func(url string) {
		h.Apply(base, spec("router: {scheduler: {config: {inline: {plugins: [{type: precise-prefix-cache-scorer}]}}}}"),
			spec("template: {containers: [], initContainers: [{name: storage-initializer, env: [{name: HF_ENDPOINT, value: "+url+"}]}]}"))
		harness.Await(h, "m-kserve-router-scheduler", func(c *assert.CollectT, d *appsv1.Deployment) {
			assert.Contains(c, d.Spec.Template.Spec.InitContainers[0].Env, corev1.EnvVar{Name: "HF_ENDPOINT", Value: url})
		})
	}
	mirror("one")
	mirror("two")

	// A hash of the first version lacks these variables. That must release no template that waits.
	h.Configure("storageInitializer", `{"image": "initializer:2"}`)
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "scheduler")
	h.Stop()
	before := harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler")
	h.Patch(before.DeepCopy(), annotate("berth.serving.kserve.io/owner-hash", "1:0123456789"))
	h.StartManager()
	after := harness.Await(h, before.Name, func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Regexp(c, "^3:", d.Annotations["berth.serving.kserve.io/owner-hash"])
	})
	assert.Equal(t, before.Spec.Template, after.Spec.Template)
}

func TestATenantCannotClaimACache(t *testing.T) {
	h := start(t)
	d := h.serve(spec(fmt.Sprintf(`annotations: {%s: '{"cache": "theirs", "claim": "theirs"}', note: kept}, labels: {%s: theirs}`, modelcache.MountAnnotation, modelcache.Label)))
	assert.Equal(t, map[string]string{"note": "kept", origin.ReportersAnnotation: "storage-initializer"}, d.Spec.Template.Annotations)
	assert.NotContains(t, d.Spec.Template.Labels, modelcache.Label)
	assert.Len(t, d.Spec.Template.Spec.InitContainers, 1, "it downloads its own copy")
}

func TestTemplatesPastTheBudgetAreRefusedOrGetACondition(t *testing.T) {
	h := start(t)
	greedy := []string{
		annotate("big", strings.Repeat("x", 100_000)),
		spec("template: {containers: [{name: main, args: [" + strings.Repeat("'{{ .Annotations.big }}',", 900) + "]}]}"),
	}
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, greedy...)), "spec.template.containers[0].args[10]")
	h.Apply(base, append(greedy, stored)...)
	h.awaitReady("False", "CombineBaseError", "1048576 bytes together")
}

func TestAnAuthorityWhoseKeyThePodsHadIsReplacedWhenTheyRestart(t *testing.T) {
	h := start(t)
	h.Configure("ingress", `{"enableLLMInferenceServiceTLS": true}`)
	h.serve()

	// Put the two Secrets and the template back into the form of Berth 0.2.
	h.Stop()
	_, shared, err := servingcert.Ensure(servingcert.Certificate{}, servingcert.Authority{}, nil, false, time.Now())
	require.NoError(t, err)
	old := harness.Await[corev1.Secret](h, certificate)
	old.Data = maps.Clone(shared.Data)
	old.Data["ca.crt"] = old.Data["tls.crt"]
	require.NoError(t, h.Admin.Update(h.Ctx, old))
	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[corev1.Secret](h, "m-kserve-authority")))
	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[appsv1.Deployment](h, "m-kserve")))
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &appsv1.ControllerRevision{}, client.InNamespace(h.Namespace)))
	h.StartManager()

	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "a new certificate authority waits")
	before := h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	kept := harness.Await(h, certificate, covers("m-kserve-workload-svc."+h.Namespace+".svc"))
	assert.Equal(t, old.Data["ca.crt"], kept.Data["ca.crt"])
	assert.NotEqual(t, old.Data["tls.key"], kept.Data["tls.key"])

	h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
	harness.Await(h, certificate, func(c *assert.CollectT, s *corev1.Secret) { assert.NotEqual(c, old.Data["ca.crt"], s.Data["ca.crt"]) })
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.NotEqual(c, before.Spec.Template, d.Spec.Template)
	})
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Nil(c, svc.Status.Condition(v1beta1.TemplatePending))
	})
}

func TestEveryPresetIsAdmittedInARestrictedNamespace(t *testing.T) {
	h := start(t)
	h.EnforceRestricted()
	const data, pipeline = "worker: {containers: []}, parallelism: {data: 2, dataLocal: 1}", "worker: {containers: []}, parallelism: {pipeline: 2}"
	for name, shape := range map[string]string{"single": "replicas: 1", "data": data, "pipeline": pipeline} {
		h.Apply(base, "metadata: {name: "+name+"}", spec(shape+", model: {lora: {adapters: [{name: a, uri: 's3://b/a'}]}}"))
		h.Apply(base, "metadata: {name: split-"+name+"}", spec(shape+", router: {scheduler: {}}, prefill: {"+shape+"}"))
		h.RunPod(harness.Await[appsv1.Deployment](h, "split-"+name+"-kserve-router-scheduler").Spec.Template, "{}")
		for _, workload := range []string{name + "-kserve%s", "split-" + name + "-kserve%s", "split-" + name + "-kserve%s-prefill"} {
			if name == "single" {
				h.RunPod(harness.Await[appsv1.Deployment](h, fmt.Sprintf(workload, "")).Spec.Template, "{}")
				continue
			}
			group := harness.Await[lwsv1.LeaderWorkerSet](h, fmt.Sprintf(workload, "-mn")).Spec.LeaderWorkerTemplate
			h.RunPod(group.WorkerTemplate, "{}")
			h.RunPod(ptr.Deref(group.LeaderTemplate, group.WorkerTemplate), "{}")
		}
	}
}
