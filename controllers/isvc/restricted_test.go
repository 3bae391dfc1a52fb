package isvc_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/tool"
)

func TestEveryBuiltInRuntimeIsAdmittedInARestrictedNamespace(t *testing.T) {
	h := start(t)
	h.EnforceRestricted()
	require.NoError(t, h.Admin.Delete(h.Ctx, h.Parse(sklearnRuntime)))
	files, err := filepath.Glob(filepath.Join(tool.Root(), "config", "runtimes", "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		runtime := h.Apply(string(text))
		formats, _, _ := unstructured.NestedSlice(runtime.Object, "spec", "supportedModelFormats")
		protocols, _, _ := unstructured.NestedStringSlice(runtime.Object, "spec", "protocolVersions")
		if len(protocols) == 0 { // It speaks any.
			protocols = []string{"v2"}
		}
		name := runtime.GetName()
		patches := []string{
			"metadata: {name: " + name + "}",
			predictor("logger: {mode: all}, model: {runtime: " + name + ", protocolVersion: " + protocols[0] + ", modelFormat: {name: " + formats[0].(map[string]any)["name"].(string) + "}}"),
		}
		workloads := []string{name + "-predictor"}
		if _, hasWorkers, _ := unstructured.NestedMap(runtime.Object, "spec", "workerSpec"); hasWorkers {
			patches = append(patches, annotate(serving.AutoscalerClassAnnotation, "none"), predictor("workerSpec: {pipelineParallelSize: 2}, model: {storageUri: 'oci://m:1'}"))
			workloads = append(workloads, name+"-predictor-worker")
		} else {
			patches, workloads = append(patches, "spec: {explainer: {art: {type: SquareAttack}}}"), append(workloads, name+"-explainer")
		}
		h.Apply(base, patches...)
		for _, workload := range workloads {
			h.RunPod(harness.Await[appsv1.Deployment](h, workload).Spec.Template, "{}")
		}
	}
}

func TestTheInitializerOfARootPodMayRunAsRoot(t *testing.T) {
	h := start(t)
	d := h.serve(predictor("securityContext: {runAsUser: 0}, model: {securityContext: {runAsUser: 1000, runAsNonRoot: true}}"))
	assert.Nil(t, d.Spec.Template.Spec.InitContainers[0].SecurityContext.RunAsNonRoot)
}

func TestANewDefaultReachesAServiceWhosePodsAreRefused(t *testing.T) {
	h := start(t)
	h.Apply(base)
	d := harness.Await(h, "m-predictor", initializerImage("initializer:1"))
	h.Configure("storageInitializer", `{"image": "initializer:2"}`)
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "predictor (it changes spec.initContainers.0.image)")
	h.Report(d, `conditions: [{type: ReplicaFailure, status: "True", message: violates PodSecurity}]`)
	harness.Await(h, "m-predictor", initializerImage("initializer:2"))
}
