//go:build e2e

package tests

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const weightsSize = 8 << 20

// meterWeights adds a large file to a model, and sends the namespace's downloads through a meter.
func (f *fixture) meterWeights(model string, allowance int) (meter kube.Endpoint) {
	f.t.Helper()
	meter = f.startSpy("meter", "", "-meter="+stack.S3Endpoint, fmt.Sprint("-allowance=", allowance))
	f.upload(f.key(model+"/weights.bin"), bytes.Repeat([]byte{1}, weightsSize))
	f.meteredAccount(meter)
	require.Zero(f.t, ask[int64](f, meter, "/meter/sent"))
	return meter
}

// The test plays the autoscaler: a node joins the group once a pod fits no other.
func TestCacheNewNodeFetchesTheModelForItsPod(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	first, added := f.workers()[0], f.workers()[1]
	disk := f.startSpy("disk", added, "-disk=/disk")
	uri, meter := f.uploadModel(), f.meterWeights("iris", weightsSize*3/2) // The second node gets half.
	f.ownGroup(first, "1Gi")
	cache := f.fill(f.ownCache("iris", "10Mi"))

	service := f.service(uri)
	service.Spec.Predictor.MinReplicas = new(int32(2))
	service.Spec.Predictor.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1beta1.ServiceLabel: service.Name}},
		}},
	}}
	f.create(service)
	require.Equal(t, first, f.readyPod(service).Spec.NodeName)

	t.Log("The second pod takes a new node, and waits there")
	leave := f.join(added)
	f.waitForMessage(service, serving.Reconciling, "new pods wait for", "on "+added, "have arrived")
	for _, pod := range f.pods(service) {
		require.Equal(t, map[string]corev1.PodPhase{first: corev1.PodRunning, added: corev1.PodPending}[pod.Spec.NodeName], pod.Status.Phase)
	}
	require.Regexp(t, added+` .*/iris +Current .* Downloading .* of 8.0 MiB \(\d+%\) +now`, f.berth(0, "cache", "iris"))
	ask[int64](f, meter, "/meter/open")
	f.berth(0, "cache", "iris", "--watch")
	require.NoError(t, env.WaitForRollout(t.Context(), f.namespace, predictorName(service)))
	f.requireRightAnswers(service)

	t.Log("The node leaves, and is forgotten")
	leave()
	require.NoError(t, env.Delete(t.Context(), service))
	f.waitUntilFreed(disk, folderOf(cache))
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	require.Equal(t, &v1alpha1.ModelCopies{Available: 1, Total: 1}, cache.Status.Copies)
}

func TestCacheRefreshLosesNoRequest(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	node := f.workers()[1]
	disk := f.startSpy("disk", node, "-disk=/disk")
	f.startPeer()
	f.upload(f.key("loud/"+softmax.FileName), quiz.Model)
	meter := f.meterWeights("loud", 10*weightsSize)
	f.ownGroup(node, "1Gi")
	cache := f.fill(f.ownCache("loud", "10Mi"))
	service := f.serve(f.service(cache.Spec.SourceModelURI))
	pod, revision, downloaded := f.onlyPod(service), cache.Status.Revision, ask[int64](f, meter, "/meter/sent")
	f.startTraffic(predictURL(service), 1)

	t.Log("The source changes, and the cache fetches only that")
	_, loud := f.uploadLoudModel()
	f.edit(cache, func() { cache.Spec.Refresh = "today" })
	f.berth(0, "cache", "loud", "--watch")
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	require.NotEqual(t, revision, cache.Status.Revision)
	require.Less(t, ask[int64](f, meter, "/meter/sent")-downloaded, int64(weightsSize/8))
	f.waitForMessage(service, v1beta1.TemplatePending, v1beta1.ReleaseAnnotation)
	require.Equal(t, pod.UID, f.onlyPod(service).UID)
	require.Equal(t, quiz.Model, ask[[]byte](f, disk, "/read/models/"+folderOf(cache)+"/"+softmax.FileName))
	f.requireRightAnswers(service)

	t.Log("The service moves, and the old version goes with its pod")
	f.annotate(service, v1beta1.ReleaseAnnotation, "1")
	f.waitUntilGone(&pod)
	species, err := stack.Predict(t.Context(), env, service, quiz.Flowers)
	require.NoError(t, err)
	require.Equal(t, loud, species)
	f.requireNoFailedRequest()
	f.waitUntilFreed(disk, folderOf(cache))
	f.waitForNoVolumes(folderOf(cache))
	require.EqualValues(t, weightsSize, f.files(disk, "models/")["models/"+f.onlyPod(service).Labels[cacheLabel]+"/weights.bin"])
}

func TestCacheEvictionMakesRoomAndTheCopyComesBack(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	node := f.workers()[0]
	disk := f.startSpy("disk", node, "-disk=/disk")
	f.ownGroup(node, "2Mi")
	pinned, first, second := f.ownCache("pinned", "1Mi"), f.ownCache("first", "1Mi"), f.ownCache("second", "1Mi")
	services := map[string]*v1beta1.InferenceService{}
	for _, cache := range []*v1alpha1.LocalModelNamespaceCache{pinned, first, second} {
		f.upload(f.key(cache.Name+"/"+softmax.FileName), quiz.Model)
		services[cache.Name] = f.service(cache.Spec.SourceModelURI)
		services[cache.Name].Name = cache.Name
	}
	pinned.Spec.Pinned = true
	f.fill(first)
	f.fill(pinned) // Without its pin, this younger one would be the first to go.
	f.create(second)
	require.NoError(t, env.WaitForCache(t.Context(), second, &second.Status, metav1.ConditionFalse, "StorageLimitExceeded"))

	t.Log("A pod needs the model that has no space")
	f.requireRightAnswers(f.serve(services["second"]))
	require.NoError(t, env.WaitForCache(t.Context(), first, &first.Status, metav1.ConditionFalse, "Evicted"))
	require.Empty(t, f.files(disk, folderOf(first)))

	t.Log("The evicted one waits while the other is in use, and then comes back")
	f.create(services["first"])
	f.waitForMessage(services["first"], serving.Ready, "new pods wait for", "in use or pinned")
	f.requireRightAnswers(services["second"])
	require.NoError(t, env.Delete(t.Context(), services["second"]))
	f.waitUntilReady(services["first"])
	f.requireRightAnswers(services["first"])
	require.Empty(t, f.files(disk, folderOf(second)))
	require.NotEmpty(t, f.files(disk, "models/"+folderOf(pinned)))
}
