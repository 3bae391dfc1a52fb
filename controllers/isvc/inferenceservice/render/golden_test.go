package render_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-serving/berth/internal/serving/engine/enginetest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A sample is the content of testdata/*.in.yaml.
type sample struct {
	Settings map[string]string        `json:"settings"`
	Runtime  v1alpha1.ServingRuntime  `json:"runtime"`
	Service  v1beta1.InferenceService `json:"service"`
}

// TestGolden also pins the hashes of a template's inputs. If one changes here, an upgrade would restart
// every model, unless hashVersion changes with it.
func TestGolden(t *testing.T) {
	inputs, err := filepath.Glob("testdata/*.in.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, inputs)
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			got, err := yaml.Marshal(objects(t, load(t, input)))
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

func load(t *testing.T, path string) *render.Resolved {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var s sample
	require.NoError(t, yaml.UnmarshalStrict(text, &s))
	cfg, faults := settings.Parse(settings.Installation{Namespace: "kserve", ClusterDomain: "cluster.local", InitializerImage: "initializer:1"}, s.Settings)
	require.Empty(t, faults)
	manifest.SetDefaults(nil, &s.Service, cfg)
	require.Empty(t, manifest.Validate(nil, &s.Service, cfg).Errors)

	runtime, _ := servingruntime.From(&s.Runtime)
	resolved, err := render.New(&s.Service, runtime, cfg)
	require.NoError(t, err)
	for _, c := range resolved.Components {
		_, err := c.Mount(modelmount.Inputs{})
		require.NoError(t, err)
	}
	return resolved
}

func objects(t *testing.T, resolved *render.Resolved) map[string]any {
	all, services := map[string]any{}, render.Services{}
	if resolved.Mode == v1beta1.Knative {
		for _, c := range resolved.Components {
			desired, err := c.KnativeSpec(nil).Renderer.Desired(0)
			require.NoError(t, err)
			all["KnativeService "+c.Meta.Name] = c.KnativeService(&desired.Revision, resolved.Service.Status.Components[c.Type].LatestRolledoutRevision, false)
		}
		hosts, err := resolved.KnativeHosts(resolved.Entry().Meta.Name+".ns.example.com", nil)
		require.NoError(t, err)
		all["VirtualService"] = resolved.VirtualService(hosts).Spec
		return all
	}

	for _, c := range resolved.Components {
		result := enginetest.Start(t, c.Spec())
		maps.Copy(all, enginetest.Applied(result))
		if services[c.Type] = result.Traffic.Service; c.Class() == v1beta1.AutoscalerKEDA {
			all["PodMonitor "+c.Meta.Name] = c.PodMonitor(result.Status.Revision.Main()).Spec
		}
	}
	hosts, err := resolved.Hosts()
	require.NoError(t, err)
	if !resolved.Settings.Ingress.EnableGatewayAPI {
		all["Ingress"] = resolved.Ingress(hosts)
		return all
	}
	for _, route := range resolved.HTTPRoutes(hosts, services) {
		all["HTTPRoute "+route.Name] = route.Spec
	}
	return all
}
