package berth_test

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/manual"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// prelude adapts the commands that need pods. One that waits for an object must still name one that exists, and
// the plugin's own tests check its command lines. For Helm 3 it leaves out the flag that the manual says to.
const prelude = `
[[ $("$HELM" version --short) == v3* ]] && unknown=--force-conflicts || unknown=--wait
helm() {
  local args=()
  for arg; do [[ $arg == --wait || $arg == "$unknown" ]] || args+=("$arg"); done
  [[ $1 != uninstall ]] || args+=(--no-hooks)
  "$HELM" "${args[@]}"; ${after_helm-}
}
kubectl() {
  case " $* " in
    " berth "*) ;;
    *" wait "*condition*/*) command kubectl get $(grep -oE -e '-n [a-z-]+| [a-z]+/[a-z0-9-]+' <<<"$*") ;;
    *) command kubectl "$@" ;;
  esac
}
`

// shell returns a function that runs a script against an API server of its own, in a folder that has the charts.
func shell(t *testing.T) func(script string) string {
	path := filepath.Join(tool.Conda(t, "kubectl", "kubernetes-client=1.34.3"), "bin") + ":" + os.Getenv("PATH")
	helm, err := tool.Path("helm")
	require.NoError(t, err)
	env, dir := &envtest.Environment{}, t.TempDir()
	require.NoError(t, testenv.Start(env))
	t.Cleanup(func() { assert.NoError(t, env.Stop()) })
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, env.KubeConfig, 0o600))
	for _, folder := range []string{"charts", "config", "test"} {
		require.NoError(t, os.Symlink(filepath.Join(tool.Root(), folder), filepath.Join(dir, folder)))
	}
	return func(script string) string {
		t.Helper()
		var stderr strings.Builder
		bash := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", prelude+script)
		bash.Dir, bash.Stderr, bash.Env = dir, &stderr, slices.Concat(goVariables(),
			[]string{"HOME=" + dir, "PATH=" + path, "HELM=" + helm, "ROOT=" + tool.Root(), "KUBECONFIG=" + kubeconfig})
		out, err := bash.Output()
		require.NoError(t, err, "%s\n%s%s", script, out, &stderr)
		return string(out)
	}
}

func goVariables() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "GO") })
}

// TestTheManualsInstallationsRun runs each page's commands in order, with a real Helm, kubectl and API server.
func TestTheManualsInstallationsRun(t *testing.T) {
	t.Parallel()
	run, adapt := shell(t), builder(t)
	run(`kubectl apply --server-side -f config/crd; kubectl wait --for condition=Established crds --all; kubectl create namespace kserve`)
	ran := 0
	for _, page := range manual.Pages(t) {
		commands := page.Commands(t, manual.Installation)
		if len(commands) == 0 {
			continue
		}
		run(needs[page])
		for _, example := range page.Blocks(t, "yaml") {
			run("kubectl apply -f - <<'END'\n" + example + "END")
		}
		for _, block := range commands {
			if slices.ContainsFunc(alternatives, func(start string) bool { return strings.Contains(block, start) }) {
				run(uninstall)
			}
			// No manager runs, so its webhooks would refuse everything.
			run("after_helm='" + removeWebhooks + "'\n" + adapt(block))
			ran++
		}
		run(uninstall)
	}
	assert.Greater(t, ran, 12)
	assert.Equal(t, "models-s3", run("kubectl -n team-a get serviceaccount models -o jsonpath={.secrets[0].name}"))
	assert.Empty(t, run("kubectl get deployments,daemonsets,jobs -A -o name"))
}

// builder returns a function that lets a block call make. A build of every image is too slow for `make test`, in which
// make only plans. In `make neighbours` it builds, and pushes to a registry on loopback.
func builder(t *testing.T) func(block string) string {
	if os.Getenv("BERTH_TEST_NEIGHBOURS") != "1" {
		return func(block string) string {
			return `make() { command make --dry-run -C "$ROOT" "$@" >/dev/null; }` + "\n" + distFile.ReplaceAllString(block, "")
		}
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	// Go must find the caches of the real home.
	define := fmt.Sprintf(`make() { HOME=%q DIST=$PWD/dist command make -C "$ROOT" "$@"; }`, os.Getenv("HOME"))
	return func(block string) string {
		return define + "\n" + strings.ReplaceAll(block, "registry.example.com", server.Listener.Addr().String())
	}
}

var distFile = regexp.MustCompile(`(?m)^kubectl apply -f dist/.*`)

const (
	removeWebhooks = "kubectl delete mutatingwebhookconfigurations,validatingwebhookconfigurations --all"
	uninstall      = `for namespace in kserve team-a; do for release in $(helm list -q -n $namespace); do helm uninstall -n $namespace "$release"; done; done
if [[ -e dist/berth.yaml ]]; then # These labels select all but the namespace.
  for label in app.kubernetes.io/part-of berth.serving.kserve.io/built-in; do kubectl delete -f dist/berth.yaml -l $label --ignore-not-found; done
fi
rm -rf dist`
)

// alternatives are the ways to install that a reader takes in place of an earlier one on the page.
var alternatives = []string{"--install isvc-manager ", "make dist ", "helm install team-a ", "--skip-crds --set $images"}

// needs has what a page takes for granted.
var needs = map[manual.Page]string{
	"gateway-operations.md": "helm install llm-gateway charts/llm-gateway -n kserve --skip-crds",
	"localmodel.md":         "kubectl apply -f test/testdata/localmodel.yaml",
}
