package command_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

func names(t *testing.T, manifests string) (all []string) {
	docs, err := document.Parse("output", []byte(manifests))
	require.NoError(t, err)
	for _, doc := range docs {
		all = append(all, doc.GetKind()+" "+doc.GetName())
	}
	return all
}

func TestRenderNeedsNoClusterAndSaysWhyARuntimeWasChosen(t *testing.T) {
	out, _ := run(t, 0, service, "render", "-f", "-", "-n", "team")
	assert.Equal(t, []string{"Deployment m-predictor", "HorizontalPodAutoscaler m-predictor", "Ingress m", "Service m-predictor"}, names(t, out))
	contains(t, out, "namespace: team", "s3://b/m", "#   uses ClusterServingRuntime kserve-sklearnserver", "#   not ClusterServingRuntime kserve-mlserver, which")

	again, _ := run(t, 0, "\ufeff"+strings.ReplaceAll(service, "\n", "\r\n"), "render", "-f", "-", "-n", "team")
	assert.Equal(t, out, again)

	out, choices := run(t, 0, service+"---"+runtime+"---\n"+graph, "render", "-f", "-", "-o", "json")
	assert.True(t, json.Valid([]byte(out)))
	assert.Contains(t, names(t, out), "Deployment g")
	contains(t, choices, "uses ServingRuntime own", "kserve-sklearnserver, which fits, but one in the namespace comes first")
}

func TestRenderNamesThePresets(t *testing.T) {
	const llm = `{apiVersion: serving.kserve.io/v1alpha1, kind: LLMInferenceService, metadata: {name: q}, spec: {model: {uri: "hf://a/b"}, prefill: {}}}`
	out, _ := run(t, 0, llm, "render", "-f", "-")
	assert.Subset(t, names(t, out), []string{"Deployment q-kserve", "Deployment q-kserve-prefill", "Service q-kserve-workload-svc"})
	contains(t, out, "uses kserve-config-llm-prefill-template", "not kserve-config-llm-template, which is for a service with no prefill", `tls.key: ""`)
}

func TestRenderTakesEverySample(t *testing.T) {
	out, _ := run(t, 0, "", "render", "-f", filepath.Join(tool.Root(), "config", "samples"))
	assert.NotEmpty(t, names(t, out))
}

func TestRenderReportsEachMistakeByFileAndField(t *testing.T) {
	for _, c := range [][3]string{
		{"storageUri", "storageURI", `stdin:2: InferenceService m: spec.predictor.model.storageURI: Forbidden: unknown field; did you mean "storageUri"?`},
		{"    model:", "    minReplicas: two\n    model:", "spec.predictor.minReplicas: "},
		{"    model:", "    minReplicas: -1\n    model:", "spec.predictor.minReplicas: "},
		{"{name: m}", "{name: My_Model}", "metadata.name: Invalid value"},
		{"{name: m}", "7", "metadata: "},
		{"v1beta1", "v1", "use serving.kserve.io/v1beta1"},
		{"InferenceService", "Inferenceservice", "write InferenceService"},
		{"sklearn", "cobol", "stdin:2: InferenceService m: NoSupportingRuntime"},
	} {
		out, errs := run(t, 2, strings.Replace(service, c[0], c[1], 1), "render", "-f", "-")
		assert.Empty(t, out)
		assert.Contains(t, errs, c[2])
	}
	_, errs := run(t, 2, "{apiVersion: v1, kind: ConfigMap, metadata: {name: inferenceservice-config}, data: {ingress: '{'}}\n---"+
		strings.Replace(runtime, "containers", "container", 1), "render", "-f", "-")
	contains(t, errs, "stdin:1: ConfigMap inferenceservice-config: ", "stdin:3: ServingRuntime own: spec.container")
	_, errs = run(t, 2, strings.Replace(service, "{name: m}", "{name: m, namespace: a}", 1), "render", "-n", "b", "-f", "-")
	assert.Contains(t, errs, `stdin:2: InferenceService m: metadata.namespace is "a", but -n says "b"`)
}

func TestRenderGivesWhatTheManagerCreates(t *testing.T) {
	h := start(t)
	h.install("isvc-manager", "v0.2.0", 1)
	out, _ := run(t, 0, service+"---\n"+graph, h.args("render --live -f - -o json")...)
	var rendered unstructured.UnstructuredList
	require.NoError(t, rendered.UnmarshalJSON([]byte(out)))
	require.Greater(t, len(rendered.Items), 4)

	h.serve()
	h.Apply(graph)
	for _, want := range rendered.Items {
		testenv.Eventually(t, func(c *assert.CollectT) {
			got := want.DeepCopy()
			require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(got), got))
			assert.True(c, equality.Semantic.DeepDerivative(want.Object, got.Object), "rendered %v\nstored %v", want.Object, got.Object)
		})
	}
}

func TestDiffForetellsWhetherPodsRestart(t *testing.T) {
	h := start(t)
	h.install("isvc-manager", "v0.2.0", 1)
	d := h.serve()
	assert.Empty(t, h.berth(0, "diff -f -", service, runtime))

	for _, c := range []struct {
		manifest, verdict, line string
	}{
		{service + "    maxReplicas: 4\n", "no pod restarts", "+  maxReplicas: 4"},
		{strings.Replace(service, "s3://b/m", "s3://b/next", 1), "pods restart", "+        - s3://b/next"},
		{strings.Replace(runtime, "sklearn:1", "sklearn:2", 1), "pods restart", "+        image: sklearn:2"},
	} {
		contains(t, h.berth(1, "diff -f -", c.manifest), fmt.Sprintf("InferenceService %s/m: %s", h.Namespace, c.verdict), c.line)
		before := d.Spec.Template.DeepCopy()
		h.AwaitCached(h.Apply(c.manifest))
		h.Settle()
		require.NoError(t, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(d), d))
		assert.Equal(t, c.verdict == "pods restart", !equality.Semantic.DeepEqual(before, &d.Spec.Template))
		assert.Empty(t, h.berth(0, "diff -f -", c.manifest))
	}

	contains(t, h.berth(1, "diff --brief -f -", strings.Replace(service, "{name: m}", "{name: m, annotations: {serving.kserve.io/stop: 'true'}}", 1)),
		"pods stop", "Deployment m-predictor is deleted")
	contains(t, h.berth(1, "diff -o yaml -f -", strings.Replace(service, "sklearn", "cobol", 1)), "obstacle: 'NoSupportingRuntime")
	contains(t, h.berth(1, "diff -f -", `{apiVersion: v1, kind: ConfigMap, metadata: {name: inferenceservice-config}, data: {storageInitializer: '{"image": "other:1"}'}}`),
		"no pod restarts", "berth.serving.kserve.io/release")
}
