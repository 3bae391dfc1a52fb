//go:build e2e

package tests

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/e2e/internal/demo"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	outputBlock = regexp.MustCompile("(?ms)^```text\n(.*?)^```")
)

// TestTheTutorialsRunAsTyped runs the demo on the tests' cluster, and then each page's commands in one shell.
func TestTheTutorialsRunAsTyped(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := newFixture(t)
	f.needActivator()
	f.needEveryKind()
	t.Cleanup(func() {
		_, err := env.Kubectl(context.WithoutCancel(t.Context()), "delete", "namespace", "berth-demo", "search", "support", "--ignore-not-found", "--wait=false")
		require.NoError(t, err)
	})
	require.NoError(t, demo.On(t.Context(), env, t.Output(), filepath.Join(dir, demo.ShellFile)))
	require.Contains(t, runCommands(t, dir, "```sh\nsource bin/demo.env; kubectl berth predict tiny -n berth-demo --prompt Hello\n```"), "tiny model")
	for _, name := range []string{"tutorial-serve.md", "tutorial-share.md"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			page, err := os.ReadFile(env.Cluster.Source.Path("docs/" + name))
			require.NoError(t, err)
			printed := runCommands(t, dir, string(page))
			for _, block := range outputBlock.FindAllSubmatch(page, -1) {
				require.Regexp(t, outputPattern(string(block[1])), printed)
			}
		})
	}
}

// runCommands stops at the first command that fails. The demo has run already, so make does nothing.
func runCommands(t *testing.T, dir string, page string) string {
	script := "make() { :; }\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
	for _, block := range shellBlock.FindAllStringSubmatch(page, -1) {
		script += block[1]
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*kube.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	kubectl, err := env.Cluster.Kubectl()
	require.NoError(t, err)
	shell.Dir, shell.WaitDelay = dir, time.Second
	shell.Env = []string{"HOME=" + dir, "PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + env.Cluster.Kubeconfig()}
	printed, err := shell.CombinedOutput()
	t.Logf("%s", printed)
	require.NoError(t, err)
	return string(printed)
}

// outputPattern matches a page's sample of output, with any spacing and any numbers. Three dots stand for any text.
func outputPattern(sample string) string {
	pattern := regexp.QuoteMeta(strings.Join(strings.Fields(sample), " "))
	pattern = regexp.MustCompile(`\d+`).ReplaceAllLiteralString(pattern, `\d+`)
	return "(?s)" + strings.ReplaceAll(regexp.MustCompile(` ?(\\\.){3} ?`).ReplaceAllString(pattern, ".*"), " ", `\s+`)
}
