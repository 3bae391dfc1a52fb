package localmodel_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// This cluster lacks the chart's admission policies, so such a pod is like one that is older than they are.
const writer = `{apiVersion: v1, kind: Pod, metadata: {name: writer},
	spec: {containers: [{name: c, image: c, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, persistentVolumeClaim: {claimName: m-gpu}}]}}`

func TestAPodThatWaitsToWriteGetsNoVolume(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob("a"), "r1")
	tenant := h.NewNamespace(h.Namespace + "-t")
	in, volumes := "metadata: {namespace: "+tenant+"}", map[string]string{"m-gpu-download": "/models/staging/" + key}
	waiting := h.Apply(writer, in)
	h.Report(h.Apply(service, in), usesCache)
	h.awaitCache(cache, "False", "MountedForWriting", "pod "+tenant+"/writer mounts claim m-gpu")
	h.awaitVolumes(volumes)

	require.NoError(t, h.Admin.Delete(h.Ctx, waiting))
	h.Restart()
	h.awaitCache(cache, "True", "")
	volumes["m-gpu-"+tenant] = "/models/models/" + key
	h.awaitVolumes(volumes)

	// One that has the claim at an upgrade is named, and models keep their volume.
	h.Apply(writer, in)
	h.Restart()
	h.awaitCache(cache, "False", "MountedForWriting")
	h.awaitVolumes(volumes)
	h.awaitLabels("a", key)
}

func TestADownloadIsAdmittedWhereOnlyRestrictedPodsAre(t *testing.T) {
	for name, container := range map[string]string{"the initializer": "", "another image": "{name: own, image: own, securityContext: {readOnlyRootFilesystem: true}}"} {
		t.Run(name, func(t *testing.T) {
			h := start(t)
			h.Patch(harness.Await[corev1.Namespace](h, h.Namespace), "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.True(c, apierrors.IsForbidden(h.Admin.Create(h.Ctx, h.Parse(writer), client.DryRunAll)))
			})
			if container != "" {
				h.AwaitCached(h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: own},
					spec: {workloadType: localModelDownloadJob, supportedUriFormats: [{prefix: "hf://"}], container: ` + container + `}}`))
			}
			h.addWorkers("a")
			h.Apply(clusterCache, namespaced)
			h.RunPod(h.awaitJob("a").Spec.Template, "phase: Running")
		})
	}
}

func TestASizeWithTheWrongUnitIsRefused(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	try := func(manifest, patch string) error {
		return h.Admin.Create(h.Ctx, h.Parse(manifest, patch, "metadata: {name: tried}"), client.DryRunAll)
	}
	assert.ErrorContains(t, try(clusterCache, "spec: {modelSize: 500m}"), "did you mean 500M?")
	assert.ErrorContains(t, try(clusterCache, "{kind: LocalModelNamespaceCache, spec: {modelSize: 16}}"), "did you mean 16000M or 16Gi?")
	assert.NoError(t, try(clusterCache, "spec: {modelSize: 1.1Gi}"))
	for _, size := range []string{"1e200000000", "1e-200000000"} { // Either would keep a manager busy for hours.
		assert.ErrorContains(t, try(clusterCache, fmt.Sprintf("spec: {modelSize: %q}", size)), "must be a size such as")
	}
	for field, patch := range map[string]string{
		"spec.storageLimit":       "spec: {storageLimit: 500m}",
		"namespaceShares[0].size": "spec: {namespaceShares: [{namespace: a, size: 500m}]}",
		"namespaceShares[1].size": "spec: {namespaceShares: [{namespace: a, size: 0}, {namespace: b, size: -1Gi}]}",
		"namespaceShares[0].name": "spec: {namespaceShares: [{namespace: Team A, size: 1Gi}]}",
		"capacity.storage":        "spec: {persistentVolumeSpec: {capacity: {storage: 500m}}}",
		"resources.requests.st":   "spec: {persistentVolumeClaimSpec: {resources: {requests: {storage: 500m}}}}",
	} {
		assert.ErrorContains(t, try(nodeGroup, patch), field)
	}

	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob("a"), "r1")
	h.awaitCache(cache, "True", "")
	store := func(obj client.Object, spec string) {
		h.Patch(obj, fmt.Sprintf("metadata: {labels: {%s: 'true'}}", testenv.SkipAdmission))
		h.Patch(obj, "spec: "+spec)
		h.Patch(obj, fmt.Sprintf("metadata: {labels: {%s: null}}", testenv.SkipAdmission))
	}
	store(cache, "{modelSize: 500m}")
	h.awaitCache(cache, "False", "InvalidSpec", "spec.modelSize", "did you mean 500M?")
	h.awaitLabels("a", key)
	h.Patch(cache, "spec: {serviceAccountName: default}")
	h.Patch(cache, "spec: {modelSize: 500M}")
	h.awaitCache(cache, "True", "")

	store(h.Parse(nodeGroup), "{storageLimit: 500m}")
	harness.Await(h, "gpu", func(c *assert.CollectT, g *v1alpha1.LocalModelNodeGroup) {
		harness.HasCondition(c, g, &g.Status.Status, serving.Ready, "False", "InvalidNodeGroup", "did you mean 500M?")
	})
}
