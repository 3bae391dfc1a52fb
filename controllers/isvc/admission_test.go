package isvc_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

func TestAdmissionRefusesByField(t *testing.T) {
	h := start(t)
	const container = `{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: c},
		spec: {container: {name: c}, supportedUriFormats: [{prefix: "x://"}]}}`
	for name, tc := range map[string]struct{ manifest, patch, want string }{
		"misspelt key in an open subtree": {base, predictor("affinity: {nodeAfinity: {}}"),
			`spec.predictor.affinity.nodeAfinity: Forbidden: unknown field; did you mean "nodeAffinity"?`},
		"wrong type in an open subtree": {base, predictor("model: {readinessProbe: {periodSeconds: '5'}}"),
			"spec.predictor.model.readinessProbe.periodSeconds: Invalid value: must be a whole number of at most 32 bits, without quotes"},
		"bad quantity": {base, predictor("model: {resources: {limits: {memory: 2 GB}}}"),
			"spec.predictor.model.resources.limits[memory]: Invalid value: must be a quantity"},
		"wrong type in the schema": {base, predictor("minReplicas: two"), "spec.predictor.minReplicas"},
		"no server":                {base, predictor("model: null"), "spec.predictor: Required value"},
		"runtime's open subtree": {sklearnRuntime, "{metadata: {name: r}, spec: {volumes: [{name: v, emptydir: {}}]}}",
			`spec.volumes[0].emptydir: Forbidden: unknown field; did you mean "emptyDir"?`},
		"runtime priority":  {sklearnRuntime, "metadata: {name: rival}", "ClusterServingRuntime sklearn auto-selects sklearn with the same priority"},
		"container's regex": {container, "spec: {supportedUriFormats: [{regex: '('}]}", "spec.supportedUriFormats[0].regex"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Eventually(t, func(c *assert.CollectT) { // the rival has to reach the cache
				err := h.Admin.Create(h.Ctx, h.Parse(tc.manifest, tc.patch), client.DryRunAll)
				assert.True(c, apierrors.IsInvalid(err), "got %v", err)
				assert.ErrorContains(c, err, tc.want)
			})
		})
	}
}

func TestShorthandIsStoredAsModelAndCanBeAppliedAgain(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("model: null, sklearn: {storageUri: 's3://b/one'}"), annotate(serving.DeploymentModeAnnotation, " RawDeployment"))
	svc := harness.Await[v1beta1.InferenceService](h, "m")
	assert.Nil(t, svc.Spec.Predictor.SKLearn)
	delete(svc.Annotations, serving.RestoreAnnotation)
	assert.Equal(t, map[string]string{"modelFormat": "sklearn", serving.DeploymentModeAnnotation: "Standard"}, svc.Annotations)

	h.Patch(svc, predictor("xgboost: {storageUri: 's3://b/two'}"))
	assert.Equal(t, "s3://b/two", *svc.Spec.Predictor.Model.StorageURI)
	assert.Equal(t, "xgboost", svc.Annotations["modelFormat"])
}

func TestRequestAboveADefaultedLimitGivesAValidPod(t *testing.T) {
	h := start(t)
	h.Apply(sklearnRuntime, "spec: {containers: [{name: kserve-container, image: 'sklearn:1', resources: {limits: {cpu: 1}, requests: {cpu: 1}}}]}")
	h.Apply(base, predictor("model: {resources: {requests: {cpu: 4}}}"),
		"spec: {transformer: {containers: [{name: t, image: 'pre:1', resources: {requests: {memory: 8Gi}}}]}}")

	model := harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, "4", d.Spec.Template.Spec.Containers[0].Resources.Limits.Cpu().String())
	})
	h.RunPod(model.Spec.Template, harness.ReadyPod)
	pod := h.RunPod(harness.Await[appsv1.Deployment](h, "m-transformer").Spec.Template, harness.ReadyPod)
	assert.Equal(t, "8Gi", pod.Spec.Containers[0].Resources.Limits.Memory().String())
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

func TestIdleFieldsReachTheUserAsWarnings(t *testing.T) {
	h := start(t)
	var got warnings
	cfg := rest.CopyConfig(h.Env.Config)
	cfg.WarningHandlerWithContext = &got
	user, err := client.New(cfg, client.Options{})
	require.NoError(t, err)
	require.NoError(t, user.Create(h.Ctx, h.Parse(base, predictor("containerConcurrency: 10"))))
	assert.Equal(t, warnings{"spec.predictor.containerConcurrency has no effect: it is for Knative mode"}, got)
}

func TestModeIsFixedOnceReported(t *testing.T) {
	h := start(t)
	h.serve()
	h.Configure("deploy", `{"defaultDeploymentMode": "Serverless"}`)
	svc := harness.Await[v1beta1.InferenceService](h, "m")
	h.Patch(svc, "metadata: {annotations: {serving.kserve.io/deploymentMode: null}}")
	assert.Equal(t, "Standard", svc.Annotations[serving.DeploymentModeAnnotation])

	err := h.Admin.Patch(h.Ctx, svc, client.RawPatch(types.MergePatchType, h.JSON(annotate(serving.DeploymentModeAnnotation, "Knative"))))
	assert.ErrorContains(t, err, "cannot be changed from Standard")
}

func TestUndecodableObjectsHarmOnlyThemselves(t *testing.T) {
	h := start(t)
	skip := "metadata: {labels: {" + testenv.SkipAdmission + ": 'true'}}"
	broken := h.Apply(base, skip, "metadata: {name: broken}", predictor("affinity: {nodeAffinity: 7}"))
	h.Apply(sklearnRuntime, skip, "{metadata: {name: broken}, spec: {supportedModelFormats: [{name: odd, autoSelect: true}], affinity: {podAffinity: []}}}")
	h.Restart() // the initial list must survive them, and not only the watch
	h.serve()

	stalled := func(name, want string) {
		testenv.Eventually(t, func(c *assert.CollectT) {
			u := h.Parse(base, "metadata: {name: "+name+"}")
			require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(u), u))
			status, err := json.Marshal(u.Object["status"])
			require.NoError(c, err)
			assert.Contains(c, string(status), want)
		})
	}
	stalled("broken", "spec.predictor.affinity.nodeAffinity: Invalid value: must be an object")
	h.Apply(base, "metadata: {name: odd}", predictor("model: {modelFormat: {name: odd}}"))
	stalled("odd", "fix ClusterServingRuntime broken: spec.affinity.podAffinity")

	// Its metadata can be edited through the webhooks, which lose nothing; and it can be repaired.
	h.Patch(broken, "metadata: {labels: {"+testenv.SkipAdmission+": null}}")
	kept, _, _ := unstructured.NestedInt64(broken.Object, "spec", "predictor", "affinity", "nodeAffinity")
	assert.EqualValues(t, 7, kept)
	h.Patch(broken, predictor("affinity: null"))
	harness.Await[appsv1.Deployment](h, "broken-predictor")
}

func TestAStoredFaultDoesNotBlockOtherEdits(t *testing.T) {
	h := start(t)
	svc := h.Apply(base, "metadata: {labels: {"+testenv.SkipAdmission+": 'true'}}", predictor("model: {env: [{name: PYTHONPATH, value: /x}]}"))
	h.Patch(svc, "{metadata: {labels: {"+testenv.SkipAdmission+": null}}, spec: {predictor: {minReplicas: 2}}}")
	err := h.Admin.Patch(h.Ctx, svc, client.RawPatch(types.MergePatchType, h.JSON(predictor("maxReplicas: 1"))))
	require.ErrorContains(t, err, "must not exceed maxReplicas")
	assert.NotContains(t, err.Error(), "PYTHONPATH")
}

func TestPodWebhook(t *testing.T) {
	h := start(t)
	complete := h.serve().Spec.Template

	t.Run("leaves a complete pod alone", func(t *testing.T) {
		pod := h.RunPod(complete, harness.ReadyPod)
		assert.Equal(t, complete.Spec.InitContainers, pod.Spec.InitContainers)
		assert.Equal(t, complete.Spec.Containers, pod.Spec.Containers)
	})
	t.Run("gives a bare pod what the template has", func(t *testing.T) {
		bare := *complete.DeepCopy()
		delete(bare.Labels, "berth.serving.kserve.io/template")
		bare.Spec.InitContainers, bare.Spec.Volumes, bare.Spec.Containers[0].VolumeMounts = nil, nil, nil
		pod := h.RunPod(bare, harness.ReadyPod)
		assert.Equal(t, complete.Spec.InitContainers, pod.Spec.InitContainers)
		assert.Equal(t, complete.Spec.Containers, pod.Spec.Containers)
		assert.Equal(t, complete.Spec.Volumes, pod.Spec.Volumes)
	})
	t.Run("runs the download as Istio's user", func(t *testing.T) {
		meshed := *complete.DeepCopy()
		meshed.Annotations["sidecar.istio.io/interceptionMode"] = "REDIRECT"
		meshed.Annotations["sidecar.istio.io/status"] = `{"containers": ["istio-proxy"]}`
		meshed.Spec.Containers = append(meshed.Spec.Containers,
			corev1.Container{Name: "istio-proxy", Image: "proxy", SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(4242))}})
		assert.EqualValues(t, 4242, *h.RunPod(meshed, harness.ReadyPod).Spec.InitContainers[0].SecurityContext.RunAsUser)
	})
}
