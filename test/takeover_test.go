package berth_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// prelude leaves out what needs pods, and the flag that Helm 3 neither has nor needs.
const prelude = `
[[ $("$HELM" version --short) == v3* ]] && unknown=--force-conflicts || unknown=--wait
helm() { local args=(); for arg; do [[ $arg == --wait || $arg == "$unknown" ]] || args+=("$arg"); done; "$HELM" "${args[@]}"; }
kubectl() { [[ $1 == berth ]] || command kubectl "$@"; }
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
	for _, folder := range []string{"charts", "test"} {
		require.NoError(t, os.Symlink(filepath.Join(tool.Root(), folder), filepath.Join(dir, folder)))
	}
	return func(script string) string {
		t.Helper()
		var stderr strings.Builder
		bash := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", prelude+script)
		bash.Dir, bash.Stderr, bash.Env = dir, &stderr, []string{"HOME=" + dir, "PATH=" + path, "HELM=" + helm, "KUBECONFIG=" + kubeconfig}
		out, err := bash.Output()
		require.NoError(t, err, "%s\n%s%s", script, out, &stderr)
		return string(out)
	}
}

// TestTheTakeoverGuideLeadsThereAndBack runs the page's own commands. No manager runs, so every webhook refuses.
func TestTheTakeoverGuideLeadsThereAndBack(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("docs/takeover.md")
	require.NoError(t, err)
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, steps, 6)
	const (
		installKServe = "for part in crd runtime-configs resources; do helm upgrade --install kserve-$part test/testdata/kserve -n kserve --create-namespace; done"
		identities    = "kubectl get crds -o custom-columns=:.metadata.uid"
		state         = `kubectl -n kserve get crds,configmaps,clusterstoragecontainers,deployments,services,clusterservingruntimes,llminferenceserviceconfigs,\
mutatingwebhookconfigurations,validatingwebhookconfigurations -l kserve \
-o custom-columns=:.metadata.name,:.metadata.labels,:.metadata.annotations,:.spec,:.data,:.webhooks`
	)
	run := shell(t)
	run(installKServe)
	before, uids := run(state), run(identities)

	run(steps[0][1] + steps[1][1])
	// As the managers would.
	run("kubectl apply --server-side --force-conflicts --field-manager=helm -f charts/runtimes/crds -f charts/llmisvc-manager/crds/llminferenceserviceconfigs*")
	run(steps[2][1] + steps[3][1] + steps[4][1])
	assert.Equal(t, "berth\n", run("helm list -n kserve -q"))
	assert.Empty(t, run("kubectl -n kserve get clusterservingruntimes,llminferenceserviceconfigs -l app.kubernetes.io/managed-by!=Helm -o name"))
	assert.Contains(t, run("kubectl get validatingwebhookconfigurations"), "modelmesh-")
	assert.NotContains(t, run("kubectl -n kserve get clusterservingruntimes,llminferenceserviceconfigs -o yaml"), "OF_KSERVE")
	run(`kubectl delete clusterstoragecontainer default; kubectl -n kserve patch configmap inferenceservice-config -p '{"data": {"agent": "{}"}}'`)

	run(steps[5][1])
	assert.Equal(t, strings.Fields(before), strings.Fields(run(state)))
	assert.Equal(t, uids, run(identities))
	assert.Empty(t, run("kubectl get all,clusterroles,validatingadmissionpolicies,mutatingwebhookconfigurations,validatingwebhookconfigurations -A -l app.kubernetes.io/part-of=berth -o name"))
	run("kubectl delete validatingwebhookconfigurations --all; " + installKServe) // Helm knows KServe again, and meets no conflict.
}
