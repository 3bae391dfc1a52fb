//go:build e2e

package tests

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

var buildPlugin = sync.OnceValues(func() (string, error) { return env.Cluster.Source.BuildPlugin(context.Background()) })

// berth runs the plugin in the namespace, checks its exit code, and returns all that it printed.
func (f *fixture) berth(code int, args ...string) string {
	f.t.Helper()
	out, got := f.runBerth(args...)
	require.Equal(f.t, code, got)
	return out
}

func (f *fixture) runBerth(args ...string) (_ string, code int) {
	f.t.Helper()
	program, err := buildPlugin()
	require.NoError(f.t, err)
	ctx, cancel := context.WithTimeout(f.t.Context(), kube.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(args, "--kubeconfig", env.Cluster.Kubeconfig(), "-n", f.namespace)...)
	out, _ := cmd.CombinedOutput()
	f.t.Logf("kubectl berth %s\n%s", strings.Join(args, " "), out)
	return string(out), cmd.ProcessState.ExitCode()
}

func (f *fixture) json(value any) string {
	data, err := json.Marshal(value)
	require.NoError(f.t, err)
	return string(data)
}

// save returns the name of a file with the service.
func (f *fixture) save(service *v1beta1.InferenceService) string {
	service.SetGroupVersionKind(v1beta1.GroupVersion.WithKind("InferenceService"))
	file := filepath.Join(f.t.TempDir(), "service.json")
	require.NoError(f.t, os.WriteFile(file, []byte(f.json(service)), 0o600))
	return file
}

func TestPluginWithAHealthyService(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.service(f.uploadModel())
	f.create(service)
	require.Contains(t, f.berth(0, "status", "iris", "--watch"), "InferenceService iris: Ready")
	require.Regexp(t, `├─ Deployment iris-predictor  Ready  1/1 ready\n│  └─ Pod `+f.onlyPod(service).Name+`  Ready  on `, f.berth(0, "status", "iris"))

	rows := f.json(quiz.Flowers)
	require.JSONEq(t, f.json(map[string]any{"predictions": quiz.Species}), f.berth(0, "predict", "iris", "-d", rows))
	require.Contains(t, f.berth(0, "predict", "iris", "--protocol", "v2", "--input-name", "features", "-d", rows), f.json(quiz.Species))
	require.Contains(t, f.berth(1, "predict", "iris", "-d", "[[1]]"), "400 Bad Request")

	require.Empty(t, f.berth(0, "diff", "-f", f.save(service)))
	service.Spec.Predictor.Model.StorageURI = new(stack.S3URI("next"))
	require.Contains(t, f.berth(1, "diff", "-f", f.save(service)), "iris: pods restart")
}

func TestPluginWakesASleepingService(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.needActivator()
	service := f.serve(stack.LetSleep(f.service(f.uploadModel()), time.Second))
	f.waitFor(service, "to sleep", func() bool { return service.Status.IsTrue(serving.Sleeping) && len(f.pods(service)) == 0 })
	f.annotate(service, serving.IdleTimeoutAnnotation, "1h")
	require.Empty(t, f.berth(0, "diff", "-f", f.save(service)))
	report, _ := f.runBerth("doctor") // It also reports a manager that another test is just installing.
	require.Regexp(t, `Features in use\n +ok .*have all they need: 1\n$`, report)
	require.Contains(t, f.berth(0, "status", "iris"), "Sleeping is True (Idle)")
	require.Regexp(t, `iris +Ready +asleep`, f.berth(0, "status"))
	require.Contains(t, f.berth(0, "predict", "iris", "-d", f.json(quiz.Flowers)), f.json(quiz.Species))
}

func TestPluginWithBrokenServices(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.upload(f.key("corrupt/"+softmax.FileName), []byte("not a model"))
	missing, corrupt, unknown := f.service(stack.S3URI(f.key("absent"))), f.service(stack.S3URI(f.key("corrupt"))), f.service(stack.S3URI("x"))
	missing.Name, corrupt.Name, unknown.Name, unknown.Spec.Predictor.Model.ModelFormat.Name = "missing", "corrupt", "unknown", "cobol"
	f.create(missing)
	f.create(corrupt)
	f.create(unknown)

	f.waitForFailure(missing, "ModelDownloadFailed")
	require.Regexp(t, `(?s)^InferenceService missing: Failing\nCause:  ModelDownloadFailed, in Pod .*Log:    of container storage-initializer\n.*`+f.key("absent")+`.*Next: `,
		f.berth(1, "status", "missing"))
	f.waitForFailure(corrupt, "ContainerCrashed")
	require.Regexp(t, `(?s)Log:    of container kserve-container\n.*`+softmax.FileName+`.*kubectl logs corrupt-predictor-`, f.berth(1, "status", "corrupt"))
	require.Contains(t, f.berth(2, "predict", "corrupt", "-d", "[]"), "has no ready pod")
	require.Regexp(t, `(?s)ok +isvc-manager .*problem +NoSupportingRuntime.*`+f.namespace+"/unknown", f.berth(1, "doctor"))
}

func TestPluginAdvisesTheStepThatCures(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	model := f.uploadModel()
	claim, account, port := f.service("pvc://absent/iris"), f.service(model), f.service(model)
	claim.Name, account.Name, port.Name = "claim", "account", "port"
	account.Spec.Predictor.ServiceAccountName, port.Spec.Predictor.Model.Args = "modles", []string{"--http_port=9000"}
	f.create(claim)
	f.create(account)
	f.create(port)
	for name, want := range map[string]string{
		"claim": "Create the PersistentVolumeClaim absent", "account": "Create the ServiceAccount modles", "port": "Nothing listens on port 8080",
	} {
		f.eventually("the advice for "+name, func(context.Context) error {
			if report, _ := f.runBerth("status", name); !strings.Contains(report, "Next:   "+want) {
				return errors.New(report)
			}
			return nil
		})
	}
}

// A topRow is what kubectl berth top says of a model.
type topRow struct {
	Name                                                                string
	ReadyReplicas                                                       int
	RequestsPerSecond, ErrorsPerSecond, LatencySeconds, TokensPerSecond float64
}

// awaitTraffic waits until the plugin sees a model's requests, and returns its row.
func (f *fixture) awaitTraffic(name string) (row topRow) {
	f.t.Helper()
	f.eventually("the traffic of "+name, func(context.Context) error {
		var table struct{ Items []topRow }
		require.NoError(f.t, json.Unmarshal([]byte(f.berth(0, "top", "--interval", "2s", "-o", "json")), &table))
		if row = table.Items[0]; row.Name != name || row.RequestsPerSecond == 0 {
			return fmt.Errorf("the busiest is %+v", row)
		}
		return nil
	})
	return row
}

func TestPluginShowsTrafficAndBundlesIt(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.model.Spec.Predictor.Containers[0].Env = append(d.model.Spec.Predictor.Containers[0].Env,
		corev1.EnvVar{Name: traffic.StatusVariable, Value: "500"}, corev1.EnvVar{Name: traffic.DelayVariable, Value: "50ms"}, corev1.EnvVar{Name: "TOKEN", Value: "PRIVATE"})
	d.serve(stack.LetSleep(d.model, time.Hour))
	var row topRow
	d.under(d.inside(traffic.Order{Reconnect: true}), func() { row = d.awaitTraffic("isvc/m") })
	require.Equal(t, 1, row.ReadyReplicas)
	require.InDelta(t, row.RequestsPerSecond, row.ErrorsPerSecond, 0.001)
	require.GreaterOrEqual(t, row.LatencySeconds, 0.05)

	file := filepath.Join(t.TempDir(), "report.zip")
	d.berth(0, "bundle", file)
	archive, err := zip.OpenReader(file)
	require.NoError(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, entry := range archive.File {
		content, err := fs.ReadFile(archive, entry.Name)
		require.NoError(t, err)
		all.WriteString(entry.Name + "\n" + string(content))
	}
	require.Contains(t, all.String(), "models/event.yaml")
	require.Contains(t, all.String(), `"msg":"Starting Controller"`)
	require.NotContains(t, all.String(), "PRIVATE")
	require.NotContains(t, all.String(), string(d.s3Secret().Data["AWS_SECRET_ACCESS_KEY"]))
}

func (g *gatewayFixture) testTop(t *testing.T) {
	caller := g.as(g.newKey(g.fixture, "watched"), 0)
	asking, stop := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer stop()
	calls.Go(func() {
		wait.UntilWithContext(asking, func(context.Context) {
			_, err := caller.chat(t.Context(), tinyModel)
			assert.NoError(t, err)
		}, 200*time.Millisecond)
	})
	row := g.awaitTraffic("llmisvc/" + g.tiny.Name)
	require.Greater(t, row.TokensPerSecond, row.RequestsPerSecond)
	require.Zero(t, row.ErrorsPerSecond)
}
