package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
)

const model = "model: {modelFormat: {name: f}, storageUri: 's3://b/m'}"

var cfg = settings.Defaults(settings.Installation{})

// service builds one from its annotations, each without the prefix serving.kserve.io/, and its spec.
func service(t *testing.T, annotations, spec string) *v1beta1.InferenceService {
	t.Helper()
	svc := &v1beta1.InferenceService{}
	svc.Name, svc.Annotations = "m", map[string]string{}
	for pair := range strings.FieldsSeq(annotations) {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.Contains(key, "/") {
			key = "serving.kserve.io/" + key
		}
		svc.Annotations[key] = value
	}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &svc.Spec))
	return svc
}

func admitNew(svc *v1beta1.InferenceService) admit.Verdict {
	manifest.SetDefaults(nil, svc, cfg)
	return manifest.Validate(nil, svc, cfg)
}

func with(fields string) string { return "predictor: {" + model + ", " + fields + "}" }

func TestRefusals(t *testing.T) {
	many := func(list string) string {
		return "predictor: {model: {modelFormat: {name: f}}, storageUris: [" + list + "]}"
	}
	for _, tc := range []struct{ annotations, spec, want string }{
		{"", "predictor: {sklearn: {}, xgboost: {}}", "spec.predictor: Forbidden: has xgboost and model"},
		{"", with("containers: [{name: kserve-container}]"), "spec.predictor: Forbidden: has model and a container"},
		{"", "predictor: {containers: [{name: a}, {name: b}]}", "spec.predictor: Required"},
		{"", "predictor: {model: {}}", "spec.predictor.model.modelFormat.name: Required"},
		{"", "predictor: {sklearn: {name: own}}", "spec.predictor.model.name: Forbidden"},
		{"", "predictor: {containers: [{name: a, env: [{name: PROTOCOL, value: v3}]}]}", "spec.predictor.containers[0].env[PROTOCOL]"},
		{"", with("containers: [{name: transformer-container, env: [{name: STORAGE_URI}]}]"), "spec.predictor.containers[0].env: Forbidden"},
		{"", with("initContainers: [{name: i, env: [{name: PYTHONPATH}]}]"), "spec.predictor.initContainers[0].env[0].name"},
		{"", with("") + ", transformer: {}", "spec.transformer.containers: Required"},
		{"", with("") + ", explainer: {art: {}, containers: [{name: a}]}", "spec.explainer: Forbidden"},
		{"", with("labels: {a: 'b c'}"), "spec.predictor.labels"},
		{"", with("minReplicas: 3, maxReplicas: 2"), "spec.predictor.minReplicas"},
		{"", with("canaryTrafficPercent: 101"), "spec.predictor.canaryTrafficPercent"},
		{"", with("logger: {mode: all, url: sink.logs}"), "spec.predictor.logger.url: Invalid"},
		{"", with("logger: {mode: all, batchInterval: '5'}"), "spec.predictor.logger.batchInterval: Invalid"},
		{"", with("logger: {mode: all, metadataHeaders: ['a,b']}"), "spec.predictor.logger.metadataHeaders[0]: Invalid"},
		{"", with("logger: {mode: all, storage: {path: p, key: k, parameters: {format: xml}}}"), "spec.predictor.logger.storage.parameters[format]: Unsupported"},
		{"", with("batcher: {maxLatency: 0}"), "spec.predictor.batcher.maxLatency: Invalid"},
		{"", with("logger: {}"), "spec.predictor.logger.mode: Required"},
		{"", with("storageUris: [{uri: 's3://b/x'}]"), "spec.predictor.storageUris: Forbidden: excludes"},
		{"", "predictor: {sklearn: {storageUri: 's3://b', storage: {path: p}}}", "spec.predictor.model.storage.path"},
		{"", many("{uri: 's3://a', mountPath: /a/../b}"), "spec.predictor.storageUris[0].mountPath"},
		{"", many("{uri: 's3://a', mountPath: /a}, {uri: 's3://b', mountPath: /b}"), "spec.predictor.storageUris: Forbidden: downloads share"},
		{"", many("{uri: 'pvc://a', mountPath: /a}, {uri: 'pvc://b', mountPath: /a/}"), "spec.predictor.storageUris[1].mountPath"},
		{"autoscalerClass=magic", with("") + ", transformer: {containers: [{name: t}]}", "metadata.annotations[serving.kserve.io/autoscalerClass]"},
		{"autoscalerClass=hpa", with("scaleMetric: rps"), "spec.predictor.scaleMetric: Unsupported"},
		{"", with("scaleMetric: rps, scaleTarget: 0"), "spec.predictor.scaleTarget"},
		{"berth.serving.kserve.io/idle-timeout=soon", with("minReplicas: 0"), "metadata.annotations[berth.serving.kserve.io/idle-timeout]"},
		{"berth.serving.kserve.io/wake-timeout=-1m", with(""), "metadata.annotations[berth.serving.kserve.io/wake-timeout]"},
		{"berth.serving.kserve.io/use-activator=never", with(""), "metadata.annotations[berth.serving.kserve.io/use-activator]"},
		{"berth.serving.kserve.io/canary-deadline=0", with(""), "metadata.annotations[berth.serving.kserve.io/canary-deadline]"},
		{"autoscalerClass=hpa", with("scaleTarget: 101"), "spec.predictor.scaleTarget"},
		{"", with("autoScaling: {metrics: [{type: Resource}]}"), "spec.predictor.autoScaling.metrics[0].resource: Required"},
		{"autoscalerClass=keda", with("scaleMetric: cpu"), "spec.predictor.scaleMetric: Forbidden"},
		{"autoscalerClass=keda", with("autoScaling: {metrics: [{type: External, external: {metric: {query: q}}}]}"), "spec.predictor.autoScaling.metrics[0].external.target.value"},
		{"deploymentMode=Knative", with("deploymentStrategy: {}"), "spec.predictor.deploymentStrategy"},
		{"deploymentMode=Knative", with("scaleMetric: cpu"), "spec.predictor.scaleMetric"},
		{"storage-initializer-uid=root", with(""), "metadata.annotations[serving.kserve.io/storage-initializer-uid]"},
		{"", with("annotations: {berth.serving.kserve.io/workload: Job}"), "spec.predictor.annotations[berth.serving.kserve.io/workload]"},
		{"berth.serving.kserve.io/rollout-steps=[1]", with(""), "metadata.annotations[berth.serving.kserve.io/rollout-steps]"},
		{"autoscalerClass=none", with("workerSpec: {}"), "spec.predictor.model.storageUri"},
		{"", "predictor: {huggingface: {storageUri: 'pvc://c'}, workerSpec: {}}", "metadata.annotations[serving.kserve.io/autoscalerClass]"},
	} {
		errs := admitNew(service(t, tc.annotations, tc.spec)).Errors
		if assert.Len(t, errs, 1, "%s: %v", tc.spec, errs) {
			assert.True(t, strings.HasPrefix(errs[0].Error(), tc.want), "got %v, want %s", errs[0], tc.want)
		}
	}
	for _, name := range []string{"9lives", "a.b", strings.Repeat("a", 64)} {
		svc := service(t, "", with(""))
		svc.Name = name
		assert.ErrorContains(t, admitNew(svc).Errors.ToAggregate(), "metadata.name")
	}
}

func TestWarnings(t *testing.T) {
	for _, tc := range []struct{ annotations, spec, want string }{
		{"", with("minReplicas: 2, maxReplicas: 3, scaleMetric: memory"), ""},
		{"deploymentMode=Knative", with("minReplicas: 0, canaryTrafficPercent: 5, timeout: 5, containerConcurrency: 1"), ""},
		{"", with("minReplicas: 0"), "spec.predictor.minReplicas"},
		{"", with("scaleMetric: concurrency, scaleTarget: 1"), "spec.predictor.scaleMetric"},
		{"", with("canaryTrafficPercent: 5"), "spec.predictor.canaryTrafficPercent"},
		{"berth.serving.kserve.io/workload=Rollout", with("canaryTrafficPercent: 0"), "spec.predictor.canaryTrafficPercent"},
		{"berth.serving.kserve.io/idle-timeout=90", with(""), "metadata.annotations[berth.serving.kserve.io/idle-timeout]"},
		{"", with("timeout: 5"), "spec.predictor.timeout"},
		{"", with("batcher: {}, logger: {mode: all, url: 's3://logs', batchSize: 9}"), ""},
		{"", "predictor: {sklearn: {}}", ""},
		{"", with("logger: {mode: all, batchSize: 9}"), "spec.predictor.logger.batchSize"},
		{"", with("") + ", explainer: {containers: [{name: e}], batcher: {}}", "spec.explainer.batcher"},
		{"", with("batcher: {}, containers: [{name: agent}]"), "spec.predictor.containers"},
		{"", with("autoScaling: {metrics: [{type: External}]}"), "spec.predictor.autoScaling.metrics[0]"},
		{"autoscalerClass=none", with("maxReplicas: 5"), "spec.predictor.maxReplicas"},
		{"autoscaling.knative.dev/target=1", with(""), "metadata.annotations[autoscaling.knative.dev/target]"},
		{"deploymentmode=Knative", with(""), "metadata.annotations[serving.kserve.io/deploymentmode]"},
		{"berth.serving.kserve.io/worklaod=Rollout", with(""), "metadata.annotations[berth.serving.kserve.io/worklaod]"},
		{"berth.serving.kserve.io/refresh-model=1 berth.serving.kserve.io/openai-path=/", with(""), ""},
		{"stop=yes", with(""), "metadata.annotations[serving.kserve.io/stop]"},
		{"deploymentMode=Knative autoscalerClass=keda", with(""), "metadata.annotations[serving.kserve.io/autoscalerClass]"},
	} {
		verdict := admitNew(service(t, tc.annotations, tc.spec))
		assert.Empty(t, verdict.Errors, tc.spec)
		var fields []string
		for _, warning := range verdict.Warnings {
			fields = append(fields, strings.Fields(warning)[0])
		}
		assert.Equal(t, tc.want, strings.Join(fields, " "), tc.spec)
	}
}

func TestAStoredDefaultGivesWayToALaterRequest(t *testing.T) {
	old := service(t, "", "predictor: {containers: [{name: own}]}")
	require.Empty(t, admitNew(old).Errors)
	svc := old.DeepCopy()
	server := &svc.Spec.Predictor.Containers[0]
	server.Resources.Requests["cpu"] = resource.MustParse("4")

	manifest.SetDefaults(old, svc, cfg)
	assert.Empty(t, manifest.Validate(old, svc, cfg).Errors)
	assert.Equal(t, []string{"kserve-container", "4", "2Gi"}, []string{server.Name, server.Resources.Limits.Cpu().String(), server.Resources.Limits.Memory().String()})
}

func TestWarningsBesideAnActivator(t *testing.T) {
	cfg := settings.Defaults(settings.Installation{Activator: true})
	for _, tc := range []struct{ annotations, fields, want string }{
		{"", "minReplicas: 0, maxReplicas: 2, scaleMetric: rps, canaryTrafficPercent: 5", "^$"},
		{"", "maxReplicas: 1, scaleMetric: concurrency", "^$"},
		{"", "scaleMetric: concurrency, scaleTarget: 1", "^spec.predictor.scaleMetric .* set maxReplicas"},
		{"autoscalerClass=external", "canaryTrafficPercent: 5", "^spec.predictor.canaryTrafficPercent .* your autoscaler"},
	} {
		svc := service(t, tc.annotations, with(tc.fields))
		manifest.SetDefaults(nil, svc, cfg)
		assert.Regexp(t, tc.want, strings.Join(manifest.Validate(nil, svc, cfg).Warnings, "; "), tc.fields)
	}
}
