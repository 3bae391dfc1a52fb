package isvc_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const (
	modelCache = `{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNamespaceCache, metadata: {name: c},
		spec: {sourceModelUri: "s3://b/", modelSize: 1Gi, nodeGroups: [gpu]}}`
	unschedulablePod = `conditions: [{type: PodScheduled, status: "False", message: no node has the label}]`
	// These are what localmodel-manager would report.
	cacheDownloading = `{nodeGroups: [{name: gpu, claimName: c-gpu, reserved: 1Gi}], copies: {total: 1},
		conditions: [{type: Ready, status: Unknown, reason: Downloading, message: half has arrived}]}`
	cacheReady = `{nodeGroups: [{name: gpu, claimName: c-gpu, reserved: 1Gi, available: 1}],
		conditions: [{type: Ready, status: "True"}, {type: VolumesReady, status: "True"}]}`
)

func (h *fixture) addCache(status string) *unstructured.Unstructured {
	h.Configure("localModel", `{"enabled": true}`)
	cache := h.Apply(modelCache)
	h.Report(cache, status)
	testenv.Eventually(h.T, func(c *assert.CollectT) { // A service that the manager saw first would download.
		var seen v1alpha1.LocalModelNamespaceCache
		require.NoError(c, h.Manager.GetCache().Get(h.Ctx, client.ObjectKeyFromObject(cache), &seen))
		assert.Equal(c, cache.GetResourceVersion(), seen.ResourceVersion)
	})
	return cache
}

func (h *fixture) mountsCache(c assert.TestingT, pod *corev1.PodSpec, claim, subPath string) {
	assert.Empty(c, pod.InitContainers)
	if strings.HasPrefix(subPath, modelcache.ModelsDir+"/") {
		assert.Equal(c, map[string]string{modelcache.CopyOf(h.Namespace, "s3://b/").NodeLabel(): "whole"}, pod.NodeSelector)
	} else if assert.Empty(c, pod.NodeSelector); assert.NotNil(c, pod.Affinity) {
		assert.Len(c, pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1)
	}
	assert.Contains(c, pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "kserve-pvc-source", MountPath: "/mnt/models", SubPath: subPath, ReadOnly: true})
	assert.Contains(c, pod.Volumes, corev1.Volume{Name: "kserve-pvc-source", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: true},
	}})
}

func (h *fixture) awaitCached(claim, subPath string) *appsv1.Deployment {
	h.T.Helper()
	return harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		h.mountsCache(c, &d.Spec.Template.Spec, claim, subPath)
	})
}

func (h *fixture) awaitUse(want modelcache.Use) {
	h.T.Helper()
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		use, _ := modelcache.UseBy(svc, &svc.Status.Status)
		assert.Equal(c, want, use)
	})
}

func downloads[T assert.TestingT](c T, d *appsv1.Deployment) {
	assert.Len(c, d.Spec.Template.Spec.InitContainers, 1)
	assert.Nil(c, d.Spec.Template.Spec.Affinity)
}

func TestAServiceWaitsForItsCache(t *testing.T) {
	h := start(t)
	cache := h.addCache("{}")
	h.Apply(accountWithSecret) // The Secret is absent, and a cached model needs none.
	h.Apply(base, predictor("serviceAccountName: models"))
	h.awaitReady("False", "WaitingForModelCache", "localmodel-manager has not yet seen")
	h.Report(cache, cacheDownloading)
	d := h.awaitCached("c-gpu", "m")
	h.RunPod(d.Spec.Template, unschedulablePod)
	h.awaitReady("Unknown", "WaitingForModelCache", "LocalModelNamespaceCache "+h.Namespace+"/c", "half has arrived")
	h.awaitUse(modelcache.Use{Cache: "c", Namespaced: true, Group: "gpu"})

	h.Report(cache, cacheReady)
	h.awaitReady("False", "Unschedulable", "no node has the label")
	h.Apply(base, annotate("serving.kserve.io/stop", "true"))
	stopped := h.awaitCondition(serving.Stopped, "True", "")
	assert.Equal(t, []modelcache.Use{{Cache: "c", Namespaced: true, Group: "gpu"}}, modelcache.UsesBy(stopped, &stopped.Status.Status))
}

func TestAServiceNamesTheNodeOnWhichItsPodWaits(t *testing.T) {
	h := start(t)
	cache := h.addCache(cacheReady)
	h.Apply(base)
	template := h.awaitCached("c-gpu", "m").Spec.Template
	template.Spec.NodeName = "new"
	h.RunPod(template, "phase: Pending")
	h.Report(cache, "waits: [{node: other, failing: true, message: not its concern}, {node: new, message: half has arrived}]")
	h.awaitReady("Unknown", "WaitingForModelCache", "on new, half has arrived")
	h.Report(cache, "waits: [{node: new, failing: true, message: the source has moved}]")
	h.awaitReady("False", "WaitingForModelCache", "on new, the source has moved")
}

func TestARefreshedCacheRestartsNothing(t *testing.T) {
	h := start(t)
	cache := h.addCache(cacheReady)
	h.Apply(base)
	running := h.RollOut(h.awaitCached("c-gpu", "m"))
	h.awaitReady("True", "")
	h.Report(cache, "versions: [{name: 0123abcd, state: Current}, {state: Superseded}]")
	h.awaitCondition(v1beta1.TemplatePending, "True", "ModelCacheChanged")
	assert.Equal(t, running.Generation, harness.Await[appsv1.Deployment](h, "m-predictor").Generation)
	h.awaitUse(modelcache.Use{Cache: "c", Namespaced: true, Group: "gpu"})

	h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
	h.RollOut(h.awaitCached("c-gpu.0123abcd.cache.berth", "m"))
	h.awaitUse(modelcache.Use{Cache: "c", Namespaced: true, Group: "gpu", Version: "0123abcd"})
}

func TestAFailingServiceKeepsItsCachesVersion(t *testing.T) {
	h := start(t)
	cache := h.addCache(cacheReady)
	h.Apply(base)
	d := h.awaitCached("c-gpu", "m")
	h.RunPod(d.Spec.Template, unschedulablePod)
	h.awaitReady("False", "Unschedulable")
	h.Report(cache, "versions: [{name: 0123abcd, state: Current}, {state: Superseded}]")
	h.awaitCondition(v1beta1.TemplatePending, "True", "ModelCacheChanged")
	h.Apply(harness.SignaturePolicy)
	assert.Empty(t, modelcache.MountOf(&h.AwaitNewer(d).Spec.Template).Version)
}

func TestAKnativeCanaryKeepsTheStableVersionInUse(t *testing.T) {
	h := start(t)
	cache := h.addCache(cacheReady)
	h.Apply(base, knative)
	h.Report(harness.Await[thirdparty.KnativeService](h, "m-predictor"), `{observedGeneration: 1, url: "http://m.example", address: {url: "http://m.local"},
		latestCreatedRevisionName: first, latestReadyRevisionName: first, traffic: [{revisionName: first, latestRevision: true, percent: 100}],
		conditions: [{type: Ready, status: "True"}, {type: RoutesReady, status: "True"}, {type: ConfigurationsReady, status: "True"}]}`)
	h.awaitCondition(v1beta1.PredictorReady, "True", "")
	h.Report(cache, "versions: [{name: 0123abcd, state: Current}, {state: Superseded}]")
	h.awaitCondition(v1beta1.TemplatePending, "True", "ModelCacheChanged")
	h.Apply(base, knative, predictor("canaryTrafficPercent: 10"), annotate(v1beta1.ReleaseAnnotation, "1"))
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.Equal(c, []modelcache.Use{{Cache: "c", Namespaced: true, Group: "gpu", Version: "0123abcd"}, {Cache: "c", Namespaced: true, Group: "gpu"}},
			modelcache.UsesBy(svc, &svc.Status.Status))
	})
}

func TestANewCacheRestartsNothing(t *testing.T) {
	h := start(t)
	h.Apply(accountWithSecret)
	h.Apply(s3Secret)
	h.AwaitCached(h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: own},
		spec: {container: {name: storage-initializer, image: "own:1"}, supportedUriFormats: [{prefix: "s3://"}]}}`))
	h.serve(predictor("serviceAccountName: models"))
	running := h.RollOut(harness.Await(h, "m-predictor", initializerImage("own:1"), endpoint("one.example")))
	h.awaitReady("True", "")
	h.addCache(cacheReady)
	h.awaitCondition(v1beta1.TemplatePending, "True", "ModelCacheChanged", v1beta1.ReleaseAnnotation)
	assert.Equal(t, running.Generation, harness.Await[appsv1.Deployment](h, "m-predictor").Generation)
	h.awaitUse(modelcache.Use{})

	h.Apply(base, predictor("serviceAccountName: models"), annotate(v1beta1.ReleaseAnnotation, "1"))
	h.awaitCached("c-gpu", "m")
}

func TestANewCacheIsNoAutomaticRollout(t *testing.T) {
	h := start(t)
	h.Configure("rollout", `{"automatic": true}`)
	h.serve()
	h.addCache(cacheReady)
	h.Apply(base, "metadata: {name: later}")
	harness.Await(h, "later-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Contains(c, d.Spec.Template.Labels, modelcache.Label)
	})
	h.Settle()
	downloads(t, harness.Await[appsv1.Deployment](h, "m-predictor"))
}

func TestServicesThatKeepTheirOwnCopy(t *testing.T) {
	h := start(t)
	h.addCache(cacheReady)
	for _, patch := range []string{
		annotate("serving.kserve.io/disable-localmodel", ""),
		annotate("serving.kserve.io/nodegroup", "cpu"),
		annotate("storage.kserve.io/readonly", "false"),
		predictor("volumes: [{name: own, emptyDir: {}}], model: {volumeMounts: [{name: own, mountPath: /mnt/models}]}"),
	} {
		h.Apply(base, predictor("model: {storageUri: s3://b/again}"))
		h.awaitCached("c-gpu", "again")
		h.Apply(base, patch)
		harness.Await(h, "m-predictor", downloads[*assert.CollectT])
	}
	h.Configure("localModel", `{"enabled": true, "disableVolumeManagement": true}`)
	h.Apply(base)
	h.awaitCached("c-gpu", "models/"+string(modelcache.CopyOf(h.Namespace, "s3://b/"))+"/m")
	h.Configure("localModel", `{"enabled": false}`)
	h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
	harness.Await(h, "m-predictor", downloads[*assert.CollectT])
}

func TestAKnativePodMountsItsRevisionsCache(t *testing.T) {
	h := start(t)
	h.addCache(cacheReady)
	h.Apply(base, annotate("serving.kserve.io/deploymentMode", "Knative"))
	template := harness.Await(h, "m-predictor", func(c *assert.CollectT, s *thirdparty.KnativeService) {
		assert.Contains(c, s.Spec.Template.Annotations, modelcache.MountAnnotation)
	}).Spec.Template
	require.Empty(t, template.Spec.Volumes, "Knative allows no claim by default")
	pod := h.RunPod(corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec.PodSpec}, harness.ReadyPod)
	h.mountsCache(t, &pod.Spec, "c-gpu", "m")
}
