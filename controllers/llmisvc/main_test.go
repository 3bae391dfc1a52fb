package llmisvc_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/controllers/llmisvc/llmconfig"
	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// full has every optional CRD.
var full *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &full, func() (*harness.Cluster, error) {
		return startCluster(harness.Options{
			CRDFiles: []string{"testdata/variantautoscaling-crd.yaml", "testdata/destinationrule-crd.yaml"},
			Addons: []string{
				"HTTPRoute", "Gateway", "GatewayClass", "InferencePool", "InferencePool alpha", "LeaderWorkerSet", "ScaledObject", "PodMonitor", "ServiceMonitor",
			},
		})
	})
}

func startCluster(opts harness.Options) (*harness.Cluster, error) {
	for _, version := range []string{"v1alpha1", "v1alpha2"} {
		opts.Webhooks = append(opts.Webhooks, harness.Hook("mutate", version, "llminferenceservice"),
			harness.Hook("validate", version, "llminferenceservice"), harness.Hook("validate", version, "llminferenceserviceconfig"))
	}
	opts.Convert = conversion.CRDs()
	return harness.StartCluster(llmisvc.Manager(), opts)
}

// base is the service that most tests start from.
const base = `
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: m}
spec:
  model: {uri: "hf://acme/tiny"}
`

const config = `{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceServiceConfig, metadata: {name: team}}`

func spec(fields string) string { return "spec: {" + fields + "}" }

func annotate(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {%q: %q}}", key, value)
}

// A fixture is a harness with the presets, and helpers for LLMInferenceServices.
type fixture struct{ *harness.Harness }

func start(t testing.TB) *fixture { return startOn(t, full) }

func startOn(t testing.TB, c *harness.Cluster, adjust ...func(*settings.Installation)) *fixture {
	h := &fixture{harness.New(t, c, append(adjust, func(in *settings.Installation) { in.SidecarImage = "sidecar:1" })...)}
	t.Cleanup(func() {
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &v1alpha2.LLMInferenceService{}, client.InNamespace(h.Namespace)))
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &v1alpha2.LLMInferenceServiceConfig{}, client.InNamespace(h.Namespace)))
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &v1alpha1.ClusterStorageContainer{}))
	})
	presets, err := llmtest.Presets()
	require.NoError(t, err)
	for _, preset := range presets {
		preset = preset.DeepCopy()
		preset.Namespace = h.Namespace
		require.NoError(t, h.Admin.Create(h.Ctx, preset))
		h.AwaitCached(preset)
	}
	return h
}

// During first lets the status of each config catch up with its users, which takes a moment for a preset.
func (h *fixture) During(act func()) []string {
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var configs v1alpha2.LLMInferenceServiceConfigList
		require.NoError(c, h.Admin.List(h.Ctx, &configs, client.InNamespace(h.Namespace)))
		for _, config := range configs.Items {
			users, err := llmconfig.Users(h.Ctx, h.Admin, client.ObjectKeyFromObject(&config), h.Namespace)
			require.NoError(c, err)
			require.NotEmpty(c, config.Status.Conditions, config.Name)
			require.Len(c, config.Status.ReferencedBy, len(users), config.Name)
		}
	})
	return h.Harness.During(act)
}

// serve creates the base service with the given patches, and takes it to Ready.
func (h *fixture) serve(patches ...string) *appsv1.Deployment {
	h.T.Helper()
	h.Apply(base, patches...)
	d := h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.awaitReady("True", "")
	return d
}

func (h *fixture) awaitReady(status metav1.ConditionStatus, reason string, inMessage ...string) *v1alpha2.LLMInferenceService {
	h.T.Helper()
	return h.awaitCondition(serving.Ready, status, reason, inMessage...)
}

// awaitCondition waits for a condition of the service m at its present generation.
func (h *fixture) awaitCondition(t serving.ConditionType, status metav1.ConditionStatus, reason string, inMessage ...string) *v1alpha2.LLMInferenceService {
	h.T.Helper()
	svc := harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		harness.HasCondition(c, svc, &svc.Status.Status, t, status, reason, inMessage...)
	})
	h.CheckInvariants(&svc.Status.Status)
	return svc
}

func (h *fixture) awaitURL(want string) *v1alpha2.LLMInferenceService {
	h.T.Helper()
	return harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) { assert.Equal(c, want, svc.Status.URL) })
}

func image(want string) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, want, d.Spec.Template.Spec.Containers[0].Image)
	}
}
