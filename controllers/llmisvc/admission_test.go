package llmisvc_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const older = "apiVersion: serving.kserve.io/v1alpha1"

func TestRefusals(t *testing.T) {
	h := start(t)
	for _, version := range []string{"{}", older} {
		for patch, want := range map[string]string{
			spec("worker: {}"): "spec.worker",
			spec("scaling: {maxReplicas: 2, wva: {keda: {advanced: {scalingModifiers: {formula: f}}}}}"): "owns the formula",
			spec("router: {route: {weight: 1}}"):                                                            "spec.router.route.group: Required",
			spec("rolloutStrategy: {maxSurge: 0, maxUnavailable: 0%}"):                                      "spec.rolloutStrategy.maxUnavailable",
			annotate(rules.DevicePrefix+"device-count", "2"):                                                "exp-dra-device-class]: Required",
			spec("template: {affinity: {nodeAfinity: {}}}"):                                                 `did you mean "nodeAffinity"`,
			spec("model: {lora: {adapters: [{url: 'hf://a'}]}}"):                                            `did you mean "uri"`,
			"metadata: {name: llama-3.1}":                                                                   "metadata.name",
			spec(`router: {route: {http: {spec: {rules: [{matches: [{path: {value: "{{ .Name }}"}}]}]}}}}`): "spec.router.route.http.spec.rules[0].matches[0].path",
		} {
			assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, version, patch)), want, patch)
		}
		for patch, want := range map[string]string{
			spec("baseRefs: [{name: other}]"):       "spec.baseRefs: Forbidden",
			spec(`labels: {a: "{{ .Spec.Nope }}"}`): "spec.labels[a]",
		} {
			assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(config, version, patch)), want, patch)
		}
	}
	const twice = "router: {gateway: {refs: [{name: a}]}, route: {http: {spec: {parentRefs: [{name: a}]}}}}"
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, older, spec(twice))), "both name Gateways")
	assert.NoError(t, h.Admin.Create(h.Ctx, h.Parse(base, spec(twice))))
}

func TestTheCRDsOwnRules(t *testing.T) {
	h := start(t)
	const unadmitted = "metadata: {labels: {" + testenv.SkipAdmission + ": ''}}"
	keda := func(fields string) string { return "scaling: {maxReplicas: 2, wva: {keda: {" + fields + "}}}" }
	for _, manifest := range []string{base, config} {
		for fields, want := range map[string]string{
			"replicas: 1, " + keda(""):                                      "exclude each other",
			"prefill: {replicas: 1, " + keda("") + "}":                      "exclude each other",
			"scaling: {maxReplicas: 2}":                                     "set wva, keda or scaleMetric",
			"scaling: {maxReplicas: 2, wva: {}}":                            "exactly one of hpa and keda",
			"scaling: {minReplicas: 3, maxReplicas: 2, wva: {hpa: {}}}":     "must not exceed",
			keda("idleReplicaCount: 1"):                                     "below minReplicas",
			keda("advanced: {horizontalPodAutoscalerConfig: {name: mine}}"): "chosen by the controller",
		} {
			for _, version := range []string{"{}", older} {
				assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(manifest, unadmitted, version, spec(fields))), want, fields)
			}
		}
		err := h.Admin.Create(h.Ctx, h.Parse(manifest, unadmitted,
			spec("router: {scheduler: {pool: {spec: {selector: {matchLabels: {}}, targetPorts: [{number: 1}, {number: 1}], endpointPickerRef: {name: p}}}}}")))
		assert.ErrorContains(t, err, "listed once")
	}
}

func TestGroupSizeIsFixedThroughBaseRefs(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(config, spec(groupsOfTwo)))
	svc := h.Apply(base, spec("baseRefs: [{name: team}]"))
	assert.ErrorContains(t, h.Admin.Patch(h.Ctx, svc, client.RawPatch(types.MergePatchType, h.JSON(spec("parallelism: {pipeline: 4}")))), "must stay 2")
}

func TestWarnings(t *testing.T) {
	h := start(t)
	warned := func(want string, act func(client.Client) error) {
		t.Helper()
		if got := h.Warnings(act); assert.Len(t, got, 1) {
			assert.Contains(t, got[0], want)
		}
	}
	create := func(patches ...string) func(client.Client) error {
		return func(user client.Client) error { return user.Create(h.Ctx, h.Parse(base, patches...), client.DryRunAll) }
	}
	warned("spec.router.gateway has no effect", create(spec("router: {gateway: {}}")))
	warned(`no LLMInferenceServiceConfig "absent"`, create(spec("baseRefs: [{name: absent}]")))
	warned("criticality has no effect", create(older, spec("model: {criticality: Critical}")))
	warned("is a preset", func(user client.Client) error {
		preset := h.Parse(config, "metadata: {name: kserve-config-llm-template}")
		return user.Patch(h.Ctx, preset, client.RawPatch(types.MergePatchType, h.JSON(spec("replicas: 2"))))
	})
}

func TestAMistypedObjectHarmsNoOther(t *testing.T) {
	h := start(t)
	mistyped := h.Apply(base, older, "metadata: {name: bad, labels: {"+testenv.SkipAdmission+": ''}}", spec("template: {affinity: {nodeAffinity: 7}}"))
	h.Restart()
	h.serve()
	testenv.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(mistyped), mistyped))
		assert.Contains(c, fmt.Sprint(mistyped.Object["status"]), "spec.template.affinity.nodeAffinity")
	})
}
