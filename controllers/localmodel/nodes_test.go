package localmodel_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const unschedulable = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`

// addCache adds a cache of 1Mi whose source is named after it.
func (h *fixture) addCache(name string, patches ...string) client.Object {
	return h.Apply(clusterCache, append([]string{fmt.Sprintf(`{metadata: {name: %s}, spec: {sourceModelUri: "hf://org/%[1]s"}}`, name)}, patches...)...)
}

// fillCache adds a cache, and downloads it to the node a.
func (h *fixture) fillCache(name string, patches ...string) client.Object {
	h.T.Helper()
	cache := h.addCache(name, patches...)
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(cache, "True", "")
	return cache
}

func TestANewNodeFetchesAPodsModelFirst(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	old, stop := h.addNode("a"), h.runAgent("a", "/models")
	h.fillCache("older")
	cache := h.fillCache("wanted")
	folder := modelcache.CopyOf("", "hf://org/wanted")
	h.usePod(cache, "a")
	pending := h.RunPod(h.podFor(cache, ""), unschedulable)
	h.AwaitCached(pending)

	h.addNode("new")
	h.awaitLabel("new", modelcache.CopyOf("", "hf://org/older"), modelcache.Unavailable) // It has no agent yet.
	h.awaitLabel("new", folder, "")
	h.runAgent("new", "/models")
	job := h.awaitJob("new")
	h.awaitPass()
	assert.Equal(t, "wanted", h.awaitRunning(1)[0].Labels["model"])

	require.NoError(t, h.Admin.SubResource("binding").Create(h.Ctx, pending, &corev1.Binding{Target: corev1.ObjectReference{Name: "new"}}))
	h.awaitStatus("wanted", func(c *assert.CollectT, s v1alpha1.LocalModelCacheStatus) {
		assert.Equal(c, []v1alpha1.CopyWait{{Node: "new", Message: "the download has begun"}}, s.Waits)
	})
	h.succeed(job, "r1")
	h.awaitLabel("new", folder, modelcache.Whole)
	assert.Empty(t, h.awaitCache(cache, "True", "").Waits)
	assert.Equal(t, "older", h.awaitJob("new").Labels["model"])
	for name, want := range map[string]float64{"hits_total": 1, "misses_total": 1, "downloads_total": 2, "downloaded_bytes_total": 22, "bytes": 22} {
		h.awaitMetric(want, name, "wanted")
	}
	h.awaitMetric(11, "node_bytes", "new")

	require.NoError(t, h.Admin.Delete(h.Ctx, harness.Await[corev1.Node](h, "new")))
	harness.AwaitGone[v1alpha1.LocalModelNode](h, "new")
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.False(c, slices.ContainsFunc(h.jobs(), func(j batchv1.Job) bool { return nodeOf(&j) == "new" }))
	})
	h.awaitMetric(11, "bytes", "wanted")
	h.awaitMetric(0, "node_bytes", "new")

	// A node that is replaced while the manager is down inherits no copy through its name.
	stop()
	h.Stop()
	require.NoError(t, h.Admin.Delete(h.Ctx, old))
	h.addNode("a")
	h.StartManager()
	assert.Zero(t, h.awaitCache(cache, "Unknown", "WaitingForAgent").Copies.Available)
	h.awaitLabels("a")
}
