package berth_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// template renders a chart with values as a user would type them into a file, and with further flags for Helm.
func template(t *testing.T, chart, values string, flags ...string) (string, error) {
	program, err := tool.Path("helm")
	require.NoError(t, err)
	helm := exec.Command(program, append([]string{"template", "berth", "charts/" + chart, "--namespace", "berth", "--values", "-"}, flags...)...)
	var stderr bytes.Buffer
	helm.Stdin, helm.Stderr = strings.NewReader(values), &stderr
	out, err := helm.Output()
	if err != nil {
		return "", errors.New(stderr.String())
	}
	return string(out), nil
}

func render(t *testing.T, chart, values string, flags ...string) (objects []*unstructured.Unstructured) {
	t.Helper()
	text, err := template(t, chart, values, flags...)
	require.NoError(t, err)
	again, _ := template(t, chart, values, flags...)
	require.Equal(t, text, again, "two renders differ")
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects
		} else if require.NoError(t, err); len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

// everything turns on each component of the umbrella chart, with the same further values.
func everything(t *testing.T, values string) string {
	charts, err := os.ReadDir("charts/berth/charts")
	require.NoError(t, err)
	var all strings.Builder
	for _, chart := range charts {
		if chart.Name() != "runtimes" {
			all.WriteString(chart.Name() + ": {enabled: true, " + values + "}\n")
		}
	}
	return all.String()
}

const monitored = "metrics: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}"

const fullGateway = `{watchNamespaces: [a], tls: {secretName: cert}, store: {secretName: valkey, strict: true}, reportInterval: 500ms,
  queueTimeout: 30, audience: "", allowMediaURLs: true, service: {type: LoadBalancer, annotations: {a: b}}}`

func TestTheAPIServerAcceptsEachChoiceOfValues(t *testing.T) {
	cluster := &harness.Cluster{Env: &envtest.Environment{CRDDirectoryPaths: []string{"config/crd"}}}
	require.NoError(t, testenv.Start(cluster.Env))
	t.Cleanup(func() { assert.NoError(t, cluster.Env.Stop()) })
	require.NoError(t, cluster.Install("ServiceMonitor", "PrometheusRule", "Certificate", "Issuer"))
	api, err := client.New(cluster.Env.Config, client.Options{})
	require.NoError(t, err)
	restricted := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	for _, name := range []string{"berth", "a", "b"} {
		require.NoError(t, api.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: restricted}}))
	}

	for name, c := range map[string]struct{ chart, values, hasKind string }{
		"the defaults":      {"berth", "", "PodDisruptionBudget"},
		"monitoring":        {"berth", everything(t, monitored), "PrometheusRule"},
		"settings":          {"berth", `settings: {ingress: {ingressDomain: a.example}, deploy: '{"defaultDeploymentMode": "Standard"}'}`, "ConfigMap"},
		"cert-manager":      {"isvc-manager", "certManager: {enabled: true}\n" + monitored, "Issuer"},
		"an issuer":         {"localmodel-manager", "certManager: {enabled: true, issuerRef: {name: ours, kind: ClusterIssuer}}", "Certificate"},
		"named namespaces":  {"llmisvc-manager", "watchNamespaces: [a, ' b']", "Role"},
		"a gateway":         {"llm-gateway", fullGateway, "Service"},
		"careless typing":   {"isvc-manager", "replicas: \"3\"\r\nimage: {tag: 20260101}\r\nglobal: {imageRegistry: 'r.example/team/ '}\r\n", "Deployment"},
		"placement as text": {"isvc-manager", `{extraArgs: ['--x={{ .Y }}: "z"'], podAnnotations: {a: "b: c"}, tolerations: [{operator: Exists}]}`, "Deployment"},
	} {
		t.Run(name, func(t *testing.T) {
			objects := render(t, c.chart, c.values)
			require.True(t, slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == c.hasKind }))
			for _, object := range objects {
				if object.GetKind() == "Deployment" || object.GetKind() == "Job" {
					assert.NoError(t, api.Create(t.Context(), podOf(object), client.DryRunAll), "the pod of %s", object.GetName())
				}
				assert.NoError(t, api.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict")), "%s %s", object.GetKind(), object.GetName())
			}
		})
	}
}

func podOf(workload *unstructured.Unstructured) *unstructured.Unstructured {
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "template")
	pod := &unstructured.Unstructured{Object: fields}
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	pod.SetNamespace(workload.GetNamespace())
	pod.SetName(workload.GetName())
	return pod
}

func TestTheGatewaysValuesReachItsPodsAndService(t *testing.T) {
	for values, wanted := range map[string][]string{
		"": {`berth.serving.kserve.io/llm-gateway: "true"`, "port: 80, targetPort: 8000", "--max-body=33554432\n", "kind: PodDisruptionBudget"},
		fullGateway: {
			"port: 443, targetPort: 8000", "--cert-dir=/certs", `{name: "valkey", key: "url"}`, "--strict-store",
			"--report-interval=500ms", "--queue-timeout=30s", `"--audience="`, "--allow-media-urls", "type: LoadBalancer",
		},
	} {
		text, err := template(t, "llm-gateway", values)
		require.NoError(t, err)
		for _, want := range wanted {
			assert.Contains(t, text, want)
		}
	}
	text, err := template(t, "berth", "")
	require.NoError(t, err)
	assert.NotContains(t, text, "llm-gateway", "it is off by default")
}

func TestExtraVariablesAreTextAndYieldToTheCharts(t *testing.T) {
	text, err := template(t, "llmisvc-manager", "extraEnv: {A: false, B: 20260101, C: 'x: y', POD_NAMESPACE: other, LLM_INFERENCE_SERVICE_CONFIG_PREFIX: other}")
	require.NoError(t, err)
	for _, want := range []string{`"A", value: "false"`, `"B", value: "20260101"`, `"C", value: "x: y"`, `_PREFIX", value: "kserve-"`} {
		assert.Contains(t, text, want)
	}
	assert.NotContains(t, text, `"other"`)
}

func TestGOMEMLIMITFollowsTheMemoryLimit(t *testing.T) {
	for values, want := range map[string]string{
		"{}":                                       "409MiB",
		"resources: {limits: {memory: 1.5Gi}}":     "1228MiB",
		"resources: {limits: {memory: 500M}}":      "381MiB",
		"resources: {limits: {memory: 268435456}}": "204MiB",
		"resources: {limits: null}":                "",
		"extraEnv: {GOMEMLIMIT: 100MiB}":           "100MiB",
	} {
		text, err := template(t, "isvc-manager", values)
		require.NoError(t, err)
		if want == "" {
			assert.NotContains(t, text, "GOMEMLIMIT")
		} else {
			assert.Contains(t, text, `"GOMEMLIMIT", value: "`+want+`"`, values)
		}
	}
}

func TestAMistakeInTheValuesIsNamed(t *testing.T) {
	for values, field := range map[string]string{
		"isvc-manager: {replicas: two}":              "replicas",
		"isvc-manager: {watchNamespaces: a}":         "watchNamespaces",
		"isvc-manager: {metrics: {alert: true}}":     "alert",
		"llmisvc-manager: {watchNamespaces: [a b]}":  "watchNamespaces",
		"isvc_manager: {enabled: false}":             "isvc_manager",
		"runtimes: {runtimes: {sklearnserver: off}}": "sklearnserver",

		"llm-gateway: {enabled: true, reportDays: 7}":         "reportDays",
		"llm-gateway: {enabled: true, store: {strict: true}}": "store.secretName",
	} {
		_, err := template(t, "berth", values)
		assert.ErrorContains(t, err, field, values)
	}
}

// TestPrometheusAcceptsEachQuery checks a dashboard's queries as if they were recording rules.
func TestPrometheusAcceptsEachQuery(t *testing.T) {
	type rule struct {
		Record string `json:"record"`
		Expr   string `json:"expr"`
	}
	var files []string
	write := func(name string, rules any) {
		files = append(files, filepath.Join(t.TempDir(), name))
		require.NoError(t, os.WriteFile(files[len(files)-1], []byte(toJSON(t, rules)), 0o600))
	}
	for _, object := range render(t, "berth", everything(t, monitored)) {
		if object.GetKind() == "PrometheusRule" {
			write(object.GetName(), object.Object["spec"])
		}
		if text, found, _ := unstructured.NestedString(object.Object, "data", object.GetName()+".json"); found {
			var dashboard struct{ Panels []struct{ Targets []rule } }
			require.NoError(t, json.Unmarshal([]byte(text), &dashboard))
			var queries []rule
			for _, panel := range dashboard.Panels {
				queries = append(queries, rule{"panel", panel.Targets[0].Expr})
			}
			require.NotEmpty(t, queries)
			write(object.GetName(), json.RawMessage(`{"groups": [{"name": "panels", "rules": `+toJSON(t, queries)+`}]}`))
		}
	}
	require.GreaterOrEqual(t, len(files), 8)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte("rule_files: "+toJSON(t, files)), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	server := exec.CommandContext(ctx, filepath.Join(tool.Conda(t, "prometheus", "prometheus=2.34.0"), "bin", "prometheus"), "--web.listen-address=127.0.0.1:0")
	server.Dir = dir
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	defer func() { stop(); _ = server.Wait() }()
	// It ends at once if a rule is wrong.
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "Server is ready"); {
		require.True(t, lines.Scan(), "Prometheus has ended")
		if strings.Contains(lines.Text(), "level=error") {
			t.Error(lines.Text())
		}
	}
}

func toJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestMetricsNeedATokenUnlessTheValueSaysOtherwise(t *testing.T) {
	// An upgrade that reuses an earlier release's values has the null.
	for values, want := range map[string]int{"": 6, "metrics: {authenticate: null}": 6, "metrics: {authenticate: false}": 0} {
		text, err := template(t, "berth", everything(t, values))
		require.NoError(t, err)
		assert.Equal(t, want, strings.Count(text, "--metrics-authenticate"), values)
	}
}

func TestEachAlertLinksToWhatToDo(t *testing.T) {
	page, err := os.ReadFile("docs/alerts.md")
	require.NoError(t, err)
	text, err := template(t, "berth", everything(t, monitored))
	require.NoError(t, err)
	links := regexp.MustCompile(`(?s)- alert: (\w+)\n.*?runbook_url: \S+/docs/alerts.md#(\S+)`).FindAllStringSubmatch(text, -1)
	require.Len(t, links, strings.Count(text, "- alert: "))
	require.NotEmpty(t, links)
	for _, link := range links {
		assert.Contains(t, anchors(page), link[2], link[1])
	}
}

// Flux leaves symlinks out of what it fetches from Git.
func TestTheChartsHaveNoSymlink(t *testing.T) {
	require.NoError(t, filepath.WalkDir("charts", func(path string, entry fs.DirEntry, err error) error {
		assert.Zero(t, entry.Type()&fs.ModeSymlink, path)
		return err
	}))
}
