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
	"github.com/berth-serving/berth/internal/testing/manual"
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
	require.Contains(t, runCommands(t, dir, "source bin/demo.env; kubectl berth predict tiny -n berth-demo --prompt Hello"), "tiny model")
	for _, page := range []manual.Page{"tutorial-serve.md", "tutorial-share.md"} {
		t.Run(string(page), func(t *testing.T) {
			t.Parallel()
			// The demo has run already, so make does nothing.
			printed := runCommands(t, dir, "make() { :; }\n"+strings.Join(page.Commands(t, manual.OwnTest), ""))
			for _, sample := range page.Blocks(t, "text") {
				require.Regexp(t, outputPattern(sample), printed)
			}
		})
	}
}

// runCommands stops at the first command that fails, and then ends the background jobs.
func runCommands(t *testing.T, dir, script string) string {
	const endJobs = "trap 'for job in $(jobs -p); do kill -- -$job || kill $job; done 2>/dev/null || true' EXIT\n"
	ctx, cancel := context.WithTimeout(t.Context(), 2*kube.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", endJobs+script)
	kubectl, err := env.Cluster.Kubectl()
	require.NoError(t, err)
	shell.Dir, shell.WaitDelay = dir, 10*time.Second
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
