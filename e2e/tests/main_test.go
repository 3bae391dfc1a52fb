//go:build e2e

// Package tests runs Berth, installed from its charts, on a real cluster. See docs/testing.md.
package tests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/berth-serving/berth/e2e/examples/iris"
	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/progress"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// supervisedVariable marks the child process that runs the tests.
const supervisedVariable = "BERTH_E2E_SUPERVISED"

var (
	// env is the cluster that all tests share.
	env *stack.Stack
	// quiz is the model that most of them serve.
	quiz iris.Quiz
	// scratch is a folder that lasts for the whole run.
	scratch string
)

func TestMain(m *testing.M) {
	c, err := cluster.Open(cluster.Tests, progress.To(os.Stdout))
	switch {
	case err != nil:
	case os.Getenv(supervisedVariable) != "":
		err = runTests(m, c)
	default:
		err = c.WhileLocked(func() error { return supervise(c) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// supervise runs this program again and removes the cluster afterwards. A panic or a timeout ends a
// test process without running its deferred calls, so it cannot clean up after itself.
func supervise(c *cluster.Cluster) error {
	ctx, stop := cluster.UntilInterrupted()
	defer stop()

	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Env = append(child.Environ(), supervisedVariable+"=1")
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err = child.Run(); err != nil {
		err = fmt.Errorf("the end-to-end tests did not pass: %w", err)
	}
	if cluster.Keep() {
		c.Report("Keeping the cluster, whose kubeconfig is %s", c.Kubeconfig())
		return err
	}
	return errors.Join(err, c.Down(ctx))
}

func runTests(m *testing.M, c *cluster.Cluster) (err error) {
	// The tests mostly wait for pods, so the default of one for each core is too few. m.Run parses
	// the command line later, so -parallel still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "berth-e2e"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx := context.Background()
	if quiz, err = iris.NewQuiz(); err != nil {
		return err
	}
	// Each test installs what it needs of Berth, since some start from a cluster without it.
	if env, err = stack.StartWith(ctx, c, os.Stdout, func(s *stack.Stack, ctx context.Context) error { return s.Configure(ctx, stack.Settings{}) }); err != nil {
		return err
	}
	if m.Run() != 0 {
		err = errors.New("some tests failed")
	}
	// This comes last so that it covers everything that the tests made the manager do.
	return errors.Join(err, checkManagerPermissions(ctx))
}
