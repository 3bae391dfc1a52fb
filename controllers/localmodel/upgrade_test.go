package localmodel_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// storedCache has the objects and the disk that the manager and the agent of commit 16e86db wrote for a cluster
// cache with a service, and for a namespace cache. Never edit those files.
const storedCache = "testdata/v0.2"

// loadDisk copies the stored disk, and gives its files the times that git does not keep.
func (h *fixture) loadDisk(node string) {
	root := h.T.TempDir()
	require.NoError(h.T, os.CopyFS(root, os.DirFS(storedCache+"/disk")))
	files, err := filepath.Glob(root + "/models/*/weights")
	require.NoError(h.T, err)
	for _, name := range files {
		require.NoError(h.T, os.Chtimes(name, time.Time{}, time.Unix(1798718237, 0)))
	}
	h.roots[node] = root
}

// requireUsedAsItIs starts the manager and the agent of the node a. The cluster cache m must then be whole
// with no download, in the very file that was there, and a refresh must be able to reuse that file.
func (h *fixture) requireUsedAsItIs(alsoCheck func()) {
	h.T.Helper()
	cache, weights := h.Parse(clusterCache), filepath.Join(h.roots["a"], "models", key, "weights")
	before, err := os.Stat(weights)
	require.NoError(h.T, err)
	h.StartManager()
	h.runAgent("a", "/models")
	testenv.Eventually(h.T, func(c *assert.CollectT) { // The agent takes these after it has inspected the copy.
		manifest, _ := os.ReadFile(filepath.Join(h.roots["a"], "manifests", key+".json"))
		assert.Contains(c, string(manifest), "sha256")
	})
	h.awaitPass()
	h.awaitCache(cache, "True", "")
	h.awaitLabel("a", key, modelcache.Whole)
	alsoCheck()
	assert.Empty(h.T, h.jobs())

	offered := filepath.Join(h.destination(h.refresh(cache, "now")), downloadjob.EarlierDir, "weights")
	for _, name := range []string{weights, offered} {
		now, err := os.Stat(name)
		require.NoError(h.T, err)
		assert.True(h.T, os.SameFile(before, now), name)
	}
}

func TestAStoredCacheIsUsedAsItIs(t *testing.T) {
	const jobNamespace, tenant = "test-9t995n6m", "stored-tenant"
	h := start(t, func(in *settings.Installation) { in.Namespace = jobNamespace })
	h.Namespace = h.NewNamespace(tenant)
	h.Stop()
	stored := harness.ReadStored(t, storedCache)[0]
	for _, obj := range stored.Objects {
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{testenv.SkipAdmission: "true"})) // The webhooks are down.
	}
	loaded := h.Load(stored)
	h.loadDisk("a")
	h.requireUsedAsItIs(func() {
		assert.Equal(t, "r1", h.awaitCache(h.Parse(clusterCache), "True", "").Revision)
		assert.Equal(t, "r2", h.awaitCache(h.Parse(clusterCache, namespaced, "metadata: {name: own}"), "True", "").Revision)
		h.awaitLabels("a", key, key+"-"+tenant)
		h.awaitFiles("a", append(whole(key), whole(key+"-"+tenant)...)...)
		claim := harness.Await[corev1.PersistentVolumeClaim](h, "m-gpu")
		for _, obj := range []client.Object{claim, harness.Await[corev1.PersistentVolume](h, claim.Spec.VolumeName)} {
			assert.Nil(t, obj.GetDeletionTimestamp(), "the service's pods mount it")
			assert.True(t, slices.ContainsFunc(loaded, func(stored *unstructured.Unstructured) bool { return stored.GetUID() == obj.GetUID() }))
		}
	})
}

func TestKServesClusterCacheIsUsedAsItIs(t *testing.T) {
	h := start(t)
	h.Stop()
	h.Apply(nodeGroup, unadmitted)
	cache := h.Apply(clusterCache, unadmitted, "metadata: {finalizers: [localmodel.kserve.io/finalizer]}")
	h.Report(cache, "{nodeStatus: {a: NodeDownloaded}, copies: {available: 1, total: 1}}")
	h.addKServeNode(cache, v1alpha1.ModelDownloaded)
	h.addKServeClaim()
	h.requireUsedAsItIs(func() { h.awaitFiles("a", whole(key)...) })
}
