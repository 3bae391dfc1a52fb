package berth_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// prelude adapts the commands that need pods or would take minutes. One that waits for an object, or forwards a
// port to it, must still name one that exists. The plugin's own tests parse its command lines.
// For Helm 3 it leaves out the flag that the manual says to.
const prelude = `
[[ $("$HELM" version --short) == v3* ]] && unknown=--force-conflicts || unknown=--wait
helm() { local args=(); for arg; do [[ $arg == --wait || $arg == "$unknown" ]] || args+=("$arg"); done; "$HELM" "${args[@]}"; ${after_helm-}; }
kubectl() {
  case " $* " in
    " berth "*) ;;
    *" wait "*condition*/* | *" port-forward "*)
      command kubectl get $(grep -oE -e '-n [a-z-]+| [a-z]+/[a-z0-9-]+' <<<"$*") ;;
    *) command kubectl "$@" ;;
  esac
}
make() { command make --dry-run -C "$ROOT" "$@" >/dev/null; }
curl() { :; }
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
		bash.Dir, bash.Stderr, bash.Env = dir, &stderr, []string{"HOME=" + dir, "PATH=" + path, "HELM=" + helm, "ROOT=" + tool.Root(), "KUBECONFIG=" + kubeconfig}
		out, err := bash.Output()
		require.NoError(t, err, "%s\n%s%s", script, out, &stderr)
		return string(out)
	}
}

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	yamlBlock  = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
	// elsewhere matches the commands that other tests run, or that need the internet.
	elsewhere = regexp.MustCompile(`\bgo (run|test|install) |\b(pip|oras|krew|model_signing|cosign|sigstore) | dist/|team\.yaml`)
)

// pagesWithTheirOwnTest run on a real cluster, or need KServe's objects.
var pagesWithTheirOwnTest = []string{"tutorial-serve.md", "tutorial-share.md", "takeover.md"}

// TestTheManualsCommandsRun runs each page's commands in order, with a real Helm, kubectl and API server.
// The page's examples exist, as files and as objects, and so does a service named iris and one named qwen.
func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	run := shell(t)
	run(`kubectl apply --server-side -f config/crd; kubectl wait --for condition=Established crds --all; kubectl create namespace kserve
for node in gpu-1 gpu-2; do kubectl create -f - <<<"{apiVersion: v1, kind: Node, metadata: {name: $node}}"; done`)
	for name, page := range map[string]string{"iris": "inferenceservice.md", "qwen": "llminferenceservice.md"} {
		run("cat >" + name + ".yaml <<'END'\n" + blocksOf(t, yamlBlock, page)[0] + "END\nkubectl apply -f " + name + ".yaml")
	}
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	ran := 0
	for _, page := range pages {
		page = filepath.Base(page)
		commands := slices.DeleteFunc(blocksOf(t, shellBlock, page), elsewhere.MatchString)
		if len(commands) == 0 || slices.Contains(pagesWithTheirOwnTest, page) {
			continue
		}
		run(needs[page])
		for _, example := range blocksOf(t, yamlBlock, page) {
			run("kubectl apply -f - <<'END'\n" + example + "END")
		}
		for _, block := range commands {
			if slices.ContainsFunc(alternatives, func(start string) bool { return strings.Contains(block, start) }) {
				run(uninstall)
			}
			// No manager runs, so its webhooks would refuse everything.
			run("after_helm='" + removeWebhooks + "'\n" + block)
			ran++
		}
		run(uninstall)
	}
	assert.Greater(t, ran, 20)
}

const (
	removeWebhooks = "kubectl delete mutatingwebhookconfigurations,validatingwebhookconfigurations --all"
	uninstall      = `for namespace in kserve team-a; do for release in $(helm list -q -n $namespace); do helm uninstall --no-hooks -n $namespace "$release"; done; done`
)

// alternatives are the other ways to install than the chart berth, which a reader takes in its place.
var alternatives = []string{"--install isvc-manager ", "helm install team-a "}

// needs has what a page takes for granted.
var needs = map[string]string{
	"gateway-operations.md": "helm install llm-gateway charts/llm-gateway -n kserve --skip-crds",
	"localmodel.md":         "kubectl create namespace team-a --dry-run=client -o yaml | kubectl apply -f -; sed 's/name: iris/name: qwen/' iris.yaml | kubectl apply -f -",
}

func blocksOf(t *testing.T, fence *regexp.Regexp, page string) (blocks []string) {
	text, err := os.ReadFile("docs/" + page)
	require.NoError(t, err)
	for _, match := range fence.FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}
