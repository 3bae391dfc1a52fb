package localmodel_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// This file plays the Job controller, the download, and the controllers that protect volumes.

// awaitJob returns a Job on the node, or on any for "", that has not ended.
func (h *fixture) awaitJob(node string) (job *batchv1.Job) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		jobs := h.jobs()
		i := slices.IndexFunc(jobs, func(j batchv1.Job) bool { return modelcache.JobEnd(&j) == nil && (node == "" || nodeOf(&j) == node) })
		require.NotEqual(c, -1, i, "no Job runs on %q", node)
		job = &jobs[i]
	})
	return job
}

func nodeOf(job *batchv1.Job) string { return job.Spec.Template.Spec.NodeName }

func env(job *batchv1.Job, name string) string {
	return podspec.EnvVar(&job.Spec.Template.Spec.Containers[0], name).Value
}

// destination follows a Job's claim to its folder, as the kubelet would.
func (h *fixture) destination(job *batchv1.Job) string {
	h.T.Helper()
	pod := job.Spec.Template.Spec
	mount := podspec.Mount(&pod.Containers[0], "/mnt/models")
	volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
	var claim corev1.PersistentVolumeClaim
	require.NoError(h.T, h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: job.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, &claim))
	return filepath.Join(h.roots[pod.NodeName], strings.TrimPrefix(harness.Await[corev1.PersistentVolume](h, claim.Spec.VolumeName).Spec.Local.Path, "/models"))
}

func (h *fixture) tell(job *batchv1.Job, report downloadjob.Report) {
	h.T.Helper()
	report.Job = env(job, downloadjob.JobVariable)
	require.NoError(h.T, report.Write(h.destination(job)))
}

func ended(types ...batchv1.JobConditionType) batchv1.JobStatus {
	now := metav1.Now()
	status := batchv1.JobStatus{StartTime: &now}
	for _, t := range types {
		status.Conditions = append(status.Conditions, batchv1.JobCondition{Type: t, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	if slices.Contains(types, batchv1.JobComplete) {
		status.CompletionTime = &now
	}
	return status
}

func (h *fixture) succeed(job *batchv1.Job, revision string) {
	h.T.Helper()
	require.NoError(h.T, os.WriteFile(filepath.Join(h.destination(job), "weights"), []byte("the weights"), 0o644))
	h.tell(job, downloadjob.Report{Revision: revision})
	job.Status = ended(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	require.NoError(h.T, h.Admin.Status().Update(h.Ctx, job))
}

func (h *fixture) fail(job *batchv1.Job, reason, message string) {
	h.T.Helper()
	h.tell(job, downloadjob.Report{Reason: reason, Message: message})
	job.Status = ended(batchv1.JobFailureTarget, batchv1.JobFailed)
	require.NoError(h.T, h.Admin.Status().Update(h.Ctx, job))
}

// awaitCache waits until the Ready condition of a cache of either kind is as given.
func (h *fixture) awaitCache(obj client.Object, status metav1.ConditionStatus, reason string, inMessage ...string) (found *v1alpha1.LocalModelCacheStatus) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		cache := h.readCache(c, obj)
		ready := cache.Status.Condition(serving.Ready)
		require.NotNil(c, ready)
		require.Equal(c, cache.GetGeneration(), cache.Status.ObservedGeneration)
		require.Equal(c, string(status)+" "+reason, string(ready.Status)+" "+ready.Reason, ready.Message)
		for _, part := range inMessage {
			assert.Contains(c, ready.Message, part)
		}
		found = cache.Status
	})
	h.CheckInvariants(&found.Status)
	return found
}

func (h *fixture) awaitStatus(name string, check func(*assert.CollectT, v1alpha1.LocalModelCacheStatus)) {
	h.T.Helper()
	harness.Await(h, name, func(c *assert.CollectT, cache *v1alpha1.LocalModelCache) { check(c, cache.Status) })
}

// awaitLabels waits until the scheduler would take a node to have exactly these copies.
func (h *fixture) awaitLabels(node string, copies ...string) {
	h.T.Helper()
	harness.Await(h, node, func(c *assert.CollectT, n *corev1.Node) {
		var have []string
		for label, value := range n.Labels {
			if id, ours := strings.CutPrefix(label, modelcache.NodeLabelPrefix); ours && value == modelcache.Whole {
				have = append(have, id)
			}
		}
		assert.ElementsMatch(c, copies, have)
	})
}

// awaitLabel waits until a node's label for a copy has a value, or is absent for "".
func (h *fixture) awaitLabel(node string, folder modelcache.Copy, value string) {
	h.T.Helper()
	harness.Await(h, node, func(c *assert.CollectT, n *corev1.Node) { assert.Equal(c, value, n.Labels[folder.NodeLabel()]) })
}

// awaitCondition waits for a condition of a cache of either kind, and returns the cache.
func (h *fixture) awaitCondition(obj client.Object, t serving.ConditionType, status metav1.ConditionStatus, reason string, inMessage ...string) (cache modelcache.Cache) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		cache = h.readCache(c, obj)
		harness.HasCondition(c, cache, &cache.Status.Status, t, status, reason, inMessage...)
	})
	return cache
}

func (h *fixture) readCache(t require.TestingT, obj client.Object) modelcache.Cache {
	cache := modelcache.From(&v1alpha1.LocalModelCache{})
	if obj.GetObjectKind().GroupVersionKind().Kind == "LocalModelNamespaceCache" {
		cache = modelcache.From(&v1alpha1.LocalModelNamespaceCache{})
	}
	require.NoError(t, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(obj), cache.Object))
	return cache
}

// podFor returns the template that a service's controller would make for a cache's current version.
func (h *fixture) podFor(obj client.Object, node string) corev1.PodTemplateSpec {
	cache := h.readCache(h.T, obj)
	version := cache.History().Current().Name
	pod := corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "server", Image: "server"}}}}
	m := &modelcache.Mount{
		Use:  modelcache.Use{Cache: cache.GetName(), Namespaced: cache.GetNamespace() != "", Group: "gpu", Version: version},
		Copy: cache.Copy(version), Claim: modelcache.ClaimOf(cache.GetName()+"-gpu", version),
	}
	m.Schedule(&pod)
	return pod
}

// usePod runs a pod of a cache on a node, and returns once the manager has seen it.
func (h *fixture) usePod(cache client.Object, node string) *corev1.Pod {
	h.T.Helper()
	pod := h.In(cmp.Or(cache.GetNamespace(), h.Namespace)).RunPod(h.podFor(cache, node), "phase: Pending")
	h.AwaitCached(pod)
	h.awaitPass()
	return pod
}

// endPod deletes a pod, and returns once the manager has seen that.
func (h *fixture) endPod(pod *corev1.Pod) {
	h.T.Helper()
	require.NoError(h.T, h.Admin.Delete(h.Ctx, pod, client.GracePeriodSeconds(0)))
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(h.Manager.GetCache().Get(h.Ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{})))
	})
	h.awaitPass()
}

// runJobPod plays the Job controller. No garbage collector deletes the pod with its Job.
func (h *fixture) runJobPod(job *batchv1.Job, status string) *corev1.Pod {
	pod := job.Spec.Template
	pod.Labels[batchv1.JobNameLabel] = job.Name
	return h.RunPod(pod, status)
}

// awaitRunning waits until so many Jobs have not ended, and returns them.
func (h *fixture) awaitRunning(want int) (jobs []batchv1.Job) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		jobs = slices.DeleteFunc(h.jobs(), func(j batchv1.Job) bool { return modelcache.JobEnd(&j) != nil })
		assert.Len(c, jobs, want)
	})
	return jobs
}

// awaitMetric waits for the sum of the cache's series that have all the given label values.
func (h *fixture) awaitMetric(want float64, name string, values ...string) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		assert.Equal(c, want, harness.Metric("berth_model_cache_"+name, values...), name)
	})
}

// awaitVolumes waits until there are exactly these volumes, by name and path, and a claim for each.
func (h *fixture) awaitVolumes(want map[string]string) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var volumes corev1.PersistentVolumeList
		var claims corev1.PersistentVolumeClaimList
		require.NoError(c, h.Admin.List(h.Ctx, &volumes))
		require.NoError(c, h.Admin.List(h.Ctx, &claims))
		paths, claimed := map[string]string{}, map[string]string{}
		for _, pv := range volumes.Items {
			if paths[pv.Name] = pv.Spec.Local.Path; pv.DeletionTimestamp != nil {
				paths[pv.Name] = "leaving"
				h.release(&pv)
			}
		}
		for _, claim := range claims.Items {
			if claimed[claim.Spec.VolumeName] = paths[claim.Spec.VolumeName]; claim.DeletionTimestamp != nil {
				claimed[claim.Spec.VolumeName] = "leaving"
				h.release(&claim)
			}
		}
		assert.Equal(c, want, paths)
		assert.Equal(c, want, claimed)
	})
}

// awaitFiles waits until a node's disk has exactly these files.
func (h *fixture) awaitFiles(node string, want ...string) {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var have []string
		require.NoError(c, filepath.WalkDir(h.roots[node], func(name string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				have = append(have, strings.TrimPrefix(name, h.roots[node]+"/"))
			}
			return err
		}))
		assert.ElementsMatch(c, want, have)
	})
}

// whole lists the files of a copy that succeed has filled.
func whole(folder string) []string {
	return []string{"models/" + folder + "/weights", "manifests/" + folder + ".json"}
}

// awaitPass waits until the manager has made a whole pass since the call, which the status of a
// group without nodes shows.
func (h *fixture) awaitPass() {
	h.T.Helper()
	probe := h.Apply(nodeGroup, "metadata: {name: probe}", "spec: {persistentVolumeSpec: {nodeAffinity: null}}")
	harness.Await(h, "probe", func(c *assert.CollectT, g *v1alpha1.LocalModelNodeGroup) {
		assert.NotZero(c, g.Status.ObservedGeneration)
	})
	require.NoError(h.T, h.Admin.Delete(h.Ctx, probe))
}
