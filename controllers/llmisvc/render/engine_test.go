package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func enginePod(t *testing.T, spec string, index int, configs ...*v1alpha2.LLMInferenceServiceConfig) *corev1.PodTemplateSpec {
	t.Helper()
	return &resolve(t, llmtest.Service(t, spec), render.Facts{Pools: true}, configs...).Engines[index].Pods[0].Template
}

func TestDecodeCanReachPrefill(t *testing.T) {
	const spec = "{prefill: {}, labels: {only: decode}, router: {scheduler: {pool: {ref: {name: mine}}}}}"
	decode, prefill := enginePod(t, spec, 0), enginePod(t, spec, 1)
	for _, pod := range []*corev1.PodTemplateSpec{decode, prefill} {
		server := &pod.Spec.Containers[0]
		assert.Equal(t, "status.podIP", podspec.EnvVar(server, "VLLM_NIXL_SIDE_CHANNEL_HOST").ValueFrom.FieldRef.FieldPath)
		assert.False(t, *server.SecurityContext.ReadOnlyRootFilesystem, "NVIDIA's hook writes there")
		assert.NotContains(t, pod.Annotations, v1alpha2.ModelRoutingAnnotation)
	}
	assert.NotContains(t, prefill.Labels, "only")
	sidecar := &decode.Spec.InitContainers[0]
	assert.Subset(t, sidecar.Command, []string{"--pool-group=inference.networking.k8s.io", "--inference-pool=ns/mine", "--enable-ssrf-protection=true"})
	_, blind := render.BlindSidecar(decode)
	assert.False(t, blind)

	sidecar.Image = "ghcr.io/llm-d/llm-d-routing-sidecar:v0.7.1"
	_, blind = render.BlindSidecar(decode)
	assert.True(t, blind)
}

func TestCacheTiersFromAConfig(t *testing.T) {
	config := llmtest.Config(t, "tiers", `kvCacheOffloading: {cpu: 8Gi, secondary: [
  {fileSystem: {emptyDir: {size: 5Gi}}}, {fileSystem: {pvc: {ref: {name: models, path: kv}}}}, {fileSystem: {pvc: {spec: {accessModes: [ReadWriteOnce]}}}}]}`)
	pod := enginePod(t, "{model: {uri: 'pvc://models/m'}, baseRefs: [{name: tiers}]}", 0, config).Spec
	server := &pod.Containers[0]
	assert.Contains(t, strings.Join(server.Args, " "), `{"root_dir":"/mnt/kv-cache-2","type":"fs"}`)
	assert.Equal(t, "5Gi", server.Resources.Requests.StorageEphemeral().String())
	assert.Equal(t, &corev1.VolumeMount{Name: "kserve-pvc-source", MountPath: "/mnt/kv-cache-1", SubPath: "kv"}, podspec.Mount(server, "/mnt/kv-cache-1"), "a claim is listed once")
	volumes := map[string]corev1.Volume{}
	for _, v := range pod.Volumes {
		volumes[v.Name] = v
	}
	assert.Equal(t, "9Gi", volumes["dshm"].EmptyDir.SizeLimit.String())
	assert.NotNil(t, volumes["kv-cache-secondary-2"].Ephemeral)
}

func TestEveryDownloadIsDecryptedWhateverTheOverride(t *testing.T) {
	pod := enginePod(t, `
model: {uri: "s3://b/m", confidential: {enabled: true, resourceId: "kbs:///a/b/c"}, lora: {adapters: [{name: sql, uri: "hf://a/sql"}]}}
template: {initContainers: [{name: storage-initializer, command: [cp], args: [x], env: [{name: CONFIDENTIAL_ENABLED, value: "false"}]}]}`, 0).Spec
	require.Len(t, pod.InitContainers, 2)
	for i, first := range []string{"s3://b/m", "--enable-puller"} {
		download := pod.InitContainers[i]
		assert.Empty(t, download.Command)
		assert.Equal(t, first, download.Args[0])
		assert.Contains(t, download.Env, corev1.EnvVar{Name: "CONFIDENTIAL_ENABLED", Value: "true"})
	}
}

func TestAnOverrideGoesWithNothingToDownload(t *testing.T) {
	pod := enginePod(t, "{model: {uri: 'oci+native://r/m:1'}, template: {initContainers: [{name: storage-initializer, image: mine}]}}", 0).Spec
	assert.Empty(t, pod.InitContainers)
	assert.Equal(t, "r/m:1", pod.Volumes[len(pod.Volumes)-1].Image.Reference)
}

// The expected text is what KServe's functions give for the same calls.
func TestTheTemplatesOfKServesPresets(t *testing.T) {
	const (
		shutdown = "{{ shutdownTimeout .Spec.Template 15 }} {{ if .Spec.Prefill }}{{ shutdownTimeout .Spec.Prefill.Template 15 }}{{ else }}{{ shutdownTimeout nil 15 }}{{ end }}"
		others   = "{{ .GlobalConfig.ModelBasedRoutingHeaderName }} {{ .GlobalConfig.InferencePoolNamespacedName }} {{ kvTransferConfig .Spec.KVCacheOffloading }}"
	)
	config := llmtest.Config(t, "calls", fmt.Sprintf("template: {containers: [{name: main, env: [{name: A, value: %q}, {name: B, value: %q}]}]}", shutdown, others))
	require.Nil(t, compose.CheckTemplates(&config.Spec, llmtest.Settings))
	server := &enginePod(t, "{baseRefs: [{name: calls}], kvCacheOffloading: {cpu: 1Ki}, template: {terminationGracePeriodSeconds: 10}}", 0, config).Spec.Containers[0]
	assert.Equal(t, "0 40", podspec.EnvVar(server, "A").Value)
	assert.Equal(t, `X-Gateway-Model-Name ns/m-inference-pool --kv-transfer-config '{\"kv_connector\":\"OffloadingConnector\",`+
		`\"kv_connector_extra_config\":{\"cpu_bytes_to_use\":1024,\"spec_name\":\"TieringOffloadingSpec\"},\"kv_role\":\"kv_both\"}'`, podspec.EnvVar(server, "B").Value)
}

func TestTheLatencyPredictorFollowsThePickersConfig(t *testing.T) {
	const spec = "router: {scheduler: {config: {inline: {plugins: [{type: predicted-latency-producer}]}}}}"
	pod := resolve(t, llmtest.Service(t, spec), render.Facts{}).Scheduler.Pods[0].Template.Spec
	assert.NotNil(t, podspec.Container(pod.Containers, "prediction-server"))
	assert.Nil(t, podspec.Container(pod.Containers, "tokenizer"))
}

func TestAGroupsRolloutStrategy(t *testing.T) {
	w := resolve(t, llmtest.Service(t, "{worker: {}, parallelism: {pipeline: 2}, rolloutStrategy: {maxUnavailable: 0}}"), render.Facts{}).Engines[0]
	spec := w.EngineSpec()
	desired, err := spec.Renderer.Desired(0)
	require.NoError(t, err)
	objects, err := spec.Renderer.Workload(0, &desired.Revision, nil, nil)
	require.NoError(t, err)
	assert.Equal(t, &lwsv1.RollingUpdateConfiguration{MaxUnavailable: intstr.FromInt32(0), MaxSurge: intstr.FromInt32(1)},
		objects.Workload.(*lwsv1.LeaderWorkerSet).Spec.RolloutStrategy.RollingUpdateConfiguration)
	assert.Contains(t, spec.Remedy, "spec.rolloutStrategy")
}
