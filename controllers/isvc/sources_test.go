package isvc_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestImagesAsSources(t *testing.T) {
	h := start(t)
	h.Configure("storageInitializer", `{"enableOciModelSupport": true}`)
	h.Apply(base, predictor(`model: {storageUri: null}, storageUris: [{uri: "oci://r/a:1", mountPath: /mnt/models},
		{uri: "oci://r/b:1", mountPath: /data/b}, {uri: "oci+native://r/c:1", mountPath: /c}]`))
	pod := harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Spec
	assert.Equal(t, "r/a:1", podspec.Container(pod.Containers, "modelcar").Image)
	assert.Equal(t, "r/b:1", podspec.Container(pod.Containers, "modelcar-1").Image)
	h.awaitCondition(serving.OCIImageVolumeCompatible, "False", "ImageVolumeAlpha") // This API server drops image volumes.
}

func TestANamedStorageContainerHasNoSubstitute(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("storageContainerName: mine"))
	h.awaitReady("False", modelmount.ReasonInvalidContainer, `"mine" does not exist`)
	h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: mine},
		spec: {container: {name: storage-initializer, image: "mine:1"}, supportedUriFormats: [{prefix: "s3://"}]}}`)
	harness.Await(h, "m-predictor", initializerImage("mine:1"))
}

func TestTheDownloadGetsTheServersTokenAndTheKeysName(t *testing.T) {
	h := start(t)
	pod := h.serve(predictor(`model: {storageUri: "hf://acme/gated", confidential: {enabled: true, resourceId: "kbs:///a/b/c"},
		env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}]}`)).Spec.Template.Spec
	assert.Equal(t, "hub", podspec.EnvVar(&pod.InitContainers[0], "HF_TOKEN").ValueFrom.SecretKeyRef.Name)
	assert.Equal(t, "kbs:///a/b/c", podspec.EnvVar(&pod.InitContainers[0], "CONFIDENTIAL_RESOURCE_ID").Value)
}

func TestAPodOfKServeV020GetsWhatItsAnnotationsAskFor(t *testing.T) {
	h := start(t)
	var template corev1.PodTemplateSpec
	require.NoError(t, json.Unmarshal(h.JSON(`{spec: `+kserveServer+`, metadata: {labels: `+kserveLabels+`, annotations: {
		internal.serving.kserve.io/storage-initializer-sourceuri: "s3://b/m",
		internal.serving.kserve.io/confidential-enabled: "true", internal.serving.kserve.io/confidential-resource-id: "kbs:///a/b/c"}}}`), &template))
	assert.Subset(t, h.RunPod(template, harness.ReadyPod).Spec.InitContainers[0].Env,
		[]corev1.EnvVar{{Name: "CONFIDENTIAL_ENABLED", Value: "true"}, {Name: "CONFIDENTIAL_RESOURCE_ID", Value: "kbs:///a/b/c"}})
}
