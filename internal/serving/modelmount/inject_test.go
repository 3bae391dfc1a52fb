package modelmount_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

func containers(t *testing.T) (all []v1alpha1.ClusterStorageContainer) {
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
- {metadata: {name: default}, spec: {supportedUriFormats: [{prefix: "s3://"}, {regex: "https?://(.+)/(.+)"}]}}
- {metadata: {name: s3}, spec: {supportedUriFormats: [{prefix: "s3://"}]}}
- {metadata: {name: team}, spec: {supportedUriFormats: [{prefix: "s3://team/"}]}}
- {metadata: {name: azure}, spec: {supportedUriFormats: [{regex: 'https://(.+?)\.blob\.core\.windows\.net/(.+)'}]}}
- {metadata: {name: tls}, spec: {supportedUriFormats: [{prefix: "https://"}]}}
- {metadata: {name: disabled}, disabled: true, spec: {supportedUriFormats: [{prefix: "s3://team/m"}]}}
- {metadata: {name: job}, spec: {workloadType: localModelDownloadJob, supportedUriFormats: [{prefix: "s3://team/m"}]}}
- {metadata: {name: invalid}, spec: {supportedUriFormats: [{regex: "("}, {}]}}
`), &all))
	return all
}

func TestTheMostSpecificContainerWins(t *testing.T) {
	all := containers(t)
	for range 2 {
		slices.Reverse(all)
		for uri, want := range map[string]string{
			"s3://team/m": "team", "s3://other/m": "s3", "https://a.blob.core.windows.net/c/m": "azure", "https://a/m": "tls", "http://a/m": "default",
		} {
			assert.Equal(t, want, modelmount.BestContainer(all, v1alpha1.InitContainer, uri).Name, uri)
		}
		assert.Nil(t, modelmount.BestContainer(all, v1alpha1.InitContainer, "gs://b/m"))
	}
}

func inject(pod *corev1.PodTemplateSpec, r modelmount.Request, all []v1alpha1.ClusterStorageContainer) error {
	r.Targets = []string{"server"}
	_, err := modelmount.Inject(pod, "ns", r, modelmount.Inputs{Containers: all}, settings.Defaults(settings.Installation{InitializerImage: "init"}))
	return err
}

func server() *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "server"}}}}
}

func TestInjectingTwiceChangesNothing(t *testing.T) {
	for _, r := range []modelmount.Request{
		{URI: "s3://b/m"}, {URI: "pvc://claim/m"}, {URI: "oci://registry.example/m:1"},
		{Many: []v1beta1.StorageURI{{URI: "pvc://c/a", MountPath: "/a"}, {URI: "pvc://c/b", MountPath: "/b"}, {URI: "hf://o/m"}}},
	} {
		once := server()
		require.NoError(t, inject(once, r, nil))
		assert.NotEmpty(t, once.Spec.Containers[0].VolumeMounts)
		twice := once.DeepCopy()
		require.NoError(t, inject(twice, r, nil))
		assert.Equal(t, once.String(), twice.String())
	}
}

func TestTheOwnersInitializerIsMergedIn(t *testing.T) {
	pod := server()
	pod.Spec.InitContainers = []corev1.Container{{Name: modelmount.InitializerName, Env: []corev1.EnvVar{{Name: "HF_ENDPOINT", Value: "mirror"}}}}
	require.NoError(t, inject(pod, modelmount.Request{URI: " HF://o/m\n"}, nil))
	require.Len(t, pod.Spec.InitContainers, 1)
	got := pod.Spec.InitContainers[0]
	assert.Equal(t, []any{"init", []string{"hf://o/m", "/mnt/models"}, "mirror"}, []any{got.Image, got.Args, got.Env[0].Value})
}

func TestBadSourcesAreNamed(t *testing.T) {
	for want, r := range map[string]modelmount.Request{
		"nothing can download ftp://":  {URI: "ftp://host/m"},
		`with no ".."`:                 {URI: "pvc://claim/../other"},
		"must be pvc://<claim>":        {URI: "pvc:///m"},
		"must be oci://<image>":        {URI: "oci://"},
		"must be oci+native://<image>": {Many: []v1beta1.StorageURI{{URI: "oci+native://"}}},
		`"absent" does not exist`:      {URI: "s3://a", Container: "absent"},
		"takes one source":             {Many: []v1beta1.StorageURI{{URI: "s3://a", MountPath: "/m/a"}, {URI: "s3://b", MountPath: "/m/b"}}},
	} {
		assert.ErrorContains(t, inject(server(), r, containers(t)), want)
	}
}

func TestAVolumeOfTheOwnersAtTheModelsPath(t *testing.T) {
	pod := server()
	own := corev1.VolumeMount{Name: "fast", MountPath: "/mnt/models/", SubPath: "m"}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{own}
	require.ErrorContains(t, inject(pod.DeepCopy(), modelmount.Request{URI: "pvc://claim"}, nil), "has the volume fast")

	require.NoError(t, inject(pod, modelmount.Request{URI: "s3://b/m"}, nil))
	assert.Equal(t, []corev1.VolumeMount{{Name: "fast", MountPath: "/mnt/models", SubPath: "m"}}, pod.Spec.InitContainers[0].VolumeMounts)
	assert.Equal(t, []corev1.VolumeMount{own}, pod.Spec.Containers[0].VolumeMounts)
}

func TestANativeImageNeedsNoContainer(t *testing.T) {
	pod := server()
	require.NoError(t, inject(pod, modelmount.Request{URI: "oci+native://r/m:1"}, nil))
	assert.Equal(t, []corev1.Volume{{Name: "mnt-models", VolumeSource: corev1.VolumeSource{
		Image: &corev1.ImageVolumeSource{Reference: "r/m:1", PullPolicy: corev1.PullIfNotPresent},
	}}}, pod.Spec.Volumes)
	assert.Equal(t, []corev1.VolumeMount{{Name: "mnt-models", MountPath: "/mnt/models", SubPath: "models", ReadOnly: true}}, pod.Spec.Containers[0].VolumeMounts)
	assert.Empty(t, pod.Spec.InitContainers)
}
