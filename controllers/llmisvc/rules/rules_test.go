package rules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
)

func TestService(t *testing.T) {
	const hpa, keda = "scaling: {maxReplicas: 2, wva: {hpa: {}}}", "scaling: {maxReplicas: 2, wva: {keda: {%}}}"
	with := func(fields string) string { return strings.Replace(keda, "%", fields, 1) }
	for spec, want := range map[string]string{
		"model: {uri: acme/tiny}":                                                             "spec.model.uri",
		"{model: {uri: x}, storageInitializer: {enabled: false}}":                             "",
		"model: {uri: '', name: --help}":                                                      "spec.model.name",
		"model: {uri: '', name: a, lora: {adapters: [{uri: 'hf://a/b'}, {uri: b, name: a}]}}": "spec.model.lora.adapters[0].name spec.model.lora.adapters[1].uri spec.model.lora.adapters[1].name",
		"labels: {a: 'not a value', b: '{{ .Name }}'}":                                        "spec.labels",
		"template: {containers: [{image: i}]}":                                                "spec.template.containers[0].name",

		"worker: {}":                    "spec.worker",
		"parallelism: {pipeline: 5000}": "spec.parallelism",
		"model: {uri: 'hf://" + strings.Repeat("a", 17000) + "'}":                     "spec.model.uri",
		"template: {containers: [{name: main, resources: {limits: {memory: 500m}}}]}": "spec.template.containers[0].resources.limits.memory",
		"prefill: {worker: {}, parallelism: {tensor: 2}}":                             "spec.prefill.worker",
		"parallelism: {pipeline: 2, data: 2, dataLocal: 1}":                           "spec.parallelism",
		"parallelism: {data: 2}":                                                      "spec.parallelism.dataLocal",
		"parallelism: {dataLocal: 2}":                                                 "spec.parallelism.data",
		"parallelism: {data: 6, dataLocal: 4}":                                        "spec.parallelism.data",
		"{replicas: 1, " + hpa + "}":                                                  "spec.scaling",
		"scaling: {minReplicas: 3, maxReplicas: 2}":                                   "spec.scaling.minReplicas spec.scaling.wva",
		"scaling: {maxReplicas: 2, wva: {hpa: {}, keda: {}}}":                         "spec.scaling.wva",
		"{" + hpa + ", prefill: {" + with("") + "}}":                                  "spec.prefill.scaling.wva",
		with("idleReplicaCount: 1"):                                                   "spec.scaling.wva.keda.idleReplicaCount",
		with("advanced: {scalingModifiers: {formula: f}}"):                            "spec.scaling.wva.keda.advanced.scalingModifiers",
		with("advanced: {restoreToOriginalReplicaCount: true}"):                       "",

		"router: {route: {http: {refs: [{name: r}], spec: {}}}}":                                   "spec.router.route.http",
		"router: {gateway: {}, route: {http: {refs: [{name: r}]}}}":                                "spec.router.route.http.refs",
		"router: {gateway: {refs: [{name: a}]}, route: {http: {spec: {parentRefs: [{name: b}]}}}}": "spec.router.route.http.spec",
		"router: {gateway: {refs: [{name: a}]}, route: {http: {spec: {parentRefs: [{name: a}]}}}}": "",
		"router: {scheduler: {replicas: 0, config: {}}}":                                           "spec.router.scheduler.replicas spec.router.scheduler.config",
		"router: {scheduler: {config: {inline: {}}}}":                                              "spec.router.scheduler.config.inline",
		"router: {scheduler: {config: {ref: {key: k}}}}":                                           "spec.router.scheduler.config.ref.name",
	} {
		var fields []string
		for _, err := range rules.Service(&llmtest.Service(t, spec).Spec, false) {
			fields = append(fields, err.Field)
		}
		assert.Equal(t, want, strings.Join(fields, " "), spec)
	}
	assert.Empty(t, rules.Service(llmtest.Spec(t, "worker: {}"), true), "a config may have the model and the parallelism")
}

func TestUpdate(t *testing.T) {
	group := llmtest.Spec(t, "{worker: {}, parallelism: {data: 4, dataLocal: 2}}")
	assert.Empty(t, rules.Update(group, llmtest.Spec(t, "{worker: {}, parallelism: {pipeline: 2, tensor: 8}, prefill: {}}")))
	assert.ErrorContains(t, rules.Update(group, llmtest.Spec(t, "{}")).ToAggregate(), "spec.parallelism: Unsupported value: 1: the number of pods in a group must stay 2")
	assert.Empty(t, rules.Update(llmtest.Spec(t, "{}"), llmtest.Spec(t, "parallelism: {pipeline: 2}")), "one pod stays one pod")
}

func TestWarnings(t *testing.T) {
	for spec, want := range map[string]string{
		"router: {gateway: {}, route: {}, scheduler: {}}":                                                                        "",
		"{parallelism: {tensor: 2}, template: {containers: [{name: main, command: [bash, -c]}]}}":                                "does not name vllm",
		"{model: {uri: '', lora: {adapters: [{uri: u}]}}, template: {containers: [{name: main, args: [--lora_modules, a=/a]}]}}": "unless your --lora-modules",
		"prefill: {}":             "spec.prefill gets no requests",
		"router: {gateway: {}}":   "spec.router.gateway has no effect",
		"router: {scheduler: {}}": "add spec.router.route",
		"router: {route: {}, ingress: {}, scheduler: {}}":                                        "through the Ingress",
		"router: {route: {}, scheduler: {replicas: 2, pool: {ref: {name: p}}}}":                  "its own picker",
		"parallelism: {data: 4, dataLocal: 2}":                                                   "all ranks run in one pod",
		"parallelism: {dataRPCPort: 1}":                                                          "spec.parallelism.dataRPCPort has no effect",
		"{storageInitializer: {enabled: false}, model: {uri: '', lora: {adapters: [{uri: u}]}}}": "spec.model.lora.adapters has no effect",
	} {
		if got := rules.Warnings(llmtest.Spec(t, spec)); want == "" {
			assert.Empty(t, got)
		} else if assert.Len(t, got, 1, spec) {
			assert.Contains(t, got[0], want)
		}
	}
}
