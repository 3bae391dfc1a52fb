package isvc_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
)

var logged = predictor("logger: {mode: all, url: 'http://sink'}")

func sidecarOf(t require.TestingT, pod corev1.PodSpec) *corev1.Container {
	c := podspec.Container(pod.Containers, sidecarapi.Container)
	require.NotNil(t, c)
	return c
}

func hasSidecar(c *assert.CollectT, d *appsv1.Deployment) { sidecarOf(c, d.Spec.Template.Spec) }

func targets(port int) func(*assert.CollectT, *corev1.Service) {
	return func(c *assert.CollectT, s *corev1.Service) {
		assert.Equal(c, port, s.Spec.Ports[0].TargetPort.IntValue())
	}
}

func TestTrafficMovesToTheSidecarOnceEveryPodHasIt(t *testing.T) {
	h := start(t)
	old := h.RunPod(h.serve().Spec.Template, harness.ReadyPod)
	harness.Await(h, "m", copies(1))

	h.Apply(base, logged)
	h.RunPod(harness.Await(h, "m-predictor", hasSidecar).Spec.Template, harness.ReadyPod)
	harness.Await(h, "m", copies(2))
	harness.Await(h, "m-predictor", targets(8080))
	require.NoError(t, h.Admin.Delete(h.Ctx, old))
	harness.Await(h, "m-predictor", targets(sidecarapi.Port))

	h.Apply(base)
	harness.Await(h, "m-predictor", targets(8080))
}

func copies(n int32) func(*assert.CollectT, *v1beta1.InferenceService) {
	return func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		require.NotNil(c, svc.Status.ModelStatus.Copies)
		assert.EqualValues(c, n, svc.Status.ModelStatus.Copies.Total)
	}
}

func TestANewSidecarImageRestartsNoModel(t *testing.T) {
	h := start(t)
	h.serve(logged)
	h.Installation.SidecarImage = "sidecar:2"
	h.Restart()
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged")
	assert.Equal(t, "sidecar:1", sidecarOf(t, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Spec).Image)

	h.Apply(base, logged, predictor("logger: {mode: request}"))
	harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, "sidecar:2", sidecarOf(c, d.Spec.Template.Spec).Image)
	})
}

func TestALoggerGetsTheCredentialsOfItsOwnAccount(t *testing.T) {
	h := start(t)
	h.Configure("logger", `{"batchInterval": "5s", "caBundle": "sink-ca"}`)
	h.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: logger-sa}, secrets: [{name: writer}]}")
	h.Apply(base, annotate("team", "$(SECRET)"), predictor(`logger: {mode: all, url: "s3://logs", metadataAnnotations: [team], batchSize: 9,
		storage: {path: p, key: k, parameters: {format: csv}}}`))
	h.awaitReady("False", "SecretNotFound", "writer")

	h.Apply("{apiVersion: v1, kind: Secret, metadata: {name: writer}, stringData: {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}}")
	pod := harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.NotNil(c, podspec.EnvVar(sidecarOf(c, d.Spec.Template.Spec), "AWS_SECRET_ACCESS_KEY"))
	}).Spec.Template.Spec
	sidecar := sidecarOf(t, pod)
	assert.Equal(t, "--log-url s3://logs --source-uri $(POD_NAME) --log-mode all --inference-service m --namespace "+h.Namespace+
		" --endpoint  --component predictor --log-store-path p --log-store-format csv --log-batch-size 9 --log-batch-interval 5s"+
		" --metadata-annotations team=$$(SECRET) --logger-tls-skip-verify=false --component-port 8080", strings.Join(sidecar.Args, " "))
	assert.NotNil(t, podspec.Mount(sidecar, sidecarapi.LoggerAuthorityDir))
	assert.Nil(t, podspec.EnvVar(&pod.InitContainers[0], "AWS_SECRET_ACCESS_KEY"))
}

func TestKnativePodsGetThePinnedSidecar(t *testing.T) {
	h := start(t)
	h.Apply(base, knative, predictor("batcher: {maxBatchSize: 8, timeout: 3}"))
	revision := harness.Await[thirdparty.KnativeService](h, "m-predictor").Spec.Template
	require.Len(t, revision.Spec.Containers, 1)
	h.Configure("agent", `{"image": "sidecar:2"}`)

	template := corev1.PodTemplateSpec{ObjectMeta: revision.ObjectMeta, Spec: revision.Spec.PodSpec}
	env := []corev1.EnvVar{{Name: "USER_PORT", Value: "8080"}, {Name: sidecarapi.ProbeVariable, Value: "{}"}}
	template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: "queue-proxy", Image: "queue", Env: env})
	pod := h.RunPod(template, harness.ReadyPod)
	sidecar := sidecarOf(t, pod.Spec)
	assert.Equal(t, "sidecar:1", sidecar.Image)
	assert.Equal(t, []string{"--enable-batcher", "--max-batchsize", "8", "--component-port", "8080"}, sidecar.Args)
	assert.Equal(t, append(env, corev1.EnvVar{Name: sidecarapi.BatchTimeoutVariable, Value: "3"}), sidecar.Env)
	assert.Equal(t, "9081", pod.Spec.Containers[1].Env[0].Value)

	again := h.RunPod(corev1.PodTemplateSpec{ObjectMeta: revision.ObjectMeta, Spec: pod.Spec}, harness.ReadyPod)
	assert.Equal(t, pod.Spec.Containers, again.Spec.Containers)
}

func TestATemplateOfKServesGetsItsSidecar(t *testing.T) {
	h := start(t)
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "kserve-container", Image: "server"}}}}
	template.Labels, template.Annotations = map[string]string{v1beta1.ServiceLabel: "m", v1beta1.ComponentLabel: "predictor"}, map[string]string{}
	for key, value := range map[string]string{
		"agent": "true", "configVolumeName": "modelconfig-m-0", "batcher": "true", "batcher-max-latency": "9",
		"logger": "true", "logger-mode": "request", "logger-metadata-headers": "a,b",
	} {
		template.Annotations["internal.serving.kserve.io/"+key] = value
	}
	assert.Regexp(t, "^--enable-puller .* --enable-batcher --max-latency 9 --log-url http://default-broker .* --log-mode request .* --metadata-headers a,b ",
		strings.Join(sidecarOf(t, h.RunPod(template, harness.ReadyPod).Spec).Args, " "))
}
