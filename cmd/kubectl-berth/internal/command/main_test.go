package command_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/command"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/isvc"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

var shared *harness.Cluster

func TestMain(m *testing.M) {
	os.Setenv("KUBECONFIG", filepath.Join(os.DevNull, "none")) // No test may find the user's cluster.
	harness.Main(m, &shared, func() (*harness.Cluster, error) {
		return harness.StartCluster(isvc.Manager(), harness.Options{Webhooks: []testenv.Webhook{
			harness.Hook("mutate", "v1beta1", "inferenceservice"), harness.Hook("validate", "v1beta1", "inferenceservice"),
		}})
	})
}

const (
	service = `
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: m}
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://b/m
`
	runtime = `
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: own}
spec:
  supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 1}]
  containers: [{name: kserve-container, image: "sklearn:1", args: ["--model_name={{.Name}}"]}]
`
	graph = `{apiVersion: serving.kserve.io/v1alpha1, kind: InferenceGraph, metadata: {name: g}, spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: m}]}}}}`
)

// output may be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// run checks a command's exit code, and returns its standard output and error.
func run(t testing.TB, code int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut output
	got := command.Run(t.Context(), args, strings.NewReader(stdin), &out, &errOut)
	t.Logf("%s\n%s%s", args, &out, &errOut)
	require.Equal(t, code, got)
	return out.String(), errOut.String()
}

func contains(t assert.TestingT, text string, parts ...string) {
	for _, part := range parts {
		assert.Contains(t, text, part)
	}
}

// A fixture is a namespace with isvc-manager and a runtime.
type fixture struct {
	*harness.Harness
	kubeconfig string
}

func start(t *testing.T) *fixture {
	h := &fixture{Harness: harness.New(t, shared, func(in *settings.Installation) { in.SidecarImage, in.RouterImage = "sidecar:1", "router:1" })}
	h.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(h.kubeconfig, h.Env.KubeConfig, 0o600))
	t.Cleanup(func() {
		h.Stop()
		for _, kind := range kinds.All {
			all := &unstructured.Unstructured{}
			all.SetGroupVersionKind(kind.GVK())
			require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, all, client.InNamespace(h.Namespace)))
		}
		require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &appsv1.Deployment{}, client.InNamespace(h.Namespace)))
	})
	h.AwaitCached(h.Apply(runtime))
	return h
}

// install stands in for a chart's Deployment, from which the plugin learns a manager's flags.
func (h *fixture) install(name, version string, ready int) *unstructured.Unstructured {
	d := h.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment,
		metadata: {name: berth-%[1]s, labels: {app.kubernetes.io/name: %[1]s, app.kubernetes.io/part-of: berth, app.kubernetes.io/version: %s}},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: manager, image: m,
		args: ["--storage-initializer-image=%s", "--router-image=router:1", "--from-the-future=1"]}]}}}}`, name, version, h.Installation.InitializerImage))
	h.Report(d, fmt.Sprintf("{replicas: 1, readyReplicas: %d}", ready))
	return d
}

func (h *fixture) args(line string) []string {
	return append([]string{"--kubeconfig", h.kubeconfig, "-n", h.Namespace}, strings.Fields(line)...)
}

// berth runs a command line, and returns all that it prints.
func (h *fixture) berth(code int, line string, stdin ...string) string {
	h.T.Helper()
	out, errOut := run(h.T, code, strings.Join(stdin, "\n---\n"), h.args(line)...)
	return out + errOut
}

// background starts a command line.
func (h *fixture) background(ctx context.Context, line string) (*output, <-chan int) {
	out, code := &output{}, make(chan int, 1)
	go func() { code <- command.Run(ctx, h.args(line), nil, out, out) }()
	return out, code
}

func (h *fixture) await(condition serving.ConditionType, status metav1.ConditionStatus, reason string) *v1beta1.InferenceService {
	h.T.Helper()
	return harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		harness.HasCondition(c, svc, &svc.Status.Status, condition, status, reason)
	})
}

// serve makes the service Ready.
func (h *fixture) serve() *appsv1.Deployment {
	h.T.Helper()
	h.Apply(service)
	d := h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.await(serving.Ready, "True", "")
	return d
}
