package localmodel_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

const (
	cacheLabel = "internal.serving.kserve.io/localmodel"
	service    = `{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, metadata: {name: s},
		spec: {predictor: {model: {modelFormat: {name: x}, storageUri: "hf://org/m"}}}}`
	llmService = `{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: l}, spec: {model: {uri: "hf://org/m"}}}`
	// usesCache is the status that a service's controller writes.
	usesCache = "annotations: {" + cacheLabel + ": m, serving.kserve.io/nodegroup: gpu}"
)

func (h *fixture) awaitUsers(services, llmServices int) {
	h.T.Helper()
	h.awaitStatus("m", func(c *assert.CollectT, s v1alpha1.LocalModelCacheStatus) {
		assert.Len(c, s.InferenceServices, services)
		assert.Len(c, s.LLMInferenceServices, llmServices)
	})
}

func TestUsersGetAClaimAndHoldTheCache(t *testing.T) {
	h := start(t)
	h.addWorkers("a")
	cache := h.Apply(clusterCache)
	h.succeed(h.awaitJob("a"), "r1")
	h.Namespace = h.NewNamespace(h.Namespace + "-t")
	inUse := map[string]string{"m-gpu-download": "/models/staging/" + key, "m-gpu-" + h.Namespace: "/models/models/" + key}

	labelled, llm := h.Apply(service, "metadata: {labels: {"+cacheLabel+": m}}"), h.Apply(llmService)
	h.Report(llm, usesCache)
	h.awaitUsers(1, 1)
	h.awaitVolumes(inUse)
	h.Report(labelled, "annotations: {"+cacheLabel+": ''}")
	h.awaitUsers(0, 1)
	require.ErrorContains(t, h.Admin.Delete(h.Ctx, cache), "in use by LLMInferenceService "+h.Namespace+"/l")

	pod := h.usePod(cache, "a")
	require.NoError(t, h.Admin.Delete(h.Ctx, llm))
	require.NoError(t, h.Admin.Delete(h.Ctx, cache), "a service that is gone holds nothing, whatever status says")
	harness.Await(h, "m-gpu", func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		assert.NotNil(c, claim.DeletionTimestamp, "no cache guards the claim, so no new pod may have it")
	})
	assert.Nil(t, harness.Await[corev1.PersistentVolume](h, "m-gpu-"+h.Namespace).DeletionTimestamp)
	h.awaitLabels("a")
	h.awaitEntries("a", "m")

	require.NoError(t, h.Admin.Delete(h.Ctx, pod, client.GracePeriodSeconds(0)))
	h.awaitVolumes(map[string]string{})
	h.awaitFiles("a")
}

func TestVolumeManagementCanBeDisabled(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	h.Apply(clusterCache)
	h.Report(h.Apply(service, "metadata: {namespace: "+h.NewNamespace(h.Namespace+"-t")+"}"), usesCache)
	h.awaitUsers(1, 0)
	h.configure(`, "disableVolumeManagement": true`)
	h.awaitUsers(0, 0)
	h.awaitVolumes(map[string]string{"m-gpu-download": "/models/staging/" + key})
}

func TestTheKindsOfServicesMayArriveLater(t *testing.T) {
	h := start(t)
	h.Stop()
	crds := envtest.CRDInstallOptions{ErrorIfPathMissing: true}
	for _, plural := range []string{"inferenceservices", "llminferenceservices"} {
		crds.Paths = append(crds.Paths, filepath.Join(tool.Root(), "config", "crd", plural+".serving.kserve.io.yaml"))
	}
	require.NoError(t, envtest.UninstallCRDs(h.Env.Config, crds))
	testenv.Eventually(t, func(c *assert.CollectT) {
		fresh, err := client.New(h.Env.Config, client.Options{})
		require.NoError(c, err)
		for _, kind := range []*unstructured.Unstructured{h.Parse(service), h.Parse(llmService)} {
			_, err := fresh.IsObjectNamespaced(kind)
			assert.True(c, meta.IsNoMatchError(err), "discovery still has %s: %v", kind.GetKind(), err)
			crd := h.Parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}")
			err = fresh.Get(h.Ctx, client.ObjectKey{Name: strings.ToLower(kind.GetKind()) + "s.serving.kserve.io"}, crd)
			assert.True(c, apierrors.IsNotFound(err), "the CRD is still there: %v", err)
		}
	})
	h.StartManager()
	h.Apply(nodeGroup)
	h.awaitCache(h.Apply(clusterCache), "False", "NoNodes")

	_, err := envtest.InstallCRDs(h.Env.Config, crds)
	require.NoError(t, err)
	h.Report(h.Apply(service), usesCache)
	h.Report(h.Apply(llmService), usesCache)
	h.awaitUsers(1, 1)
}

func TestAdmission(t *testing.T) {
	h := start(t)
	h.Apply(nodeGroup)
	h.Apply(clusterCache, "metadata: {name: first}", `spec: {sourceModelUri: "hf://org/first"}`)
	for patch, want := range map[string]string{
		`spec: {sourceModelUri: "hf://org/first"}`:                                      "LocalModelCache first has the same source",
		`{kind: LocalModelNamespaceCache, spec: {sourceModelUri: "hf://org/first"}}`:    "",
		`{kind: LocalModelNamespaceCache, spec: {nodeGroups: [gpu, absent]}}`:           "spec.nodeGroups[1]",
		`spec: {nodeGroups: [absent]}`:                                                  "",
		`spec: {nodeGroups: ["a/b"]}`:                                                   "spec.nodeGroups[0]",
		`spec: {sourceModelUri: "pvc://claim"}`:                                         "spec.sourceModelUri",
		`spec: {sourceModelUri: "/etc"}`:                                                "spec.sourceModelUri",
		`spec: {sourceModelUri: "s3://b/` + strings.Repeat("x", 5000) + `"}`:            "spec.sourceModelUri: Too long",
		`spec: {modelSize: "0"}`:                                                        "spec.modelSize",
		`spec: {serviceAccountName: "kube-system/default"}`:                             "spec.serviceAccountName",
		`spec: {storage: {key: k, parameters: {a: ` + strings.Repeat("x", 5000) + `}}}`: "spec.storage: Too long",
	} {
		if err := h.Admin.Create(h.Ctx, h.Parse(clusterCache, patch), client.DryRunAll); want == "" {
			assert.NoError(t, err, patch)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}

	unseen := h.Apply(clusterCache, fmt.Sprintf("metadata: {labels: {%s: 'true'}}", testenv.SkipAdmission), `spec: {sourceModelUri: "file:///etc"}`)
	h.awaitCache(unseen, "False", "InvalidSpec", "spec.sourceModelUri")
}
