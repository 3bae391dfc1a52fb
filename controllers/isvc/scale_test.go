package isvc_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/testing/harness"
)

func (h *fixture) addBystanders(secrets, deployments int) {
	payload := strings.Repeat("x", 1024)
	for i := range secrets {
		h.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: other-%d, annotations: {a: %s}}, stringData: {k: %[2]s}}", i, payload))
	}
	for i := range deployments {
		h.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: other-%d}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, args: [%s]}]}}}}`, i, payload))
	}
}

// The manager cannot hold what it never receives. BenchmarkHeapAmongBystanders measures the effect.
func TestBystandersAreNeitherReadNorCached(t *testing.T) {
	h := start(t)
	h.addBystanders(50, 20)
	h.RunPod(h.serve().Spec.Template, harness.ReadyPod)

	for _, request := range h.During(h.Restart) {
		if strings.Contains(request, "/secrets") {
			assert.Equal(t, "GET /api/v1/secrets?limit=1", request)
		}
	}
	assert.Empty(t, h.During(func() { h.addBystanders(60, 25) }))

	var deployments appsv1.DeploymentList
	require.NoError(t, h.Manager.GetCache().List(h.Ctx, &deployments, client.InNamespace(h.Namespace)))
	require.Len(t, deployments.Items, 1)
	assert.Empty(t, deployments.Items[0].ManagedFields)
	var pods corev1.PodList
	require.NoError(t, h.Manager.GetCache().List(h.Ctx, &pods, client.InNamespace(h.Namespace)))
	require.Len(t, pods.Items, 1)
	assert.Zero(t, pods.Items[0].Spec)
}

func BenchmarkHeapAmongBystanders(b *testing.B) {
	h := start(b)
	h.serve()
	heapAfterRestart := func() float64 {
		h.During(h.Restart)
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	alone := heapAfterRestart()
	h.addBystanders(10000, 3000)
	var crowded float64
	for b.Loop() {
		crowded = heapAfterRestart()
	}
	b.ReportMetric(alone, "alone-MiB")
	b.ReportMetric(crowded, "crowded-MiB")
}
