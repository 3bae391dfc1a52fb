package berth_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// rayImage stands in for the multi-node runtime's image. The file alive has a 1 for each live node and a 0 for
// each dead one. A sleep takes no time, but lets one more node join.
var rayImage = map[string]string{
	"ray":   "#!/bin/sh\necho \"ray $*\"\n[ \"$1\" != health-check ] || [ -s alive ]\n",
	"sleep": "#!/bin/sh\nprintf 1 >>alive\n",
	"ray.py": `
def init(**options): pass
def nodes(): return [{"Alive": mark == "1"} for mark in open("alive").read()]
`,
	"huggingfaceserver.py": `import sys; print("server", *sys.argv[1:])`,
}

// A rayPod runs the runtime's commands in a folder that is also its whole PATH.
type rayPod struct {
	t   *testing.T
	dir string
}

func newRayPod(t *testing.T, alive string) rayPod {
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs python3")
	}
	require.NoError(t, err)
	p := rayPod{t, t.TempDir()}
	require.NoError(t, os.Symlink(string(python), filepath.Join(p.dir, "python")))
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, "alive"), []byte(alive), 0o600))
	for name, text := range rayImage {
		require.NoError(t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o700))
	}
	return p
}

func (p rayPod) run(command ...string) (string, error) {
	program := command[0]
	if program == "python" {
		program = filepath.Join(p.dir, program)
	}
	cmd := exec.CommandContext(p.t.Context(), program, command[1:]...)
	cmd.Dir, cmd.Env = p.dir, []string{
		"PATH=" + p.dir, "RAY_NODE_COUNT=3", "HEAD_SVC=head", "MODEL_DIR=/mnt/models", "TENSOR_PARALLEL_SIZE=2", "PIPELINE_PARALLEL_SIZE=3",
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// rayContainers returns the head's and the workers' containers, as the chart installs them.
func rayContainers(t *testing.T) (head, worker corev1.Container) {
	spec := find[v1alpha1.ClusterServingRuntime](t, render(t, "runtimes", ""), "ClusterServingRuntime", "kserve-huggingfaceserver-multinode").Spec
	return spec.Containers[0], spec.WorkerSpec.Containers[0]
}

func TestTheHeadAndItsWorkersWaitForEachOther(t *testing.T) {
	head, worker := rayContainers(t)
	out, err := newRayPod(t, "10").run(append(head.Command, "--model_name=m", "--chat-template=a b")...)
	require.NoError(t, err, out)
	assert.Equal(t, `ray start --head --port=6379 --disable-usage-stats --include-dashboard=false
waiting for 3 Ray nodes
waiting for 3 Ray nodes
server --model_dir=/mnt/models --distributed-executor-backend=ray --tensor-parallel-size=2 --pipeline-parallel-size=3 --model_name=m --chat-template=a b
`, out)

	out, err = newRayPod(t, "").run(worker.Command...)
	require.NoError(t, err, out)
	assert.Equal(t, `ray health-check --address head:6379
waiting for the Ray head at head
ray health-check --address head:6379
ray start --address head:6379 --block
`, out)
}

func TestAnImageWithoutRaySaysSo(t *testing.T) {
	head, worker := rayContainers(t)
	p := newRayPod(t, "")
	require.NoError(t, os.Remove(filepath.Join(p.dir, "ray")))
	for _, c := range []corev1.Container{head, worker} {
		out, err := p.run(c.Command...)
		assert.Error(t, err)
		assert.Contains(t, out, "this image has no ray")
		assert.Equal(t, corev1.TerminationMessageFallbackToLogsOnError, c.TerminationMessagePolicy, "status must get the message")
	}
}

// modelServer stands in for a server with these models, of which only llama is ready.
func modelServer(t *testing.T, models []string) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"models": models}))
	})
	mux.HandleFunc("GET /v2/models/{name}/ready", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("name") != "llama" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

// probe runs a probe against server, and returns what it says if it fails.
func (p rayPod) probe(probe *corev1.Probe, server *httptest.Server) string {
	command := slices.Clone(probe.Exec.Command)
	require.Contains(p.t, command[2], "8080")
	command[2] = strings.ReplaceAll(command[2], "8080", server.URL[strings.LastIndex(server.URL, ":")+1:])
	out, err := p.run(command...)
	assert.Equal(p.t, err != nil, out != "", "a probe speaks exactly when it fails: %s", out)
	return strings.TrimSpace(out)
}

func TestTheHeadsProbes(t *testing.T) {
	head, _ := rayContainers(t)
	assert.Equal(t, head.ReadinessProbe.Exec, head.StartupProbe.Exec, "the liveness probe must not end a server that still loads")
	const broken, empty = "/v2/models/broken/ready answered 503", "the server has no model"
	for name, c := range map[string]struct {
		models                  []string
		alive, unready, restart string
	}{
		"all is well":         {[]string{"llama"}, "111", "", ""},
		"a name with a slash": {[]string{"org/llama"}, "111", "", ""},
		"a lost worker":       {[]string{"llama"}, "110", "", "only 2 of 3 Ray nodes are alive"},
		"a worker came back":  {[]string{"broken"}, "1101", broken, broken},
		"no model":            {[]string{}, "111", empty, empty},
	} {
		t.Run(name, func(t *testing.T) {
			p, server := newRayPod(t, c.alive), modelServer(t, c.models)
			assert.Equal(t, c.unready, p.probe(head.ReadinessProbe, server))
			assert.Equal(t, c.restart, p.probe(head.LivenessProbe, server))
		})
	}

	stopped := modelServer(t, nil)
	stopped.Close()
	assert.Contains(t, newRayPod(t, "111").probe(head.StartupProbe, stopped), "the server does not answer")
}
