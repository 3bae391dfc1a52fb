package compose_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/property"
)

func applied(result *compose.Result) (names []string) {
	for _, layer := range result.Layers {
		names = append(names, layer.Namespace+"/"+strings.TrimPrefix(layer.Name, "kserve-config-llm-"))
	}
	return names
}

func TestTheShapeChoosesThePresets(t *testing.T) {
	const data, pipeline = "worker: {}, parallelism: {data: 4, dataLocal: 2}", "worker: {}, parallelism: {pipeline: 2}"
	for spec, want := range map[string]string{
		"{}":                 "template",
		"{" + data + "}":     "worker-data-parallel",
		"{" + pipeline + "}": "worker-pipeline-parallel",
		"{prefill: {}, router: {route: {}, scheduler: {}}}":                                 "scheduler router-route prefill-template decode-template",
		"{" + data + ", prefill: {" + pipeline + "}}":                                       "prefill-worker-pipeline-parallel decode-worker-data-parallel",
		"{" + pipeline + ", prefill: {" + data + "}}":                                       "prefill-worker-data-parallel decode-worker-pipeline-parallel",
		"router: {route: {http: {refs: [{name: r}]}}, scheduler: {pool: {ref: {name: p}}}}": "template",
	} {
		result, err := llmtest.Composer(t).Compose(t.Context(), llmtest.Service(t, spec), false)
		require.NoError(t, err, spec)
		assert.Equal(t, want, strings.ReplaceAll(strings.Join(applied(result), " "), "kserve/", ""), spec)
	}
}

func TestEveryPresetPassesAdmission(t *testing.T) {
	presets, err := llmtest.Presets()
	require.NoError(t, err)
	const engines = 3
	require.Len(t, presets, len(compose.Presets)+engines)
	for _, preset := range presets {
		assert.Nil(t, compose.CheckTemplates(&preset.Spec, llmtest.Settings), preset.Name)
	}
}

func TestLookupAndPinning(t *testing.T) {
	own := llmtest.Config(t, "kserve-config-llm-template", "template: {containers: [{name: main, image: own}]}")
	svc := llmtest.Service(t, "{}")
	result, err := llmtest.Composer(t, own).Compose(t.Context(), svc, false)
	require.NoError(t, err)
	assert.Equal(t, []corev1.Container{{Name: "main", Image: "own"}}, result.Spec.Template.Containers, "the first hit is used whole")

	composer := llmtest.Composer(t)
	svc.Status.Annotations = composer.Naming.Pins(nil)
	composer.Naming.Prefix = "next-"
	result, err = composer.Compose(t.Context(), svc, false)
	require.NoError(t, err)
	assert.Equal(t, []string{"kserve/template"}, applied(result))

	composer.Naming.Pin = false
	_, err = composer.Compose(t.Context(), svc, false)
	assert.ErrorContains(t, err, `no LLMInferenceServiceConfig "next-config-llm-template" in namespace ns or kserve`)
}

func TestTemplatesSeeBaseRefs(t *testing.T) {
	composer := llmtest.Composer(t, llmtest.Config(t, "wide", `{model: {uri: "", name: "{{ .Name }}-base"}, worker: {}, parallelism: {data: 8, dataLocal: 4}}`))
	for spec, name := range map[string]string{"baseRefs: [{name: wide}]": "m-base", "{baseRefs: [{name: ' wide '}], model: {uri: '', name: mine}}": "mine"} {
		result, err := composer.Compose(t.Context(), llmtest.Service(t, spec), false)
		require.NoError(t, err)
		line := strings.Join(result.Spec.Worker.Containers[0].Command[3:], " ")
		assert.Contains(t, line, "--served-model-name "+name+" ")
		assert.Contains(t, line, "--data-parallel-size 8 --data-parallel-size-local 4")
	}
}

func expandArg(t require.TestingT, arg string) (string, error) {
	svc := llmtest.Service(t, "{parallelism: {tensor: 2}, template: {containers: [{name: main}]}}")
	svc.Spec.Template.Containers[0].Args = []string{arg}
	result, err := llmtest.Composer(t).Compose(context.Background(), svc, true)
	if err != nil {
		return "", err
	}
	return result.Spec.Template.Containers[0].Args[0], nil
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"{{ .ObjectMeta.Namespace }}/{{.Name}}/{{ .Spec.Model.Name }}":                  "ns/m/m",
		"tcp://{{ ChildName .ObjectMeta.Name `-epp-service` }}:5557":                    "tcp://m-epp-service:5557",
		"{{ .GlobalConfig.IngressGatewayNamespace }} {{ .GlobalConfig.EnableTLS }}":     "kserve true",
		"{{ or .Spec.Prefill.Parallelism.Tensor 1 }}":                                   "1",
		"a \\\n  {{- if .Spec.Parallelism.Tensor -}} \n-t {{- else }}no{{ end }} \\\nb": "a \\\n\n-t \\\nb",
		"{{ with .Spec.Parallelism }}{{ .Tensor }}{{ end }}":                            "2",
		"{{ `{{ a }} {{ b }}` }}":                                                       "{{ a }} {{ b }}",
		`{"a":{{{ .Name }}}}`:                                                           `{"a":{m}}`,
		"{{ .Prompt }}{{ if .System }}x{{ end }}":                                       "{{ .Prompt }}{{ if .System }}x{{ end }}",
	} {
		got, err := expandArg(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	_, err := expandArg(t, "{{ .Spec.Mod.Name }}")
	assert.ErrorContains(t, err, "spec.template.containers[0].args[0]: Invalid value: there is no field Mod")
	_, err = expandArg(t, strings.Repeat("{{", 20_000))
	assert.ErrorContains(t, err, "at most")
}

func TestChatTemplatesStayText(t *testing.T) {
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{
		"{{ message['content'] | trim }}", "{%- if tools -%}", "{{- bos_token -}}", `{{ "\n" }}`, "{{ '<|im_start|>' + m.role }}", "\n  ", "{# note #}",
		"{{ tool.Name }}", "{{ '```json' }}", "{{ not x }}", "{{ (a + b) }}", "{{ range(3) }}", "{{ ' .Name' }}", "{{ ", " }}", "$HOME",
	}))
	property.Check(t, func(t *rapid.T) {
		before, after := strings.Join(pieces.Draw(t, "before"), ""), strings.Join(pieces.Draw(t, "after"), "")
		got, err := expandArg(t, before+after)
		require.NoError(t, err)
		require.Equal(t, before+after, got)

		got, err = expandArg(t, before+"{{ .Name }}"+after)
		require.NoError(t, err)
		require.Equal(t, before+"m"+after, got)
	})
}

func TestAConfigsTemplatesAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"{{ .Title }}":                     "no field Title",
		"{{ .Name ":                        "unclosed action",
		"{{ if .Name }}":                   "unexpected EOF",
		"{{ .Name | upper }}":              "function upper",
		"{{ .Labels.team }} {{ content }}": "",
	} {
		fault := compose.CheckTemplates(&compose.Spec{WorkloadSpec: v1alpha2.WorkloadSpec{Labels: map[string]string{"a": text}}}, llmtest.Settings)
		if want == "" {
			assert.Nil(t, fault)
		} else if assert.NotNil(t, fault, text) {
			assert.Equal(t, "spec.labels[a]", fault.Field)
			assert.Contains(t, fault.Detail, want)
		}
	}
}

func TestANameIsKeptOutOfOthersScripts(t *testing.T) {
	composer := llmtest.Composer(t, llmtest.Config(t, "kserve-config-llm-template",
		`template: {containers: [{name: main, command: [/bin/bash, -c, "vllm serve --served-model-name {{ .Spec.Model.Name }}"]}]}`))
	_, err := composer.Compose(t.Context(), llmtest.Service(t, `model: {uri: "", name: "a; reboot"}`), false)
	assert.ErrorContains(t, err, "spec.model.name has characters that the shell script of container main")
	_, err = composer.Compose(t.Context(), llmtest.Service(t, `model: {uri: "", name: "acme/tiny-1.5:q4"}`), false)
	assert.NoError(t, err)
}

func TestAnOverlayCanRemoveAndReplace(t *testing.T) {
	svc := llmtest.Service(t, `
router: {scheduler: {}}
template:
  containers: [{name: main, livenessProbe: {}, readinessProbe: {tcpSocket: {port: 8000}}}]
  volumes: [{name: model-cache, persistentVolumeClaim: {claimName: c}}]`)
	svc.Annotations = map[string]string{v1alpha2.WithoutContainersAnnotation: "other, tokenizer"}
	result, err := llmtest.Composer(t).Compose(t.Context(), svc, false)
	require.NoError(t, err)
	main := result.Spec.Template.Containers[0]
	assert.Nil(t, main.LivenessProbe)
	assert.Nil(t, main.ReadinessProbe.HTTPGet)
	assert.EqualValues(t, 2, main.ReadinessProbe.FailureThreshold)
	assert.Nil(t, result.Spec.Template.Volumes[0].EmptyDir)
	assert.Nil(t, podspec.Container(result.Spec.Router.Scheduler.Template.Containers, "tokenizer"))
}

func TestMerge(t *testing.T) {
	merged, err := compose.Merge(llmtest.Spec(t, `
model: {uri: hf://a/b, lora: {adapters: [{uri: hf://a/x}]}}
replicas: 3
parallelism: {tensor: 2, expert: true}
labels: {a: base, b: base}
template: {containers: [{name: main, args: [one], env: [{name: A, value: base}, {name: B, value: base}]}]}
router: {scheduler: {config: {inline: {kind: K, plugins: [{type: one}]}}}}
`), llmtest.Spec(t, `
model: {uri: "", lora: {adapters: [{uri: hf://a/y}]}}
replicas: 0
parallelism: {pipeline: 2}
labels: {b: over}
template: {containers: [{name: main, args: [two], env: [{name: B, value: over}]}, {name: more}]}
router: {route: {}, scheduler: {config: {inline: {plugins: [{type: two}]}}}}
`))
	require.NoError(t, err)
	assert.Equal(t, llmtest.Spec(t, `
model: {uri: hf://a/b, lora: {adapters: [{uri: hf://a/y}]}}
replicas: 0
parallelism: {tensor: 2, pipeline: 2, expert: true}
labels: {a: base, b: over}
template: {containers: [{name: main, args: [two], env: [{name: A, value: base}, {name: B, value: over}]}, {name: more}]}
router: {route: {}, scheduler: {config: {inline: {kind: K, plugins: [{type: two}]}}}}
`), merged)
}

func TestMergeLaws(t *testing.T) {
	fragments := rapid.SampledFrom([]string{
		"{}", "replicas: 2", "replicas: 0", "labels: {a: b}", "labels: {a: c, d: e}", "parallelism: {tensor: 4}", "prefill: {replicas: 1}",
		"template: {containers: [{name: main, image: a, args: [p]}]}", "template: {containers: [{name: main, env: [{name: A, value: b}]}]}",
		"template: {initContainers: [{name: i}], volumes: [{name: v, emptyDir: {}}]}", "template: {volumes: [{name: v, hostPath: {path: /}}]}",
		"prefill: {worker: {nodeSelector: {a: b}}}", "router: {route: {}}", "router: {scheduler: {template: {containers: [{name: main}]}}}",
		"router: {gateway: {refs: [{name: g}]}}", "model: {uri: 's3://b/m', name: x}",
	})
	merge := func(t *rapid.T, base, over *compose.Spec) *compose.Spec {
		before := []*compose.Spec{base.DeepCopy(), over.DeepCopy()}
		merged, err := compose.Merge(base, over)
		require.NoError(t, err)
		require.Equal(t, before, []*compose.Spec{base, over}, "the inputs are a cache's")
		return merged
	}
	spec := rapid.Custom(func(t *rapid.T) *compose.Spec {
		spec := &compose.Spec{}
		for _, fragment := range rapid.SliceOfN(fragments, 0, 5).Draw(t, "fragments") {
			spec = merge(t, spec, llmtest.Spec(t, fragment))
		}
		return spec
	})
	property.Check(t, func(t *rapid.T) {
		base, over := spec.Draw(t, "base"), spec.Draw(t, "over")
		require.Equal(t, base, merge(t, base, &compose.Spec{}))
		require.Equal(t, over, merge(t, &compose.Spec{}, over))
		once := merge(t, base, over)
		require.Equal(t, once, merge(t, once, over), "a second time changes nothing")
	})
}

func TestARouteWithOnlyTheDefaultRuleKeepsThePresetsRules(t *testing.T) {
	const spec = "router: {route: {http: {spec: {hostnames: [a.example.com], rules: [{matches: [{path: {type: PathPrefix, value: /}}]}]}}}}"
	result, err := llmtest.Composer(t).Compose(t.Context(), llmtest.Service(t, spec), false)
	require.NoError(t, err)
	route := result.Spec.Router.Route.HTTP.Spec
	assert.Len(t, route.Hostnames, 1)
	require.NotEmpty(t, route.Rules)
	for _, rule := range route.Rules {
		assert.NotEmpty(t, rule.BackendRefs)
	}
}

func TestAnAdaptersURIIsATemplate(t *testing.T) {
	const spec = `model: {uri: "hf://a/b", lora: {adapters: [{name: a, uri: "s3://b/{{ .Namespace }}"}]}}`
	result, err := llmtest.Composer(t).Compose(t.Context(), llmtest.Service(t, spec), false)
	require.NoError(t, err)
	assert.Equal(t, "s3://b/ns", result.Spec.Model.LoRA.Adapters[0].URI)
}

func TestTheWorkOfAllTemplatesIsBounded(t *testing.T) {
	config := llmtest.Config(t, "busy", "template: {containers: [{name: main}]}")
	const loops = "{{ range .Spec.Template.Containers }}{{ range .Args }}{{ if eq . $.Name }}x{{ end }}{{ end }}{{ end }}"
	config.Spec.Template.Containers[0].Args = slices.Repeat([]string{loops}, 500)
	_, err := llmtest.Composer(t, config).Compose(t.Context(), llmtest.Service(t, "baseRefs: [{name: busy}]"), false)
	assert.ErrorContains(t, err, "spec.template.containers[0].args[")
	assert.ErrorContains(t, err, "steps together")
}

func TestTheWorkOfAllMergesIsBounded(t *testing.T) {
	config := llmtest.Config(t, "long", "template: {containers: [{name: main}]}")
	for i := range 800 {
		config.Spec.Template.Containers[0].Env = append(config.Spec.Template.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("V", i)})
	}
	compose := func(refs int) error {
		svc := llmtest.Service(t, "baseRefs: ["+strings.Repeat("{name: long},", refs)+"]")
		_, err := llmtest.Composer(t, config).Compose(t.Context(), svc, false)
		return err
	}
	assert.NoError(t, compose(1))
	assert.ErrorContains(t, compose(32), "too many long lists")
}

// FuzzTemplates checks the search for actions: it never panics, and leaves alone a text that refers to nothing.
func FuzzTemplates(f *testing.F) {
	for _, seed := range []string{
		"{{ .Name }}", "{{- if .Spec.Parallelism.Tensor -}} -t {{- end }}", "{{ `{{ a }}` }}", `{"a":{{{ .Name }}}}`,
		"{{ message['content'] | trim }}", "{{ ChildName .Name `-x` }}", "{{ range $k, $v := .Labels }}{{ $v }}{{ end }}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := expandArg(t, text)
		if !utf8.ValidString(text) {
			return // The API server stores no such text.
		}
		if !strings.ContainsAny(text, ".`C") && len(text) < 20_000 {
			require.NoError(t, err)
			require.Equal(t, text, got)
		}
		again, _ := expandArg(t, text)
		require.Equal(t, got, again)
	})
}
