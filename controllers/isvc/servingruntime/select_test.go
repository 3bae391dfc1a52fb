package servingruntime_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
)

func parse(t *testing.T, text string) servingruntime.Runtime {
	t.Helper()
	var r v1alpha1.ServingRuntime
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &r))
	runtime, _ := servingruntime.From(&r)
	return runtime
}

func builtIn(t *testing.T) (all []servingruntime.Runtime) {
	t.Helper()
	files, err := filepath.Glob("../../../config/runtimes/*.yaml")
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		all = append(all, parse(t, string(text)))
	}
	return all
}

// choose returns the runtime's name, or the error's reason and message.
func choose(t *testing.T, predictor string, all []servingruntime.Runtime) string {
	t.Helper()
	var svc v1beta1.InferenceService
	require.NoError(t, yaml.UnmarshalStrict([]byte(predictor), &svc.Spec.Predictor))
	chosen, err := servingruntime.Select(&svc, all)
	if err != nil {
		reason, _ := failure.Describe(err)
		return reason + ": " + err.Error()
	}
	return chosen.Name
}

// The chart installs these without admission, so this is the check that they get.
func TestBuiltInRuntimesAreValid(t *testing.T) {
	all := builtIn(t)
	assert.Len(t, all, 14)
	for _, r := range all {
		assert.Zero(t, servingruntime.Validate(r, all, settings.Defaults(settings.Installation{})), r.Name)
	}
}

func TestSelectAmongBuiltIn(t *testing.T) {
	all := builtIn(t)
	for predictor, want := range map[string]string{
		"model: {modelFormat: {name: sklearn}}":                                   "^kserve-sklearnserver$",
		"model: {modelFormat: {name: sklearn}, protocolVersion: v2}":              "^kserve-mlserver$",
		"model: {modelFormat: {name: pytorch}, protocolVersion: v2}":              "^kserve-torchserve$",
		"model: {modelFormat: {name: autogluon}}":                                 "^kserve-autogluonserver$",
		"model: {modelFormat: {name: vLLM}, protocolVersion: v2}":                 "^kserve-vllmserver$",
		"model: {modelFormat: {name: huggingface}}":                               "^kserve-huggingfaceserver$",
		"{model: {modelFormat: {name: huggingface}}, workerSpec: {}}":             "^kserve-huggingfaceserver-multinode$",
		"model: {modelFormat: {name: xgboost}, runtime: kserve-predictiveserver}": "^kserve-predictiveserver$",
		"model: {modelFormat: {name: mlflow}}":                                    "^NoSupportingRuntime: .*kserve-mlserver needs model.protocolVersion v2, not v1",
		"model: {modelFormat: {name: sklearn, version: '7'}}":                     `^NoSupportingRuntime: no runtime lists format "sklearn" version "7"`,
		"model: {modelFormat: {name: SKLearn}}":                                   "^NoSupportingRuntime: no runtime lists",
		"model: {modelFormat: {name: pmml}, runtime: kserve-mlserver}":            "^NoSupportingRuntime: .* does not list",
		"model: {modelFormat: {name: pmml}, runtime: other}":                      "^RuntimeNotRecognized",
	} {
		assert.Regexp(t, want, choose(t, predictor, all), predictor)
	}
}

func TestRanking(t *testing.T) {
	const format = "supportedModelFormats: [{name: f, autoSelect: true"
	best := []string{
		"{metadata: {name: namespaced, namespace: ns}, spec: {" + format + "}]}}",
		"{metadata: {name: priority-2}, spec: {" + format + ", priority: 2}]}}",
		"{metadata: {name: priority-1}, spec: {" + format + ", priority: 1}]}}",
		"{metadata: {name: speaks-v1}, spec: {protocolVersions: [v2, v1], " + format + "}]}}",
		"{metadata: {name: newer, creationTimestamp: '2026-01-01T00:00:00Z'}, spec: {" + format + "}]}}",
		"{metadata: {name: a}, spec: {" + format + "}]}}",
		"{metadata: {name: b}, spec: {" + format + "}]}}",
	}
	all := []servingruntime.Runtime{
		parse(t, "{metadata: {name: disabled}, spec: {disabled: true, "+format+", priority: 9}]}}"),
		parse(t, "{metadata: {name: mesh}, spec: {multiModel: true, "+format+", priority: 9}]}}"),
	}
	assert.Regexp(t, "^RuntimeDisabled", choose(t, "model: {modelFormat: {name: f}, runtime: disabled}", all))
	for i := len(best) - 1; i >= 0; i-- {
		all = append(all, parse(t, best[i]))
		assert.Equal(t, all[len(all)-1].Name, choose(t, "model: {modelFormat: {name: f}}", all))
	}
}

func TestValidate(t *testing.T) {
	for spec, want := range map[string]string{
		"supportedModelFormats: [{name: f, autoSelect: true, priority: 1}, {name: f, autoSelect: true, priority: 2}]": "supportedModelFormats[1].priority",
		"containers: [{name: c, env: [{name: PYTHONPATH}]}]":                                                          "spec.containers[0].env[0].name",
		"containers: [{image: i}]":                                                                      "spec.containers[0].name: Required",
		"workerSpec: {tensorParallelSize: 0}":                                                           "spec.workerSpec.tensorParallelSize",
		"workerSpec: {containers: [{name: a}, {name: b}]}":                                              "spec.workerSpec.containers: Too many",
		"workerSpec: {containers: [{name: a, resources: {limits: {a.io/tpu: 1}}}]}":                     "gpu-resource-types",
		"{workerSpec: {}, containers: [{name: kserve-container, env: [{name: TENSOR_PARALLEL_SIZE}]}]}": "is set from workerSpec",
	} {
		r, cfg := parse(t, "spec:\n  "+spec), settings.Defaults(settings.Installation{})
		assert.ErrorContains(t, servingruntime.Validate(r, nil, cfg).Errors.ToAggregate(), want)
		r.Spec.Disabled = new(true)
		assert.Empty(t, servingruntime.Validate(r, nil, cfg).Errors)
	}
}
