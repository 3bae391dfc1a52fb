package localmodel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

var unadmitted = fmt.Sprintf("metadata: {labels: {%s: 'true'}}", testenv.SkipAdmission)

// addKServeNode adds the node a, on which KServe has a folder for the cache in the given state.
func (h *fixture) addKServeNode(cache client.Object, state v1alpha1.ModelStatus) client.Object {
	h.addNode("a")
	node := h.Apply(fmt.Sprintf(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, metadata: {name: a},
		spec: {localModels: [{modelName: m, namespace: %q, sourceModelUri: "hf://org/m", nodeGroup: gpu}]}}`, cache.GetNamespace()))
	h.Report(node, fmt.Sprintf("modelStatus: {%s: %s}", modelcache.StatusKey(cache.GetNamespace(), "m"), state))
	h.roots["a"] = h.T.TempDir()
	require.NoError(h.T, os.MkdirAll(filepath.Join(h.roots["a"], "models", key), 0o755))
	require.NoError(h.T, os.WriteFile(filepath.Join(h.roots["a"], "models", key, "weights"), []byte("the weights"), 0o644))
	return node
}

// addKServeClaim adds the claim m-gpu, and returns the name of its volume, which shows the whole disk.
func (h *fixture) addKServeClaim() (volume string) {
	volume = "m-gpu-" + h.Namespace
	h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
		claimRef: {namespace: %s, name: m-gpu}, local: {path: /models}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}}`, volume, h.Namespace))
	h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: m-gpu},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: %s}}`, volume))
	return volume
}

func TestKServesCopyIsAdopted(t *testing.T) {
	h := start(t)
	h.Stop()
	h.Apply(nodeGroup, unadmitted, "spec: {storageLimit: 1Ki}") // KServe never read the limit.
	cache := h.Apply(clusterCache, namespaced, unadmitted, "metadata: {finalizers: [localmodelnamespacecache.kserve.io/finalizer]}")
	h.addKServeNode(cache, v1alpha1.ModelDownloaded)
	h.addKServeClaim()

	h.StartManager()
	h.runAgent("a", "/models")
	status := h.awaitCache(cache, "True", "")
	assert.Contains(t, status.Condition(v1alpha1.Downloaded).Message, "1 came from KServe")
	assert.NotEqual(t, "m-gpu", status.NodeGroups[0].ClaimName, "KServe's claim shows the whole disk")
	h.awaitFiles("a", append(whole(key+"-"+h.Namespace), "models/"+key)...)
	assert.Empty(t, h.jobs())

	require.NoError(t, h.Admin.Delete(h.Ctx, cache))
	harness.AwaitGone[v1alpha1.LocalModelNamespaceCache](h, "m")
	h.awaitVolumes(map[string]string{})
	h.awaitFiles("a")
}

func TestADownloadWaitsForTheChecksumOfKServesCopy(t *testing.T) {
	h := start(t)
	h.Stop()
	h.Apply(nodeGroup, unadmitted)
	cache := h.Apply(clusterCache, unadmitted)
	node := h.addKServeNode(cache, v1alpha1.ModelDownloaded)
	h.addNode("b")

	h.StartManager()
	h.runAgent("b", "/models")
	testenv.Eventually(t, func(c *assert.CollectT) {
		var b v1alpha1.LocalModelNode
		assert.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKey{Name: "b"}, &b))
		assert.NotEmpty(c, b.Status.Copies[key].Job, "b asks for a Job before Berth's agent runs on a")
	})
	h.Report(node, fmt.Sprintf("{hostPath: /models, copies: {%s: {state: ModelDownloaded, adopted: true, reason: Unread}}}", key))
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, fmt.Sprint(harness.Await[v1alpha1.LocalModelCache](h, "m").Status.Conditions), "until the agent on a has read KServe's copy")
	})
	assert.Empty(t, h.jobs())

	h.Report(node, fmt.Sprintf("copies: {%s: {state: ModelDownloaded, adopted: true, reason: null, checksum: abc}}", key))
	assert.Contains(t, h.awaitJob("b").Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: downloadjob.ChecksumVariable, Value: "abc"})
}

func TestAnLLMServiceFromKServeKeepsItsClaim(t *testing.T) {
	for _, kind := range []string{"LocalModelCache", "LocalModelNamespaceCache"} {
		t.Run(kind, func(t *testing.T) {
			h := start(t)
			h.Stop()
			h.Namespace = h.NewNamespace(h.Namespace + "-t")
			h.Apply(nodeGroup, unadmitted)
			cache := h.Apply(clusterCache, "kind: "+kind, unadmitted)
			h.addKServeNode(cache, v1alpha1.ModelDownloaded)
			volume, labels := h.addKServeClaim(), cacheLabel+": m"
			if cache.GetNamespace() != "" {
				labels += ", " + cacheLabel + "-namespace: " + h.Namespace
			}
			llm := h.Apply(llmService, "metadata: {labels: {"+labels+"}}")

			h.StartManager()
			h.runAgent("a", "/models")
			status := h.awaitCache(cache, "True", "")
			assert.Equal(t, []v1alpha1.NamespacedName{{Namespace: h.Namespace, Name: "l"}}, status.LLMInferenceServices)
			next := harness.Await[corev1.PersistentVolumeClaim](h, status.NodeGroups[0].ClaimName)
			assert.Equal(t, "/models/models/"+string(modelcache.CopyOf(cache.GetNamespace(), "hf://org/m")),
				harness.Await[corev1.PersistentVolume](h, next.Spec.VolumeName).Spec.Local.Path, "the service's next revision has a volume too")
			h.awaitPass()
			assert.Nil(t, harness.Await[corev1.PersistentVolumeClaim](h, "m-gpu").DeletionTimestamp)
			assert.Nil(t, harness.Await[corev1.PersistentVolume](h, volume).DeletionTimestamp)
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.FileExists(c, filepath.Join(h.roots["a"], "models", key, "weights"), "KServe's pod template has this path")
			})

			h.Patch(cache, "metadata: {labels: null}") // The webhook sees it from now on.
			require.ErrorContains(t, h.Admin.Delete(h.Ctx, cache), "in use by LLMInferenceService "+h.Namespace+"/l")
			require.NoError(t, h.Admin.Delete(h.Ctx, llm))
			assert.NoError(t, h.Admin.Delete(h.Ctx, cache))
		})
	}
}

// KServe's Job selects its node by a label, and never starts if that is not the node's name or the node is tainted.
func TestAJobThatKServeCouldNotStartHoldsNothingUp(t *testing.T) {
	h := start(t)
	h.Stop()
	h.Apply(nodeGroup, unadmitted)
	cache := h.Apply(clusterCache, unadmitted)
	node := h.addKServeNode(cache, v1alpha1.ModelDownloadPending)
	h.addKServeClaim()
	stuck := h.Apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: kserves, labels: {model: m, node: a},
		ownerReferences: [{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, name: a, uid: %s, controller: true}]},
		spec: {template: {spec: {restartPolicy: Never, nodeSelector: {kubernetes.io/hostname: a},
			containers: [{name: download, image: download, volumeMounts: [{name: disk, mountPath: /mnt/models, subPath: models/%s}]}],
			volumes: [{name: disk, persistentVolumeClaim: {claimName: m-gpu}}]}}}}`, node.GetUID(), key))
	h.RunPod(harness.Await[batchv1.Job](h, stuck.GetName()).Spec.Template, "phase: Pending")

	h.StartManager()
	h.runAgent("a", "/models")
	job := h.awaitJob("a")
	assert.Empty(t, job.Spec.Template.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, job.Spec.Template.Spec.Tolerations)
	h.succeed(job, "r1")
	assert.Equal(t, "r1", h.awaitCache(cache, "True", "").Revision)
	h.awaitFiles("a", whole(key)...)
}
