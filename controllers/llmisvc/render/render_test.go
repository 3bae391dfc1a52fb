package render_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/serving/engine/enginetest"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func resolve(t *testing.T, svc *v1alpha2.LLMInferenceService, facts render.Facts, configs ...*v1alpha2.LLMInferenceServiceConfig) *render.Resolved {
	t.Helper()
	composed, err := llmtest.Composer(t, configs...).Compose(t.Context(), svc, facts.TLS)
	require.NoError(t, err)
	p, err := render.New(svc, composed, llmtest.Settings, facts)
	require.NoError(t, err)
	for _, w := range p.Workloads() {
		for _, pod := range w.Pods {
			_, err := pod.Mount(modelmount.Inputs{})
			require.NoError(t, err)
		}
	}
	return p
}

const withSidecar = "router: {scheduler: {config: {inline: {plugins: [{type: precise-prefix-cache-scorer}]}}}}"

// TestGolden also pins the hashes of a template's inputs. If one changes here, an upgrade would restart every model.
func TestGolden(t *testing.T) {
	inputs, err := filepath.Glob("testdata/*.in.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, inputs)
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			spec, err := os.ReadFile(input)
			require.NoError(t, err)
			got, err := yaml.Marshal(objects(t, resolve(t, llmtest.Service(t, string(spec)), render.Facts{Pools: true, AlphaPools: true})))
			require.NoError(t, err)
			golden := strings.Replace(input, ".in.", ".out.", 1)
			if *update {
				require.NoError(t, os.WriteFile(golden, got, 0o644))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, string(want), string(got), "run go test -update if the change is meant")
		})
	}
}

func objects(t *testing.T, p *render.Resolved) map[string]any {
	all := map[string]any{"PodMonitor": p.PodMonitor(false).Spec, "HTTPRoute": p.HTTPRoute(&gatewayv1.HTTPRoute{}, render.Gateways{})}
	for _, w := range p.Workloads() {
		for _, pod := range w.Pods {
			if c := &pod.Template.Spec.Containers[0]; compose.Script(c) != "" {
				c.Command[2] = "<the launcher, which has tests of its own>"
			}
		}
		maps.Copy(all, enginetest.Applied(enginetest.Start(t, w.EngineSpec())))
	}
	if p.Scheduler != nil {
		all["pools"], all["picker"] = []any{p.Pool().Spec, p.AlphaPool().Spec}, p.AuthBinding()
	}
	return all
}

func TestALiveSelectorStays(t *testing.T) {
	w := resolve(t, llmtest.Service(t, "{labels: {team: new}, prefill: {}}"), render.Facts{}).Engines[0]
	renderer := w.EngineSpec().Renderer
	desired, err := renderer.Desired(0)
	require.NoError(t, err)
	deployment := func(live client.Object) *appsv1.Deployment {
		objects, err := renderer.Workload(0, &desired.Revision, nil, live)
		require.NoError(t, err)
		return objects.Workload.(*appsv1.Deployment)
	}
	assert.NotContains(t, deployment(nil).Spec.Selector.MatchLabels, "team")

	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "old", render.RoleLabel: "both"}}
	d := deployment(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Selector: selector}})
	assert.Equal(t, selector, d.Spec.Selector)
	assert.Subset(t, d.Spec.Template.Labels, selector.MatchLabels)
}

func TestLongNames(t *testing.T) {
	seen := map[string]bool{}
	for _, last := range []string{"a", "b"} {
		svc := llmtest.Service(t, "{worker: {}, parallelism: {pipeline: 2}, prefill: {}, router: {scheduler: {}}}")
		svc.Name = strings.Repeat("x", 62) + last
		p := resolve(t, svc, render.Facts{})
		// This is the longest label that a group's pod gets.
		for _, name := range []string{p.Engines[0].Name + "-999-0123456789", p.Engines[1].Name, p.ServiceName(), p.PickerName(), p.AuthBinding().Name} {
			assert.Empty(t, validation.IsDNS1035Label(name), name)
			assert.False(t, seen[name], name)
			seen[name] = true
		}
	}
}

func TestTheTokenizerFindsEachKindOfSource(t *testing.T) {
	for uri, want := range map[string]corev1.VolumeMount{
		"s3://b/m":  {Name: "kserve-provision-location", MountPath: "/mnt/models/base", ReadOnly: true},
		"pvc://c/m": {Name: "kserve-pvc-source", MountPath: "/mnt/models/base", SubPath: "m", ReadOnly: true},
		"oci://r/m": {Name: "kserve-provision-location", MountPath: "/mnt/models"},
	} {
		pod := resolve(t, llmtest.Service(t, "{model: {uri: '"+uri+"'}, "+withSidecar+"}"), render.Facts{}).Scheduler.Pods[0].Template.Spec
		assert.Contains(t, podspec.Container(pod.Containers, "tokenizer").VolumeMounts, want, uri)
		if modelcar := podspec.Container(pod.Containers, "modelcar"); modelcar != nil {
			assert.Contains(t, modelcar.Args, "/mnt/models/base")
		}
	}
}

func TestWithoutTheInitializerNothingIsMounted(t *testing.T) {
	svc := llmtest.Service(t, "{storageInitializer: {enabled: false}, model: {uri: 'pvc://c'}, template: {initContainers: [{name: storage-initializer}]}}")
	pod := resolve(t, svc, render.Facts{}).Engines[0].Pods[0].Template.Spec
	assert.Empty(t, pod.InitContainers)
	assert.Nil(t, podspec.Mount(&pod.Containers[0], "/mnt/models"))
}

func TestFlagsFollowASubcommand(t *testing.T) {
	const spec = "{parallelism: {tensor: 2}, template: {containers: [{name: main, command: [vllm], args: [serve, /mnt/models, --seed, '1']}]}}"
	pod := resolve(t, llmtest.Service(t, spec), render.Facts{}).Workloads()[0].Pods[0].Template.Spec
	assert.Equal(t, []string{"serve", "/mnt/models", "--tensor-parallel-size", "2", "--seed", "1"}, podspec.Container(pod.Containers, "main").Args)
}

func TestEveryDownloadUsesTheMirror(t *testing.T) {
	const spec = "{" + withSidecar + ", template: {initContainers: [{name: storage-initializer, env: [{name: HF_ENDPOINT, value: 'https://mirror'}]}]}}"
	workloads := resolve(t, llmtest.Service(t, spec), render.Facts{Pools: true}).Workloads()
	require.Len(t, workloads, 2)
	for _, w := range workloads {
		download := podspec.Container(w.Pods[0].Template.Spec.InitContainers, modelmount.InitializerName)
		require.NotNil(t, download, w.Name)
		assert.Contains(t, download.Env, corev1.EnvVar{Name: "HF_ENDPOINT", Value: "https://mirror"}, w.Name)
	}
}
