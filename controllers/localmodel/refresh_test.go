package localmodel_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// refresh asks for a new version, and returns its Job on the node a.
func (h *fixture) refresh(cache client.Object, value string) *batchv1.Job {
	h.T.Helper()
	h.Patch(cache, "spec: {refresh: "+value+"}")
	return h.awaitJob("a")
}

func TestARefreshKeepsTheOldVersionForItsUsers(t *testing.T) {
	h := start(t)
	h.addSmallGroup(1)
	cache := h.fillCache("m")
	h.Patch(cache, "spec: {refresh: sunday}")
	h.awaitCondition(cache, v1alpha1.Refreshed, "False", "StorageLimitExceeded", "beside the earlier version")
	h.Apply(nodeGroup)
	h.fail(h.awaitJob("a"), "AccessDenied", "the token has expired")
	h.awaitCondition(cache, v1alpha1.Refreshed, "False", "AccessDenied", "the token has expired")
	h.Patch(cache, "spec: {refresh: null}")
	h.awaitFiles("a", whole(key)...)
	assert.Len(t, h.awaitCache(cache, "True", "").Versions, 1, "a refresh that is called off leaves nothing")

	h.Namespace = h.NewNamespace(h.Namespace + "-t")
	pod, svc := h.usePod(cache, "a"), h.Apply(service)
	h.Report(svc, usesCache)

	job := h.refresh(cache, "monday")
	assert.Empty(t, env(job, downloadjob.RevisionVariable))
	assert.FileExists(t, filepath.Join(h.destination(job), downloadjob.EarlierDir, "weights"))
	h.awaitCondition(cache, v1alpha1.Refreshed, "Unknown", "Downloading")
	assert.Equal(t, "r1", h.awaitCache(cache, "True", "").Revision)
	h.succeed(job, "r2")
	refreshed := h.awaitCondition(cache, v1alpha1.Refreshed, "True", "Refreshed", "revision r2")
	version := refreshed.History().Current().Name
	folder := string(refreshed.Copy(version))
	assert.True(t, refreshed.Status.IsTrue(serving.Ready))

	h.endPod(pod)
	h.awaitLabels("a", key, folder) // The service may wake, and must find its weights.
	pod = h.RunPod(corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}, "phase: Running")
	h.AwaitCached(pod)
	h.Report(svc, "annotations: {berth.serving.kserve.io/cache-version: '"+version+"'}")
	harness.Await[corev1.PersistentVolumeClaim](h, "m-gpu."+version+".cache.berth")
	h.awaitLabels("a", key, folder)

	h.endPod(pod)
	h.awaitFiles("a", whole(folder)...)
	h.awaitVolumes(map[string]string{"m-gpu-" + version + "-download": "/models/staging/" + folder, "m-gpu-" + version + "-" + h.Namespace: "/models/models/" + folder})

	h.tell(h.refresh(cache, "tuesday"), downloadjob.Report{Revision: "r2"})
	unchanged := h.awaitCondition(cache, v1alpha1.Refreshed, "True", "Refreshed")
	assert.Equal(t, version, unchanged.History().Current().Name, "no service gets a new template for the same files")
	h.awaitRunning(0)
	h.awaitFiles("a", whole(folder)...)
}

func TestARestoredCacheServesNoOtherFilesUnderAnOldName(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	node := h.addNode("a")
	stop := h.runAgent("a", "/models")
	cache := h.fillCache("m")
	backup := harness.Await(h, "m", func(c *assert.CollectT, m *v1alpha1.LocalModelCache) {
		assert.Contains(c, m.Annotations[modelcache.HistoryAnnotation], `"downloaded":true`)
	})
	stop()
	require.NoError(t, errors.Join(h.Admin.Delete(h.Ctx, cache), h.Admin.Delete(h.Ctx, node)))
	h.awaitVolumes(map[string]string{})

	require.NoError(t, h.Admin.Create(h.Ctx, &v1alpha1.LocalModelCache{ObjectMeta: metav1.ObjectMeta{Name: "m", Annotations: backup.Annotations}, Spec: backup.Spec}))
	svc := h.Apply(service, "metadata: {namespace: "+h.NewNamespace(h.Namespace+"-t")+"}")
	h.Report(svc, usesCache)
	h.awaitUsers(1, 0)
	job := h.addWeary("b")
	assert.Equal(t, "r1", env(job, downloadjob.RevisionVariable))
	h.fail(job, downloadjob.ReasonSourceChanged, "the source has moved")
	h.awaitCache(cache, "False", "SourceChanged", "spec.refresh")
	h.awaitPass()
	assert.Equal(t, "r1", h.awaitCache(cache, "False", "SourceChanged").Revision)

	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	job = h.awaitJob("b")
	assert.NotEqual(t, key, job.Labels[modelcache.Label], "without users it follows the source, under a new name")
	h.succeed(job, "r2")
	assert.Equal(t, "r2", h.awaitCache(cache, "True", "").Revision)
}
