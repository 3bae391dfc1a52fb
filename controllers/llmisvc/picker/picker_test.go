package picker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/picker"
)

func configure(version, text string, args ...string) []string {
	pod := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Args: args}, {Name: picker.Tokenizer}}}}
	pod.Annotations = map[string]string{picker.VersionAnnotation: version}
	if err := picker.Configure(pod, "main", picker.Options{Text: text}); err != nil {
		return []string{err.Error()}
	}
	return pod.Spec.Containers[0].Args
}

func TestTheFirstSourceWins(t *testing.T) {
	assert.Equal(t, []string{"-v", "--config-text", "a: 1\n"}, configure("0.7.0", "a: 1", "--config-file=f", "-v", "-configText", "b: 2"))
	assert.Equal(t, []string{"--config-text", "b: 2\n"}, configure("0.7.0", "", "-configText", "b: 2"))
	assert.Equal(t, []string{"--configFile", "f"}, configure("0.7.0", "", "--configFile", "f"))
	assert.Contains(t, configure("0.7.0", "")[1], "single-profile-handler")
	assert.Equal(t, "not: [yaml $$(HOME)", configure("0.7.0", "not: [yaml $(HOME)")[1], "the picker says what is wrong with it")
}

func TestEdits(t *testing.T) {
	for name, c := range map[string]struct {
		version, text, want string
		args                []string
	}{
		"the tokenizer": {
			version: "0.7.0",
			text:    "plugins: [{type: precise-prefix-cache-scorer, parameters: {indexerConfig: {tokenProcessorConfig: {blockSize: 16}}}}, {type: prefix-cache-scorer, parameters: {blockSize: 5}}]",
			want: `plugins:
- type: precise-prefix-cache-scorer
  parameters:
    tokenProcessorConfig: {blockSize: 16}
    indexerConfig: {tokenizersPoolConfig: {modelName: base, uds: {socketFile: /tmp/tokenizer/tokenizer-uds.socket}}}
- {type: prefix-cache-scorer, parameters: {blockSizeTokens: 5}}`,
		},
		"old handlers": {
			version: "0.7.1",
			text:    "{plugins: [{type: prefill-header-handler}, {type: pd-profile-handler, parameters: {threshold: 0, hashBlockSize: 5}}], schedulingProfiles: [{plugins: [{pluginRef: pd-profile-handler}]}]}",
			want: `{plugins: [{type: disagg-headers-handler}, {type: always-disagg-pd-decider}, {type: disagg-profile-handler, parameters: {deciders: {prefill: always-disagg-pd-decider}}}],
  schedulingProfiles: [{plugins: [{pluginRef: disagg-profile-handler}]}]}`,
		},
		"old names of profiles": {
			version: "0.9.0", text: "plugins: [{type: pd-profile-handler, parameters: {deciderPluginName: d, prefillProfile: p, decodeProfile: e}}]",
			want: "plugins: [{type: disagg-profile-handler, parameters: {deciders: {prefill: d}, profiles: {prefill: p, decode: e}}}]",
		},
		"a prefix cache's size": {
			version: "0.9.0", text: "plugins: [{type: prefix-cache-scorer, parameters: {lruCapacityPerServer: 7}}]",
			want: "plugins: [{type: approx-prefix-cache-producer, parameters: {lruCapacityPerServer: 7}}, {type: prefix-cache-scorer}]",
		},
		"several prefix caches": {
			version: "0.9.0", text: "plugins: [{type: prefix-cache-scorer, name: gpu}, {type: prefix-cache-scorer, name: cpu, parameters: {lruCapacityPerServer: 7}}]",
			want: `plugins: [{type: approx-prefix-cache-producer, name: cpu-producer, parameters: {lruCapacityPerServer: 7}},
  {type: prefix-cache-scorer, name: gpu}, {type: prefix-cache-scorer, name: cpu, parameters: {prefixMatchInfoProducerName: cpu-producer}}]`,
		},
		"a decider for each stage": {
			version: "0.9.0", text: "plugins: [{type: disagg-profile-handler, parameters: {prefillDeciderPluginName: p, encodeDeciderPluginName: e}}]",
			want: "plugins: [{type: disagg-profile-handler, parameters: {deciders: {prefill: p, encode: e}}}]",
		},
		"a newer group, for the preset's picker": {version: "0.9.0", text: "apiVersion: llm-d.ai/v1alpha1", want: "apiVersion: llm-d.ai/v1alpha1"},
		"a newer group, for an older picker":     {version: "0.7.1", text: "apiVersion: llm-d.ai/v1alpha1", want: "apiVersion: inference.networking.x-k8s.io/v1alpha1"},
		"a named decider": {
			version: "0.7.0", text: "plugins: [{type: pd-profile-handler, parameters: {deciderPluginName: d}}]",
			want: "plugins: [{type: disagg-profile-handler, parameters: {deciders: {prefill: d}}}]",
		},
		"a real threshold": {
			version: "0.7.0", text: "plugins: [{type: pd-profile-handler, parameters: {threshold: 9}}]",
			want: "plugins: [{type: prefix-based-pd-decider, parameters: {nonCachedTokens: 3}}, {type: disagg-profile-handler, parameters: {deciders: {prefill: prefix-based-pd-decider}}}]",
		},
		"an old picker": {version: "0.6.0", text: "plugins: [{type: pd-profile-handler}]", want: "plugins: [{type: pd-profile-handler}]"},
		"metric flags": {
			version: "0.9.0", text: "kind: K", args: []string{"--lora-info-metric", "l", "--kv-cache-usage-percentage-metric=k"},
			want: `{kind: K, plugins: [{type: core-metrics-extractor, parameters: {engineConfigs: [{name: vllm, loraSpec: l, kvUsageSpec: k,
  cacheInfoSpec: "vllm:cache_config_info", queuedRequestsSpec: "vllm:num_requests_waiting", runningRequestsSpec: "vllm:num_requests_running"}]}}]}`,
		},
		"odd shapes": {version: "0.7.0", text: "plugins: [7, {type: [a], name: {b: c}}, {type: prefix-cache-scorer}]", want: "plugins: [7, {type: [a], name: {b: c}}, {type: prefix-cache-scorer}]"},
	} {
		t.Run(name, func(t *testing.T) {
			args := configure(c.version, c.text, c.args...)
			require.Len(t, args, 2)
			assert.YAMLEq(t, c.want, args[1])
		})
	}
}

func TestAMetricFlagThatCannotBeMovedIsReported(t *testing.T) {
	assert.Contains(t, configure("0.9.0", "", "--config-file=f", "--lora-info-metric=l")[0], "no longer takes --lora-info-metric")
}
