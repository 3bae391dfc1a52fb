package localmodel_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func (h *fixture) awaitEntries(node string, names ...string) {
	h.T.Helper()
	harness.Await(h, node, func(c *assert.CollectT, n *v1alpha1.LocalModelNode) {
		var have []string
		for _, e := range n.Spec.LocalModels {
			have = append(have, e.ModelName)
		}
		assert.Equal(c, names, have)
	})
}

func (h *fixture) awaitSpace(used, available string) {
	h.T.Helper()
	harness.Await(h, "gpu", func(c *assert.CollectT, g *v1alpha1.LocalModelNodeGroup) {
		assert.Equal(c, []string{used, available}, []string{g.Status.Used.String(), g.Status.Available.String()})
	})
}

func TestTheSecondModelWaitsForSpace(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	h.addNode("a")
	first := h.Apply(clusterCache, "spec: {modelSize: 8Gi}")
	h.awaitEntries("a", "m")
	second := h.Apply(clusterCache, "metadata: {name: b}", `spec: {modelSize: 8Gi, sourceModelUri: "hf://org/b"}`)
	h.awaitCache(second, "False", "StorageLimitExceeded", "modelSize is 8Gi", "2Gi of its storageLimit 10Gi")
	h.awaitSpace("8Gi", "2Gi")
	h.awaitEntries("a", "m")

	h.Patch(first, "spec: {modelSize: 11Gi}")
	status := h.awaitCache(first, "False", "StorageLimitExceeded")
	assert.Equal(t, "8Gi", status.NodeGroups[0].Reserved.String(), "a cache keeps what it has")

	require.NoError(t, h.Admin.Delete(h.Ctx, first))
	h.awaitCache(second, "Unknown", "WaitingForAgent")
	h.awaitEntries("a", "b")

	h.Apply(nodeGroup, "spec: {storageLimit: 4Gi}")
	h.awaitSpace("8Gi", "0")
	h.awaitEntries("a", "b")
}

func TestAFullDiskStartsNoJob(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	h.Apply(nodeGroup, "spec: {storageLimit: 2Ei}")
	cache := h.Apply(clusterCache, "spec: {modelSize: 1Ei}")
	h.awaitCache(cache, "False", "InsufficientDisk", "on a", "1.0 EiB")
	assert.Empty(t, h.jobs())
	h.Patch(cache, "spec: {modelSize: 1Mi}")
	h.awaitJob("a")
}

func TestAMisconfiguredGroupNamesBothValues(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	h.addNode("a")
	stop := h.runAgent("a", "/mnt/models")
	cache := h.Apply(clusterCache)
	h.awaitCache(cache, "False", "PathMismatch", "looks after /mnt/models", "is at /models")
	h.awaitVolumes(map[string]string{"m-gpu-download": "/models/staging/" + key})
	h.awaitPass()
	assert.Empty(t, h.jobs())

	h.Apply(nodeGroup, "spec: {persistentVolumeClaimSpec: {storageClassName: fast}}")
	h.awaitCache(cache, "False", "InvalidNodeGroup", `"local-storage"`, `"fast"`)
	stop()
	h.runAgent("a", "/models")
	harness.Await(h, "a", func(c *assert.CollectT, n *v1alpha1.LocalModelNode) { assert.Equal(c, "/models", n.Status.HostPath) })
	h.awaitPass()
	assert.Empty(t, h.jobs())

	h.Apply(nodeGroup)
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(cache, "True", "")
}

func TestNodesComeAndGo(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob("a"), "r1")
	nodes := func(want map[string]v1alpha1.NodeStatus) {
		t.Helper()
		h.awaitStatus("m", func(c *assert.CollectT, s v1alpha1.LocalModelCacheStatus) {
			assert.Equal(c, want, s.NodeStatus)
			assert.Len(c, want, int(s.Copies.Total))
		})
	}

	b := h.addNode("b")
	nodes(map[string]v1alpha1.NodeStatus{"a": v1alpha1.NodeDownloaded, "b": v1alpha1.NodeDownloadPending})
	h.Report(b, `conditions: [{type: Ready, status: Unknown}]`)
	nodes(map[string]v1alpha1.NodeStatus{"a": v1alpha1.NodeDownloaded, "b": v1alpha1.NodeNotReady})
	h.awaitCache(cache, "True", "")
	h.awaitEntries("b", "m")
	require.NoError(t, h.Admin.Delete(h.Ctx, b))
	nodes(map[string]v1alpha1.NodeStatus{"a": v1alpha1.NodeDownloaded})
	harness.AwaitGone[v1alpha1.LocalModelNode](h, "b")

	h.Patch(harness.Await[corev1.Node](h, "a"), "metadata: {labels: {pool: cpu}}")
	h.awaitCache(cache, "False", "NoNodes")
	h.awaitFiles("a")
	h.awaitLabels("a")
}

func TestANodeInTwoGroupsHoldsOneCopy(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	h.awaitSpace("0", "10Gi")
	h.Apply(nodeGroup, "metadata: {name: same}")
	h.Apply(nodeGroup, "metadata: {name: empty}",
		"spec: {persistentVolumeSpec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: tpu, operator: Exists}]}]}}}}")
	cache := h.Apply(clusterCache, "spec: {nodeGroups: [gpu, same, empty, gpu]}")
	h.awaitVolumes(map[string]string{
		"m-gpu-download": "/models/staging/" + key, "m-same-download": "/models/staging/" + key, "m-empty-download": "/models/staging/" + key,
	})
	h.succeed(h.awaitJob("a"), "r1")
	available := map[string]int32{}
	for _, share := range h.awaitCache(cache, "True", "").NodeGroups {
		available[share.Name] = share.Available
	}
	assert.Equal(t, map[string]int32{"gpu": 1, "same": 1, "empty": 0}, available)
	h.awaitEntries("a", "m")
}

func TestADeletedGroupEmptiesNoDiskAndTrapsNoCache(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	cache := h.Apply(clusterCache, "metadata: {finalizers: [localmodel.kserve.io/finalizer]}")
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(cache, "True", "")

	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(nodeGroup)))
	assert.EqualValues(t, 1, h.awaitCache(cache, "False", "NodeGroupNotFound", "gpu").Copies.Available)
	h.awaitEntries("a", "m")

	require.NoError(t, h.Admin.Delete(h.Ctx, cache))
	harness.AwaitGone[v1alpha1.LocalModelCache](h, "m")
	h.awaitFiles("a")
	h.awaitVolumes(map[string]string{})
}

func TestVolumesFollowTheirGroup(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	h.addNode("a")
	h.Apply(clusterCache)
	h.awaitVolumes(map[string]string{"m-gpu-download": "/models/staging/" + key})
	h.Apply(nodeGroup, "spec: {persistentVolumeSpec: {local: {path: /nvme/}, persistentVolumeReclaimPolicy: Delete}}")
	h.awaitVolumes(map[string]string{"m-gpu-download": "/nvme/staging/" + key})
	pv := harness.Await[corev1.PersistentVolume](h, "m-gpu-download")
	assert.Equal(t, corev1.PersistentVolumeReclaimRetain, pv.Spec.PersistentVolumeReclaimPolicy)
	assert.Equal(t, h.Namespace+"/m-gpu.staging.berth", pv.Spec.ClaimRef.Namespace+"/"+pv.Spec.ClaimRef.Name, "no other claim can bind it")

	h.Report(pv, "phase: Bound") // The binder has lost its race, and left the claim pending.
	harness.Await(h, "m-gpu.staging.berth", func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		assert.Equal(c, "Bound", claim.Annotations["berth.serving.kserve.io/volume-phase"])
	})
}

func TestAMissingJobNamespaceIsNamed(t *testing.T) {
	h := start(t)
	h.Configure("localModel", `{"jobNamespace": "nowhere"}`)
	h.Apply(nodeGroup)
	h.addNode("a")
	h.awaitCache(h.Apply(clusterCache), "False", "CreationRefused", `namespaces "nowhere" not found`)
}
