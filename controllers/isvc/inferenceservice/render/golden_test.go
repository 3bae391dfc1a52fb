package render_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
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
			// The recorded template only repeats the one in the spec.
			got = recordedTemplate.ReplaceAll(got, nil)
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

var recordedTemplate = regexp.MustCompile(`(?ms)^ *berth.serving.kserve.io/template: '\{.*?\}'\n`)

func load(t *testing.T, path string) *render.Plan {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var s sample
	require.NoError(t, yaml.UnmarshalStrict(text, &s))
	cfg, faults := settings.Parse(settings.Installation{Namespace: "kserve", ClusterDomain: "cluster.local", InitializerImage: "initializer:1"}, s.Settings)
	require.Empty(t, faults)
	manifest.SetDefaults(nil, &s.Service, cfg)
	require.Empty(t, manifest.Validate(nil, &s.Service, cfg).Errors)

	runtime, _ := servingruntime.From(&s.Runtime)
	plan, err := render.New(&s.Service, runtime, cfg)
	require.NoError(t, err)
	for _, c := range plan.Components {
		require.NoError(t, c.Mount(modelmount.Inputs{}))
	}
	return plan
}

func objects(t *testing.T, plan *render.Plan) map[string]any {
	all, services := map[string]any{}, render.Services{}
	if plan.Mode == v1beta1.Knative {
		for _, c := range plan.Components {
			revision, err := c.KnativeRevision(nil, nil)
			require.NoError(t, err)
			all["KnativeService "+c.Meta.Name] = c.KnativeService(revision, false)
		}
		hosts, err := plan.KnativeHosts(plan.Entry().Meta.Name+".ns.example.com", nil)
		require.NoError(t, err)
		all["VirtualService"] = plan.VirtualService(hosts).Spec
		return all
	}

	for _, c := range plan.Components {
		revision, err := c.StandardRevision(nil)
		require.NoError(t, err)
		services[c.Type] = c.Service(&revision.Template)
		all["Deployment "+c.Meta.Name], all["Service "+c.Meta.Name] = c.Deployment(revision, c.FixedReplicas()), services[c.Type].Spec
		switch target := (autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: c.Meta.Name}); c.Class() {
		case v1beta1.AutoscalerHPA:
			all["HPA "+c.Meta.Name] = c.HPA(target).Spec
		case v1beta1.AutoscalerKEDA:
			all["ScaledObject "+c.Meta.Name], all["PodMonitor "+c.Meta.Name] = c.ScaledObject(target).Spec, c.PodMonitor().Spec
		}
		if c.Worker != nil {
			workers, headless, err := c.Workers(revision, nil)
			require.NoError(t, err)
			all["Deployment "+workers.Name] = workers.Spec
			for _, s := range headless {
				all["Service "+s.Name] = s.Spec
			}
		}
	}
	hosts, err := plan.Hosts()
	require.NoError(t, err)
	if !plan.Settings.Ingress.EnableGatewayAPI {
		all["Ingress"] = plan.Ingress(hosts)
		return all
	}
	for _, route := range plan.HTTPRoutes(hosts, services) {
		all["HTTPRoute "+route.Name] = route.Spec
	}
	return all
}
