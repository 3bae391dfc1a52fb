package isvc_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const baseModel = `
apiVersion: serving.kserve.io/v1alpha1
kind: TrainedModel
metadata: {name: a}
spec:
  inferenceService: m
  model: {storageUri: "s3://b/a", framework: sklearn, memory: 1Gi}
`

// multiModel makes the base service a host.
var multiModel = predictor("model: {storageUri: null, resources: {limits: {memory: 2Gi}}}")

func named(name string) string { return "metadata: {name: " + name + "}" }

func (h *fixture) awaitModel(name string, t serving.ConditionType, status metav1.ConditionStatus, reason string, inMessage ...string) *v1alpha1.TrainedModel {
	h.T.Helper()
	m := harness.Await(h, name, func(c *assert.CollectT, m *v1alpha1.TrainedModel) {
		harness.HasCondition(c, m, &m.Status.Status, t, status, reason, inMessage...)
	})
	h.CheckInvariants(&m.Status.Status)
	return m
}

func listed(c require.TestingT, cm *corev1.ConfigMap) (names []string) {
	var models []sidecarapi.Model
	require.NoError(c, json.Unmarshal([]byte(cm.Data[sidecarapi.ModelsFile]), &models))
	for _, m := range models {
		names = append(names, m.Name)
	}
	return names
}

func (h *fixture) awaitList(names ...string) *corev1.ConfigMap {
	h.T.Helper()
	return harness.Await(h, "modelconfig-m-0", func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, names, listed(c, cm)) })
}

func TestAModelsLife(t *testing.T) {
	h := start(t)
	svc := h.Apply(base, multiModel)
	assert.Equal(t, "m", metav1.GetControllerOf(h.awaitList()).Name)
	h.Apply(baseModel)
	h.awaitModel("a", serving.Ready, "False", "InferenceServiceNotReady")
	h.awaitList()

	d := h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	a := h.awaitModel("a", serving.Ready, "True", "")
	assert.Equal(t, "http://m-predictor."+h.Namespace+".svc.cluster.local/v1/models/a:predict", a.Status.Address.URL)
	assert.Equal(t, map[string]string{v1alpha1.HostLabel: "m", v1alpha1.AllocatedLabel: "m"}, a.Labels)
	assert.Equal(t, `[{"modelName":"a","modelSpec":{"storageUri":"s3://b/a","framework":"sklearn","memory":"1Gi"}}]`, h.awaitList("a").Data[sidecarapi.ModelsFile])

	h.Apply(baseModel, named("big"), "spec: {model: {memory: 2Gi}}")
	assert.NotContains(t, h.awaitModel("big", serving.Ready, "False", "MemoryResourceNotAvailable", "limit of 2Gi").Labels, v1alpha1.AllocatedLabel)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Report(d, "{readyReplicas: 0, availableReplicas: 0}")
	h.awaitModel("a", serving.Ready, "False", "InferenceServiceNotReady")
	h.awaitList("a")
	h.RollOut(d)

	h.Patch(a, "metadata: {finalizers: [trainedmodel.finalizer]}")
	require.NoError(t, h.Admin.Delete(h.Ctx, a))
	harness.AwaitGone[v1alpha1.TrainedModel](h, "a")
	h.Patch(h.awaitModel("big", serving.Ready, "True", ""), "metadata: {finalizers: [trainedmodel.finalizer]}")
	require.NoError(t, h.Admin.Delete(h.Ctx, h.awaitList("big")))
	h.awaitList("big")

	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	harness.AwaitGone[v1alpha1.TrainedModel](h, "big")
}

func TestAModelNeedsAMultiModelService(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(baseModel)
	h.awaitModel("a", serving.Ready, "False", "IsNotMMSPredictor")
	harness.AwaitGone[corev1.ConfigMap](h, "modelconfig-m-0")
	h.Apply(baseModel, "spec: {inferenceService: absent}")
	h.awaitModel("a", serving.Ready, "False", "InferenceServiceNotReady", "absent does not exist")
}

func TestManyModelsAtOnceNeverOverbook(t *testing.T) {
	h := start(t)
	h.serve(multiModel)
	var creating sync.WaitGroup
	for i := range 60 {
		model := h.Parse(baseModel, named(fmt.Sprint("m", i)), "spec: {model: {memory: 50Mi}}")
		creating.Go(func() { assert.NoError(t, h.Admin.Create(h.Ctx, model)) })
	}
	creating.Wait()
	testenv.Eventually(t, func(c *assert.CollectT) {
		var models v1alpha1.TrainedModelList
		require.NoError(c, h.Admin.List(h.Ctx, &models, client.InNamespace(h.Namespace)))
		var ready []string
		for _, m := range models.Items {
			require.NotEmpty(c, m.Status.Conditions)
			if m.Status.IsTrue(serving.Ready) {
				ready = append(ready, m.Name)
			}
		}
		require.LessOrEqual(t, len(ready), 40)
		assert.Len(c, ready, 40)
		assert.ElementsMatch(c, ready, listed(c, harness.Await[corev1.ConfigMap](h, "modelconfig-m-0")))
	})
}

func TestKServesListIsTakenOver(t *testing.T) {
	h := start(t)
	svc := h.Apply(base, multiModel)
	h.Apply(baseModel)
	ours := h.awaitList()
	h.Stop()
	require.NoError(t, h.Admin.Delete(h.Ctx, ours))
	require.NoError(t, h.Admin.Create(h.Ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: ours.Name, OwnerReferences: ours.OwnerReferences},
		Data:       map[string]string{sidecarapi.ModelsFile: `[{"modelName":"a","modelSpec":{}},{"modelName":"deleted","modelSpec":{}}]`},
	}))
	h.StartManager()
	assert.Equal(t, svc.GetName(), h.awaitList("a").Labels["serving.kserve.io/inferenceservice"], "although the service is not ready")
}

func TestLoadedRepeatsWhatThePodsSay(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a whole network on loopback")
	}
	// The port is fixed, so the pod gets a loopback address of its own.
	ip := fmt.Sprintf("127.%d.%d.2", 1+rand.N(254), rand.N(256))
	var report atomic.Pointer[sidecarapi.Report]
	sidecar := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if report.Load() == nil {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(report.Load())
	}))
	listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", ip, sidecarapi.AdminPort))
	require.NoError(t, err)
	sidecar.Listener.Close()
	sidecar.Listener = listener
	sidecar.Start()
	t.Cleanup(sidecar.Close)

	h := start(t)
	d := h.serve(multiModel)
	h.Apply(baseModel)
	h.awaitModel("a", v1alpha1.Loaded, "Unknown", "NoPods")
	pod := h.RunPod(d.Spec.Template, `{podIP: `+ip+`, podIPs: [{ip: `+ip+`}], conditions: [{type: Ready, status: "True"}], containerStatuses: [
		{name: agent, image: i, imageID: "", ready: true, restartCount: 0, state: {running: {startedAt: "2026-01-01T00:00:00Z"}}}]}`)
	h.awaitModel("a", v1alpha1.Loaded, "Unknown", "PodUnreachable", pod.Name)

	digest := sidecarapi.Spec{StorageURI: "s3://b/a", Framework: "sklearn", Memory: "1Gi"}.Digest()
	report.Store(&sidecarapi.Report{"a": {Digest: digest, Phase: sidecarapi.DownloadFailed, Message: "no such key"}})
	assert.True(t, h.awaitModel("a", v1alpha1.Loaded, "False", "DownloadFailed", "no such key").Status.IsTrue(serving.Ready))
	report.Store(&sidecarapi.Report{"a": {Digest: digest, Phase: sidecarapi.Loaded}})
	h.awaitModel("a", v1alpha1.Loaded, "True", "")
	h.Apply(baseModel, "spec: {model: {storageUri: 's3://b/next'}}")
	h.awaitModel("a", v1alpha1.Loaded, "Unknown", "Loading")
}

func TestModelAdmission(t *testing.T) {
	h := start(t)
	h.Apply(base, multiModel)
	h.Apply(baseModel)
	for patch, want := range map[string]string{
		named("a.b"):                                   "metadata.name",
		"spec: {inferenceService: ''}":                 "spec.inferenceService",
		"spec: {model: {storageUri: /var/secrets}}":    "spec.model.storageUri",
		"spec: {model: {storageUri: 'pvc://claim/a'}}": "spec.model.storageUri",
		"spec: {model: {memory: 500m}}":                "did you mean 500M?",
		"spec: {model: {memory: 2Gi}}":                 "cannot be changed from 1Gi",
	} {
		err := h.Admin.Apply(h.Ctx, client.ApplyConfigurationFromUnstructured(h.Parse(baseModel, patch)), client.FieldOwner("user"))
		assert.ErrorContains(t, err, want)
	}
	h.Apply(baseModel, "spec: {model: {memory: 1024Mi}}")
}

func TestAStoredModelWithTheWrongUnitCanBeCorrected(t *testing.T) {
	h := start(t)
	h.serve(multiModel)
	model := h.Apply(baseModel, "metadata: {labels: {"+testenv.SkipAdmission+": 'true'}}", "spec: {model: {memory: 500m}}")
	h.awaitModel("a", serving.Ready, "False", "InvalidSpec", "did you mean 500M?")
	h.Patch(model, "metadata: {labels: {"+testenv.SkipAdmission+": null}}")
	h.Patch(model, "spec: {model: {memory: 500M}}")
	h.awaitList("a")
}
