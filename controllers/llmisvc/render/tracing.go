package render

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func (res *Resolved) tracesEndpoint() string {
	return strings.TrimSpace(ptr.Deref(ptr.Deref(res.Spec.Tracing, v1alpha2.TracingSpec{}).ExporterEndpoint, ""))
}

// trace sets OpenTelemetry's variables, apart from those that the container has.
func (w *Workload) trace(c *corev1.Container) {
	res, given := w.Resolved, w.Resolved.Spec.Tracing
	if given == nil || (w.IsEngine() && res.tracesEndpoint() == "") {
		return
	}
	set := func(name string, value *string) {
		if text := strings.TrimSpace(ptr.Deref(value, "")); text != "" {
			podspec.DefaultEnv(c, name, podspec.Literal(text))
		}
	}
	set("OTEL_SERVICE_NAME", new(cmp.Or(map[role]string{prefill: "inference-server-prefill", scheduler: "inference-scheduler"}[w.role], "inference-server-decode")))
	set("OTEL_EXPORTER_OTLP_ENDPOINT", given.ExporterEndpoint)
	set("OTEL_TRACES_EXPORTER", given.Exporter)
	set("OTEL_TRACES_SAMPLER", given.Sampler)
	set("OTEL_TRACES_SAMPLER_ARG", given.SamplerArg)

	const attributes = "OTEL_RESOURCE_ATTRIBUTES"
	defaultFieldEnv(c, attributes+"_NODE_NAME", "spec.nodeName")
	defaultFieldEnv(c, attributes+"_POD_NAME", "metadata.name")
	podspec.DefaultEnv(c, attributes, fmt.Sprintf("k8s.namespace.name=%s,k8s.node.name=$(%[3]s_NODE_NAME),k8s.pod.name=$(%[3]s_POD_NAME),llmisvc.name=%[2]s",
		res.Service.Namespace, res.Service.Name, attributes))
}
