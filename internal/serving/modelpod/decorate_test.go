package modelpod_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func TestScrapingGoesToWhatServesMetrics(t *testing.T) {
	for _, tc := range []struct {
		labels, endpoint string
		aggregate        bool
		proxyPorts       int
	}{
		{"{}", "8002/stats", true, 0},
		{"{serving.knative.dev/revision: one}", "9091/metrics", false, 0},
		{"{serving.knative.dev/revision: one}", "9088/metrics", true, 1},
	} {
		var pod corev1.PodTemplateSpec
		require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {labels: `+tc.labels+`,
			annotations: {prometheus.kserve.io/port: "8002", prometheus.kserve.io/path: /stats}}, spec: {containers: [{name: queue-proxy}]}}`), &pod))
		cfg := &settings.Settings{MetricsAggregator: settings.MetricsAggregator{Aggregate: settings.Switch(tc.aggregate), Scrape: true}}
		modelpod.Decorate(&pod, cfg)
		modelpod.Decorate(&pod, cfg) // the webhook may be called again

		assert.Equal(t, tc.endpoint, pod.Annotations["prometheus.io/port"]+pod.Annotations["prometheus.io/path"])
		proxy := &pod.Spec.Containers[0]
		if assert.Len(t, proxy.Ports, tc.proxyPorts) && tc.proxyPorts > 0 {
			assert.Equal(t, "8002", podspec.EnvVar(proxy, "KSERVE_CONTAINER_PROMETHEUS_METRICS_PORT").Value)
		}
	}
}
