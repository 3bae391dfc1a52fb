package picker

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	oldExtractor = "model-server-protocol-metrics"
	newExtractor = "core-metrics-extractor"
	metricSource = "metrics-data-source"
	schemeFlag   = "model-server-metrics-scheme"
)

// metricFlags became fields of a plugin in version 0.7. An entry for vLLM replaces the built-in
// one whole, so it must repeat the defaults.
var metricFlags = []struct{ flag, field, byDefault string }{
	{"total-queued-requests-metric", "queuedRequestsSpec", "vllm:num_requests_waiting"},
	{"total-running-requests-metric", "runningRequestsSpec", "vllm:num_requests_running"},
	{"kv-cache-usage-percentage-metric", "kvUsageSpec", "vllm:kv_cache_usage_perc"},
	{"lora-info-metric", "loraSpec", "vllm:lora_requests_info"},
	{"cache-info-metric", "cacheInfoSpec", "vllm:cache_config_info"},
}

// removedFlag returns a flag of the picker that stops version v, or nothing.
func removedFlag(picker *corev1.Container, v *version.Version) string {
	for _, m := range metricFlags {
		if v.AtLeast(v07) && HasFlag(picker, m.flag) {
			return m.flag
		}
	}
	return ""
}

// takeMetricFlags moves the flags about the model servers' metrics into the config, where version v wants them.
func (c config) takeMetricFlags(picker *corev1.Container, v *version.Version) {
	extractor := oldExtractor
	if v.AtLeast(v08) {
		extractor = newExtractor
		c.rename(oldExtractor, newExtractor)
	} else {
		c.rename(newExtractor, oldExtractor)
	}
	if removedFlag(picker, v) != "" {
		engine := map[string]any{"name": "vllm"}
		for _, m := range metricFlags {
			value, given := takeAnywhere(picker, m.flag)
			if engine[m.field] = value; !given {
				engine[m.field] = m.byDefault
			}
		}
		c.declare(extractor).ensure("parameters").fill("engineConfigs", []any{engine})
		if v.LessThan(v09) {
			c.enableDataLayer(extractor, picker)
		}
	}
	if v.AtLeast(v10) {
		if scheme, given := takeAnywhere(picker, schemeFlag); given {
			c.declare(metricSource).ensure("parameters").fill("scheme", scheme)
		}
	}
}

// enableDataLayer connects an extractor to its source, which later versions do by themselves.
func (c config) enableDataLayer(extractor string, picker *corev1.Container) {
	c.add("featureGates", "dataLayer")
	source := c.declare(metricSource, extractor)
	if scheme, given := takeAnywhere(picker.DeepCopy(), schemeFlag); given {
		source.ensure("parameters").fill("scheme", scheme)
	}
	c.ensure("data").fill("sources", []any{map[string]any{
		"pluginRef": source.name(), "extractors": []any{map[string]any{"pluginRef": c.declare(extractor).name()}},
	}})
}

// takeAnywhere is takeFlag for both the command and the arguments.
func takeAnywhere(c *corev1.Container, names ...string) (value string, found bool) {
	value, found = takeFlag(&c.Command, names...)
	if later, inArgs := takeFlag(&c.Args, names...); inArgs {
		return later, true
	}
	return value, found
}
