//go:build e2e

package tests

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// cacheKey is the folder that KServe gives a source.
func cacheKey(uri string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(uri)))[:16] }

func TestModelCache(t *testing.T) {
	t.Parallel()
	// The origin falls silent after three quarters of the first node's download.
	const size, allowance = 64 << 20, 48 << 20
	f := newCacheFixture(t)
	meter := f.startSpy("meter", "", "-meter="+stack.S3Endpoint, fmt.Sprint("-allowance=", allowance))
	disks, uri, weights := f.disks(), f.uploadModel(), make([]byte, size)
	_, _ = rand.Read(weights) // It never fails.
	f.upload(f.key("iris/weights.bin"), weights)
	sent := func() int64 { return ask[int64](f, meter, "/meter/sent") }
	require.Zero(t, sent())

	cache := &v1alpha1.LocalModelCache{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}, Spec: stack.CacheSpec(f.key("iris"), "100Mi")}
	cache.Spec.ServiceAccountName = f.meteredAccount(meter)
	f.createElsewhere(cache)
	key := cacheKey(uri)
	folder := "models/" + key
	whole := map[string]int64{folder: -1, folder + "/weights.bin": size, folder + "/" + softmax.FileName: int64(len(quiz.Model))}
	waitForCache := func(ready metav1.ConditionStatus, reason string) {
		t.Helper()
		require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, ready, reason))
	}

	t.Log("A download is killed, and so are the agents")
	require.NoError(t, env.WaitFor(t.Context(), cache, "to be mid-way", func() error {
		if n := sent(); n < allowance || cache.Status.Revision == "" {
			return fmt.Errorf("the origin has sent %d bytes, and the status is %+v", n, cache.Status)
		}
		return nil
	}))
	early := f.service(uri)
	early.Name = "early"
	f.create(early)
	require.NoError(t, env.WaitForReadyCondition(t.Context(), early, "to wait for the cache", func(c serving.Condition) bool {
		return c.Reason == "WaitingForModelCache"
	}))
	t.Log(early.Status.Condition(serving.Ready).Message)
	require.NoError(t, env.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(stack.BerthNamespace),
		client.MatchingLabels{"app.kubernetes.io/name": "localmodel-agent"}))
	var downloads corev1.PodList
	require.NoError(t, env.List(t.Context(), &downloads, client.InNamespace(stack.JobNamespace), client.MatchingLabels{cacheLabel: key}))
	require.NotEmpty(t, downloads.Items)
	for _, pod := range downloads.Items {
		require.NoError(t, env.Delete(t.Context(), &pod, client.GracePeriodSeconds(1)))
	}
	for _, pod := range downloads.Items {
		f.waitUntilGone(&pod)
	}
	for node, disk := range disks {
		require.Empty(t, f.files(disk, folder), "%s shows a partial copy", node)
	}
	for _, pod := range f.pods(early) {
		require.Equal(t, corev1.PodPending, pod.Status.Phase, "a pod started before its model was whole")
	}

	t.Log("The download resumes")
	ask[int64](f, meter, "/meter/open")
	waitForCache(metav1.ConditionTrue, "")
	require.Equal(t, &v1alpha1.ModelCopies{Available: int32(len(disks)), Total: int32(len(disks))}, cache.Status.Copies)
	for _, disk := range disks {
		require.Equal(t, whole, f.files(disk, folder))
	}
	downloaded := sent()
	again := downloaded - int64(len(disks))*size
	t.Logf("%d KiB were fetched twice", again>>10)
	require.Less(t, again, int64(allowance*3/4), "the download started over")
	f.waitUntilReady(early)

	t.Log("Three replicas start without the origin")
	service := f.service(uri)
	service.Spec.Predictor.MinReplicas = new(int32(3))
	f.serve(service)
	f.eventually("three replicas", func(ctx context.Context) error {
		if n := len(f.pods(service)); n != 3 {
			return fmt.Errorf("there are %d pods", n)
		}
		return env.WaitForRollout(ctx, f.namespace, predictorName(service))
	})
	f.requireRightAnswers(service)
	require.Equal(t, downloaded, sent())
	require.ErrorContains(t, env.Delete(t.Context(), cache), "is in use by InferenceService "+f.namespace)
	require.NoError(t, env.Delete(t.Context(), early))
	require.NoError(t, env.Delete(t.Context(), service))

	t.Log("A deleted copy is repaired")
	damaged := disks[slices.Min(slices.Collect(maps.Keys(disks)))]
	ask[map[string]int64](f, damaged, "/remove/"+folder)
	f.eventually("the copy to come back", func(context.Context) error {
		files := f.files(damaged, folder)
		if !maps.Equal(whole, files) {
			return fmt.Errorf("the node has %v", files)
		}
		return nil
	})
	require.GreaterOrEqual(t, sent(), downloaded+size)
	waitForCache(metav1.ConditionTrue, "")

	t.Log("Deleting the cache leaves nothing")
	require.NoError(t, env.Delete(t.Context(), cache))
	f.waitForNoVolumes(key)
	for node, disk := range disks {
		f.eventually(node+" to be freed", func(context.Context) error {
			if files := f.files(disk, key); len(files) > 0 || len(f.files(disk, "trash/")) > 0 {
				return fmt.Errorf("it has %v, or its trash is not empty", files)
			}
			return nil
		})
	}
}

func TestNamespaceCacheIsPrivate(t *testing.T) {
	t.Parallel()
	owner, other := newCacheFixture(t), newCacheFixture(t)
	uri := owner.uploadModel()
	cache := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: owner.meta("iris"), Spec: stack.CacheSpec(owner.key("iris"), "1Mi")}
	owner.create(cache)
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	service := owner.serve(owner.service(uri))
	owner.requireRightAnswers(service)
	require.Empty(t, owner.onlyPod(service).Spec.InitContainers)

	// The other tenant knows the URI, and has no key that opens it.
	secret := other.s3Secret()
	other.edit(secret, func() { secret.Data["AWS_SECRET_ACCESS_KEY"] = []byte("wrong") })
	other.create(other.service(uri))
	other.waitForFailure(other.service(uri), "ModelDownloadFailed")
	same := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: other.meta("iris"), Spec: cache.Spec}
	other.create(same)
	require.NoError(t, env.WaitForCache(t.Context(), same, &same.Status, metav1.ConditionFalse, "AccessDenied"))
	t.Log(same.Status.Condition(serving.Ready).Message)
	require.Zero(t, same.Status.Copies.Available)

	for _, f := range []*fixture{owner, other} {
		require.NoError(t, env.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}))
	}
	for _, f := range []*fixture{owner, other} {
		f.waitForNoVolumes(cacheKey(uri) + "-" + f.namespace)
	}
}
