package isvc_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// Each dimension is a set of alternative patches to the base service. The first is no change.
var dimensions = [][]string{
	{"{}", withTransformer},
	{"{}", "spec: {explainer: {art: {type: SquareAttack}}}"},
	{"{}", class("none"), class("keda"), class("external")},
	{"{}", predictor("minReplicas: 2, maxReplicas: 4"), predictor("maxReplicas: 3, autoScaling: {behavior: {scaleUp: {stabilizationWindowSeconds: 5}}}")},
	{"{}", predictor("model: {storageUri: 'pvc://claim/m'}"), predictor("model: {storageUri: 'oci://registry.example/m:1'}")},
	{"{}", predictor("model: {env: [{name: A, value: b}], ports: [{name: grpc, containerPort: 9000}, {name: http, containerPort: 8081}]}")},
	{"{}", predictor("deploymentStrategy: {type: Recreate}"), predictor("nodeSelector: {pool: big}, tolerations: [{operator: Exists}]")},
	{"{}", "metadata: {labels: {team: a}, annotations: {note: b}}", "metadata: {labels: {networking.kserve.io/visibility: cluster-local}}"},
	{"{}", annotate(v1beta1.PodMonitorAnnotation, "true")},
	{"{}", annotate(v1beta1.WorkloadAnnotation, "Rollout")},
	{"{}", "{}", "{}", annotate(serving.StopAnnotation, "true")},
}

var childKinds = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Version: "v1", Kind: "Service"},
	{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}, {Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"},
	{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"}, {Group: "argoproj.io", Version: "v1alpha1", Kind: "Rollout"},
	{Group: "monitoring.coreos.com", Version: "v1", Kind: "PodMonitor"},
}

// TestAnyHistoryEndsLikeAFreshCreate runs a few seeds; BERTH_TEST_SEEDS asks for more.
func TestAnyHistoryEndsLikeAFreshCreate(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("BERTH_TEST_SEEDS"), "5"), 10, 32)
	require.NoError(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h, random := start(t), rand.New(rand.NewPCG(seed, 0))
			patches := make([]string, len(dimensions))
			for i, options := range dimensions {
				patches[i] = options[random.IntN(len(options))]
			}
			h.replace(patches)
			for range 25 {
				switch step := random.IntN(12); {
				case step == 0:
					h.Restart()
				case step == 1:
					h.finishRollouts(t)
				case step <= 4:
					if children := h.children(t); len(children) > 0 {
						require.NoError(t, client.IgnoreNotFound(h.Admin.Delete(h.Ctx, &children[random.IntN(len(children))])))
					}
				default:
					i := random.IntN(len(dimensions))
					patches[i] = dimensions[i][random.IntN(len(dimensions[i]))]
					h.replace(patches)
				}
			}

			fresh := &fixture{&harness.Harness{Cluster: h.Cluster, T: t, Ctx: h.Ctx, Namespace: h.NewNamespace(h.Namespace + "-fresh")}}
			fresh.replace(patches)
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.Equal(c, fresh.portrait(c), h.portrait(c))
			})
			assert.Empty(t, h.During(h.Settle))
		})
	}
}

// replace is kubectl replace, which unlike an apply leaves nothing of an earlier spec.
func (h *fixture) replace(patches []string) {
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		svc, stored := h.Parse(base, patches...), &v1beta1.InferenceService{}
		if h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(svc), stored) != nil {
			require.NoError(c, h.Admin.Create(h.Ctx, svc))
			return
		}
		svc.SetResourceVersion(stored.ResourceVersion)
		require.NoError(c, h.Admin.Update(h.Ctx, svc))
	})
}

func (h *fixture) children(t require.TestingT) (all []unstructured.Unstructured) {
	for _, kind := range childKinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		require.NoError(t, h.Admin.List(h.Ctx, &list, client.InNamespace(h.Namespace)))
		all = append(all, list.Items...)
	}
	return all
}

// finishRollouts reports every workload as complete, unless it has changed or gone meanwhile.
func (h *fixture) finishRollouts(t require.TestingT) {
	for _, child := range h.children(t) {
		var generation any = child.GetGeneration()
		if child.GetKind() == "Rollout" {
			generation = fmt.Sprint(generation)
		} else if child.GetKind() != "Deployment" {
			continue
		}
		n, set, _ := unstructured.NestedInt64(child.Object, "spec", "replicas")
		if !set {
			n = 1
		}
		child.Object["status"] = map[string]any{"observedGeneration": generation, "replicas": n, "updatedReplicas": n, "readyReplicas": n, "availableReplicas": n}
		if err := h.Admin.Status().Update(h.Ctx, &child); !apierrors.IsConflict(err) {
			require.NoError(t, client.IgnoreNotFound(err))
		}
	}
}

// portrait describes a settled service and its children, without what depends on history by
// design: identities, hashes, and a replica count that is an autoscaler's.
func (h *fixture) portrait(t require.TestingT) string {
	h.finishRollouts(t)
	var svc v1beta1.InferenceService
	require.NoError(t, h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: h.Namespace, Name: "m"}, &svc))
	require.Equal(t, svc.Generation, svc.Status.ObservedGeneration)
	require.False(t, svc.Status.IsTrue(serving.Reconciling), "%+v", svc.Status.Conditions)

	text := fmt.Sprintln(svc.Status.URL, svc.Status.Components, svc.Status.Condition(serving.Ready).Status, len(svc.Status.Conditions))
	for _, child := range h.children(t) {
		annotations := child.GetAnnotations()
		if annotations["berth.serving.kserve.io/fixed-replicas"] == "" {
			unstructured.RemoveNestedField(child.Object, "spec", "replicas")
		}
		for _, key := range []string{"applied-hash", "owner-hash", "template-ids"} { // these cover the namespace
			delete(annotations, "berth.serving.kserve.io/"+key)
		}
		// A template keeps its scaling and routing keys until something else changes it.
		for _, key := range []string{"berth.serving.kserve.io/template", serving.VisibilityLabel, serving.AutoscalerClassAnnotation} {
			unstructured.RemoveNestedField(child.Object, "spec", "template", "metadata", "labels", key)
			unstructured.RemoveNestedField(child.Object, "spec", "template", "metadata", "annotations", key)
		}
		unstructured.RemoveNestedField(child.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(child.Object, "spec", "clusterIPs")
		data, err := yaml.Marshal([]any{child.GetKind(), child.GetName(), child.GetLabels(), annotations, child.Object["spec"]})
		require.NoError(t, err)
		key, _, _ := unstructured.NestedString(child.Object, "spec", "template", "metadata", "labels", modelversion.KeyLabel)
		text += strings.ReplaceAll(string(data), cmp.Or(key, "KEY"), "KEY") // It is the template's ID.
	}
	return strings.ReplaceAll(text, h.Namespace, "NAMESPACE")
}
