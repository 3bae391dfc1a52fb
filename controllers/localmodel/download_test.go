package localmodel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

func TestACachesLife(t *testing.T) {
	h := start(t)
	h.addWorkers("a", "b")
	cache := h.Apply(clusterCache)

	first := h.awaitJob("")
	other := map[string]string{"a": "b", "b": "a"}[nodeOf(first)]
	c := first.Spec.Template.Spec.Containers[0]
	assert.Equal(t, []string{"kserve-localmodel-download", "initializer:1", "hf://org/m", "/mnt/models"}, append([]string{c.Name, c.Image}, c.Args...))
	assert.Equal(t, map[string]string{"model": "m", "node": nodeOf(first), "berth.serving.kserve.io/cache": key}, first.Labels)
	assert.Equal(t, "1048576", env(first, downloadjob.MaxBytesVariable))
	h.awaitStatus("m", func(c *assert.CollectT, s v1alpha1.LocalModelCacheStatus) {
		assert.Equal(c, map[string]v1alpha1.NodeStatus{nodeOf(first): v1alpha1.NodeDownloading, other: v1alpha1.NodeDownloadPending}, s.NodeStatus)
	})
	assert.Len(t, h.jobs(), 1, "one node goes ahead")

	h.tell(first, downloadjob.Report{Revision: "r1"})
	second := h.awaitJob(other)
	assert.Equal(t, "r1", env(second, downloadjob.RevisionVariable))
	h.succeed(first, "r1")
	h.awaitLabels(nodeOf(first), key)
	h.awaitLabels(other)
	h.succeed(second, "r1")
	status := h.awaitCache(cache, "True", "")
	assert.Equal(t, "r1", status.Revision)
	assert.Equal(t, &v1alpha1.ModelCopies{Available: 2, Total: 2}, status.Copies)
	h.awaitFiles("a", whole(key)...)
	h.awaitVolumes(map[string]string{"m-gpu-download": "/models/staging/" + key})

	h.awaitPass()
	writes := harness.Writes(h.During(func() { h.Restart(); h.awaitPass() }))
	assert.Empty(t, slices.DeleteFunc(writes, func(w string) bool { return strings.Contains(w, "/probe/") }), "a settled cache costs no write")

	require.NoError(t, os.Truncate(filepath.Join(h.roots["b"], "models", key, "weights"), 3))
	h.awaitLabels("b")
	h.awaitCache(cache, "Unknown", "Repairing", "on b", "weights has 3 of its 11 bytes")
	h.succeed(h.awaitJob("b"), "r1")
	h.awaitLabels("b", key)

	require.NoError(t, h.Admin.Delete(h.Ctx, cache))
	for _, node := range []string{"a", "b"} {
		h.awaitFiles(node)
		h.awaitLabels(node)
	}
	h.awaitVolumes(map[string]string{})
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, h.jobs()) })
}

// addWeary adds a node whose agent has failed so often that it stays at its next error for many
// minutes, and returns its Job.
func (h *fixture) addWeary(name string) *batchv1.Job {
	h.addNode(name)
	stop := h.runAgent(name, "/models")
	job := h.awaitJob(name)
	node := harness.Await(h, name, func(c *assert.CollectT, n *v1alpha1.LocalModelNode) {
		assert.Equal(c, v1alpha1.ModelDownloading, n.Status.ModelStatus["m"])
	})
	stop()
	h.Report(node, fmt.Sprintf("copies: {%q: {failures: 8}}", job.Labels[modelcache.Label]))
	h.runAgent(name, "/models")
	return job
}

func TestAFailedDownloadSaysWhyAndIsTriedAgain(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	cache := h.Apply(clusterCache)
	failed := h.addWeary("a")
	h.fail(failed, "Gated", "the repository is gated")
	status := h.awaitCache(cache, "False", "Gated", "on a", "attempt 9 failed: the repository is gated")
	assert.Equal(t, &v1alpha1.ModelCopies{Failed: 1, Total: 1}, status.Copies)

	h.Patch(cache, "spec: {modelSize: 2Mi}")
	next := h.awaitJob("a")
	assert.NotEqual(t, failed.Name, next.Name)
	harness.AwaitGone[batchv1.Job](h, failed.Name)
	h.succeed(next, "r1")
	h.awaitCache(cache, "True", "")
}

func TestACopyOfAnotherRevisionIsNeverOffered(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(cache, "True", "")

	h.succeed(h.addWeary("b"), "r2")
	assert.Equal(t, "r1", h.awaitCache(cache, "False", "SourceChanged", "from revision r1 to r2").Revision)
	h.awaitLabel("b", key, modelcache.Unavailable)
	h.awaitFiles("b")
}

func TestNodesTakeTurns(t *testing.T) {
	h := start(t)
	h.configure(`, "maxDownloadingNodes": "2"`)
	h.addWorkers("a", "b", "c", "d")
	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob(""), "r1")
	h.awaitRunning(2)
	for _, node := range []string{"a", "b", "c", "d"} {
		harness.Await(h, node, func(c *assert.CollectT, n *v1alpha1.LocalModelNode) { assert.NotEmpty(c, n.Status.Copies) })
	}
	h.awaitPass()
	h.Restart()
	h.awaitPass()
	stuck := &h.awaitRunning(2)[0]

	const noImage = "containerStatuses: [{name: kserve-localmodel-download, state: {waiting: {reason: ErrImagePull, message: no such image}}}]"
	pod := h.runJobPod(stuck, noImage)
	harness.AwaitGone[batchv1.Job](h, stuck.Name)
	h.awaitCache(cache, "False", "ImagePullFailed", "no such image")
	h.awaitPass()
	h.awaitRunning(1) // Its pod may yet start, so no other node does.
	h.endPod(pod)
	next := &h.awaitRunning(2)[0]
	assert.NotContains(t, []string{next.Name, h.awaitRunning(2)[1].Name}, stuck.Name)

	h.succeed(next, "r1")
	h.runJobPod(harness.Await[batchv1.Job](h, stuck.Name), noImage)
	h.Configure("storageInitializer", `{"image": "initializer:2"}`)
	harness.Await(h, stuck.Name, func(c *assert.CollectT, j *batchv1.Job) {
		assert.Equal(c, "initializer:2", j.Spec.Template.Spec.Containers[0].Image)
	})
}

func TestAPodThatIsStoppingKeepsItsSlotAcrossARestart(t *testing.T) {
	h := start(t)
	h.configure(`, "maxDownloadingNodes": 1`)
	h.addWorkers("a")
	h.Apply(clusterCache)
	job := h.awaitJob("a")
	h.tell(job, downloadjob.Report{Revision: "r1"})
	pod := h.runJobPod(job, "phase: Running")
	forged := job.Spec.Template
	forged.Labels[batchv1.JobNameLabel], forged.Spec.Volumes, forged.Spec.Containers[0].VolumeMounts = "forged", nil, nil
	h.RunPod(forged, "phase: Running")
	h.addWorkers("b")
	harness.Await(h, "b", func(c *assert.CollectT, n *v1alpha1.LocalModelNode) { assert.NotEmpty(c, n.Status.Copies) })

	h.Patch(harness.Await[corev1.Node](h, "a"), "metadata: {labels: {pool: cpu}}")
	harness.AwaitGone[batchv1.Job](h, job.Name)
	h.Restart()
	h.awaitPass()
	assert.Empty(t, h.jobs())
	h.endPod(pod)
	h.awaitJob("b")
}

func TestAStorageContainerDownloads(t *testing.T) {
	h := start(t)
	h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: vault}, spec: {workloadType: localModelDownloadJob,
		container: {name: fetch, image: "vault:1", args: [ignored]}, supportedUriFormats: [{prefix: "vault://"}]}}`)
	h.Apply(nodeGroup)
	cache := h.Apply(clusterCache, `spec: {sourceModelUri: "vault://$(HOME)"}`)
	job := h.addWeary("a")
	c := job.Spec.Template.Spec.Containers[0]
	assert.Equal(t, []string{"fetch", "vault:1", "vault://$$(HOME)", "/mnt/models"}, append([]string{c.Name, c.Image}, c.Args...))

	h.runJobPod(job, "{phase: Failed, containerStatuses: [{name: fetch, state: {terminated: {exitCode: 2, message: sealed}}}]}")
	h.fail(job, "", "")
	h.awaitCache(cache, "False", "ContainerCrashed", "exited with code 2: sealed")
}

func TestANamespaceCacheKeepsToItsNamespace(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: models}, secrets: [{name: hub}]}`
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {HF_TOKEN: hush}}`
	h.Apply(account) // These are the operator's, in the job namespace.
	h.Apply(secret)
	public := h.Apply(clusterCache, "spec: {serviceAccountName: models}")
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(public, "True", "")

	tenant := h.NewNamespace(h.Namespace + "-t")
	in := fmt.Sprintf("metadata: {namespace: %s}", tenant)
	private := h.Apply(clusterCache, namespaced, in, "spec: {serviceAccountName: models}")
	status := h.awaitCache(private, "False", "ServiceAccountNotFound", "in namespace "+tenant)
	assert.Zero(t, status.Copies.Available, "naming a URI gives no copy")
	claim := status.NodeGroups[0].ClaimName
	assert.Regexp(t, "^m-gpu-[0-9a-f]{8}$", claim, "the cluster cache of the same name has m-gpu")
	h.Apply(account, in)
	h.awaitCache(private, "False", "SecretNotFound", "hub")
	h.Apply(secret, in)

	job := h.awaitJob("a")
	assert.Equal(t, []string{tenant, "models"}, []string{job.Namespace, job.Spec.Template.Spec.ServiceAccountName})
	assert.Contains(t, job.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "HF_TOKEN", ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "hub"}, Key: "HF_TOKEN"},
	}})
	h.succeed(job, "r2")
	assert.Equal(t, "r2", h.awaitCache(private, "True", "").Revision)
	h.awaitFiles("a", append(whole(key), whole(key+"-"+tenant)...)...)

	// KServe's labels name a namespace. A service cannot reach another's cache by them.
	h.Apply(service, fmt.Sprintf("metadata: {labels: {%s: m, %[1]s-namespace: %s}}", cacheLabel, tenant))
	h.Apply(service, in, fmt.Sprintf("metadata: {labels: {%s: m, %[1]s-namespace: %s}}", cacheLabel, tenant))
	h.awaitVolumes(map[string]string{
		"m-gpu-download":                   "/models/staging/" + key,
		claim + "-" + tenant + "-download": "/models/staging/" + key + "-" + tenant,
		claim + "-" + tenant:               "/models/models/" + key + "-" + tenant,
	})
}
