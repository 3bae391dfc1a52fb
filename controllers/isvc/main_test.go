package isvc_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-serving/berth/internal/operator/settings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// full has every optional CRD.
var full *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &full, func() (*harness.Cluster, error) {
		return startCluster(harness.Options{
			CRDFiles: []string{"testdata/route-crd.yaml"},
			Addons:   []string{"HTTPRoute", "Gateway", "ScaledObject", "Service", "VirtualService", "Rollout", "OpenTelemetryCollector", "PodMonitor"},
		})
	})
}

func startCluster(opts harness.Options) (*harness.Cluster, error) {
	opts.Webhooks = []testenv.Webhook{
		harness.Hook("mutate", "v1beta1", "inferenceservice"), harness.Hook("validate", "v1beta1", "inferenceservice"),
		harness.Hook("validate", "v1alpha1", "servingruntime"), harness.Hook("validate", "v1alpha1", "clusterservingruntime"),
		harness.Hook("validate", "v1alpha1", "clusterstoragecontainer"),
		harness.Hook("validate", "v1alpha1", "inferencegraph"), harness.Hook("validate", "v1alpha1", "trainedmodel"),
		{Path: "/mutate-pods", Version: "v1", Resource: "pods"},
		{Path: "/mutate-pods-istio", Version: "v1", Resource: "pods"},
	}
	return harness.StartCluster(isvc.Manager(), opts)
}

// base is the service that most tests start from.
const base = `
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: m}
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://b/m
`

const sklearnRuntime = `
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata: {name: sklearn}
spec:
  supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 1}]
  protocolVersions: [v1]
  containers: [{name: kserve-container, image: "sklearn:1", args: ["--model_name={{.Name}}"]}]
`

// A fixture is a harness with a runtime, and helpers for InferenceServices.
type fixture struct{ *harness.Harness }

func start(t testing.TB) *fixture { return startOn(t, full) }

func startOn(t testing.TB, c *harness.Cluster, adjust ...func(*settings.Installation)) *fixture {
	images := func(in *settings.Installation) { in.SidecarImage, in.RouterImage = "sidecar:1", "router:1" }
	h := &fixture{harness.New(t, c, append(adjust, images)...)}
	t.Cleanup(func() {
		h.Stop()
		h.deleteAll(v1beta1.GroupVersion.WithKind("InferenceServiceList"))
		h.deleteAll(v1alpha1.GroupVersion.WithKind("InferenceGraphList"))
		h.deleteAll(v1alpha1.GroupVersion.WithKind("TrainedModelList"))
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, object("ClusterServingRuntime")))
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &v1alpha1.ClusterStorageContainer{}))
	})
	h.Apply(sklearnRuntime)
	return h
}

// deleteAll keeps one test's resources from the next test's manager.
func (h *fixture) deleteAll(listKind schema.GroupVersionKind) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(listKind)
	require.NoError(h.T, h.Admin.List(h.Ctx, &all))
	for _, obj := range all.Items {
		require.NoError(h.T, client.IgnoreNotFound(h.Admin.Delete(h.Ctx, &obj)))
	}
}

func object(kind string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return u
}
