package render

import (
	"cmp"
	_ "embed" // for the collector's configuration
	"encoding/json"
	"fmt"
	"os"
	"strconv"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// collectorConfig has a JSON value in place of each $NAME.
//
//go:embed collector.json.tmpl
var collectorConfig string

// CollectedMetrics names the pod metrics that KEDA needs a collector to forward.
func (c *Component) CollectedMetrics() (names []string) {
	for _, m := range c.Metrics() {
		if c.Class() == v1beta1.AutoscalerKEDA && m.Type == v1beta1.PodMetric && m.PodMetric != nil && m.PodMetric.Metric.Backend == "opentelemetry" {
			names = append(names, m.PodMetric.Metric.MetricNames...)
		}
	}
	return names
}

// Collector returns the OpenTelemetry sidecar that forwards CollectedMetrics from the pods of a template.
func (c *Component) Collector(template *corev1.PodTemplateSpec) *thirdparty.Collector {
	cfg := c.Resolved.Settings.Collector
	port, path := modelpod.MetricsEndpoint(template.Annotations)
	workload := `resource.attributes["k8s.deployment.name"]`
	if c.UsesRollout() {
		workload = strconv.Quote(c.WorkloadName()) // the operator looks up only a Deployment's name
	}
	values := map[string]any{
		"INTERVAL": cfg.ScrapeInterval, "PATH": path, "TARGET": fmt.Sprintf("localhost:%d", port),
		"SET_DEPLOYMENT": fmt.Sprintf(`set(attributes["deployment"], %s)`, workload),
		"NAMES":          c.CollectedMetrics(), "ENDPOINT": cfg.ReceiverEndpoint,
	}
	config := os.Expand(collectorConfig, func(name string) string {
		value, _ := json.Marshal(values[name]) // strings always marshal
		return string(value)
	})
	return &thirdparty.Collector{ObjectMeta: *c.Meta.DeepCopy(), Spec: thirdparty.CollectorSpec{
		Mode:            "sidecar",
		ManagementState: "managed",
		Resources:       cfg.Resources.Requirements(),
		SecurityContext: podspec.Restricted(),
		Config:          runtime.RawExtension{Raw: []byte(config)},
	}}
}

// PodMonitor returns the monitor of the server in a template's pods. Runtimes declare no container ports,
// so the address is built from the pod's IP.
func (c *Component) PodMonitor(template *corev1.PodTemplateSpec) *monitoringv1.PodMonitor {
	port, path := modelpod.MetricsEndpoint(template.Annotations)
	address := func(regex, host string) monitoringv1.RelabelConfig {
		return monitoringv1.RelabelConfig{
			Action: "replace", SourceLabels: []monitoringv1.LabelName{"__meta_kubernetes_pod_ip"}, Regex: regex,
			TargetLabel: "__address__", Replacement: new(fmt.Sprintf("%s:%d", host, port)),
		}
	}
	return &monitoringv1.PodMonitor{ObjectMeta: *c.Meta.DeepCopy(), Spec: monitoringv1.PodMonitorSpec{
		Selector:        metav1.LabelSelector{MatchLabels: c.identity()},
		PodTargetLabels: c.identityKeys(),
		PodMetricsEndpoints: []monitoringv1.PodMetricsEndpoint{{Path: path, RelabelConfigs: []monitoringv1.RelabelConfig{
			{Action: "keep", SourceLabels: []monitoringv1.LabelName{"__meta_kubernetes_pod_container_name"}, Regex: cmp.Or(c.Files().Targets[0], knativeContainer)},
			address("([^:]+)", "${1}"),
			address("(.*:.*)", "[${1}]"),
		}}},
	}}
}
