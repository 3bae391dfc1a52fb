package localmodel_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// addSmallGroup adds the node a, with space for so many caches of 1Mi.
func (h *fixture) addSmallGroup(caches int) {
	h.addWorkers("a")
	h.AwaitCached(h.Apply(nodeGroup, fmt.Sprintf("spec: {storageLimit: %dMi}", caches)))
}

func TestTheLeastRecentlyUsedCopyMakesRoom(t *testing.T) {
	h := start(t)
	h.addSmallGroup(4)
	h.fillCache("pinned", "spec: {pinned: true}")
	busy, stale, recent := h.fillCache("busy"), h.fillCache("stale"), h.fillCache("recent")
	h.Namespace = h.NewNamespace(h.Namespace + "-t")
	h.usePod(busy, "a")
	h.endPod(h.usePod(stale, "a"))
	h.endPod(h.usePod(recent, "a"))
	h.Restart()

	latest := h.addCache("latest")
	h.awaitCache(latest, "False", "StorageLimitExceeded", "once a pod needs it")
	h.usePod(latest, "a")
	folder := modelcache.CopyOf("", "hf://org/stale")
	h.awaitLabel("a", folder, modelcache.Unavailable)
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitEntries("a", "busy", "latest", "pinned", "recent")
	h.awaitCache(stale, "False", "Evicted")
	h.awaitLabel("a", folder, "")
	assert.NoDirExists(t, filepath.Join(h.roots["a"], "models", string(folder)))
	h.awaitMetric(1, "evictions_total", "stale")

	// A template from before pods could wait on a node selects the label.
	selecting := h.podFor(stale, "")
	selecting.Spec.NodeSelector = map[string]string{folder.NodeLabel(): modelcache.Whole}
	h.RunPod(selecting, unschedulable)
	job := h.awaitJob("a")
	assert.Equal(t, "r1", env(job, downloadjob.RevisionVariable), "it comes back as it was")
	h.succeed(job, "r1")
	h.awaitLabel("a", folder, modelcache.Whole)
	h.awaitEntries("a", "busy", "latest", "pinned", "stale")
}

func TestACopyStaysForPodsThatBerthDidNotMake(t *testing.T) {
	h := start(t)
	h.addSmallGroup(2)
	h.fillCache("kserves")
	h.fillCache("m")
	h.Apply(service, "metadata: {labels: {"+cacheLabel+": kserves}}")
	h.Apply(writer, "spec: {nodeName: a, volumes: [{name: v, persistentVolumeClaim: {claimName: m-gpu, readOnly: true}}]}")
	h.awaitStatus("kserves", func(c *assert.CollectT, s v1alpha1.LocalModelCacheStatus) { assert.Len(c, s.InferenceServices, 1) })

	pinned := h.addCache("pinned", "spec: {pinned: true}")
	h.awaitCache(pinned, "False", "StorageLimitExceeded", "in use or pinned")
	h.awaitEntries("a", "kserves", "m")
	h.awaitLabel("a", key, modelcache.Whole)
}

func TestANamespaceEvictsOnlyWithinItsShare(t *testing.T) {
	h := start(t)
	h.addSmallGroup(2)
	in := func(suffix string) string {
		return fmt.Sprintf("{%s, metadata: {namespace: %s}}", namespaced, h.NewNamespace(h.Namespace+suffix))
	}
	early, late := in("-early"), in("-late")
	pinned := h.fillCache("early1", early, "spec: {pinned: true}")
	beyond := h.fillCache("early2", early, "spec: {pinned: true}")
	h.awaitCondition(beyond, v1alpha1.Pinned, "True", "Pinned")

	within := h.addCache("late1", late)
	h.usePod(within, "a")
	h.awaitCache(within, "False", "StorageLimitExceeded", "in use or pinned")
	h.awaitEntries("a", "early1", "early2")

	h.Apply(nodeGroup, fmt.Sprintf("spec: {storageLimit: 2Mi, namespaceShares: [{namespace: %s, size: 1Mi}]}", pinned.GetNamespace()))
	h.awaitCondition(beyond, v1alpha1.Pinned, "False", "ShareExceeded", "can pin 1Mi")
	h.awaitCondition(pinned, v1alpha1.Pinned, "True", "Pinned")
	h.awaitEntries("a", "early1", "late1")

	h.Patch(pinned, "spec: {pinned: false}")
	h.Patch(beyond, "spec: {pinned: false}")
	more := h.addCache("late2", late)
	h.usePod(more, "a")
	status := h.awaitCache(more, "False", "StorageLimitExceeded", "the share of "+more.GetNamespace()+", which is 1Mi")
	assert.True(t, status.Waits[0].Failing)
	h.awaitLabel("a", modelcache.CopyOf(more.GetNamespace(), "hf://org/late2"), modelcache.Unavailable)
	h.awaitEntries("a", "early1", "late1")

	h.Apply(nodeGroup, fmt.Sprintf("spec: {storageLimit: 2Mi, namespaceShares: [{namespace: %s, size: 2Mi}]}", more.GetNamespace()))
	h.awaitEntries("a", "late1", "late2")
}
