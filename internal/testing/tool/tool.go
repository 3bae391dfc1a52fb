// Package tool finds the repository, and the programs that tests need from outside it.
package tool

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the repository's root.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			break
		}
	}
	return dir
}

// Path returns what hack/tool.sh finds or fetches.
func Path(args ...string) (string, error) {
	var stderr strings.Builder
	find := exec.Command(filepath.Join(Root(), "hack", "tool.sh"), args...)
	find.Stderr = &stderr
	path, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("finding %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(path)), nil
}

// Conda returns the prefix of a conda-forge environment. Without a conda client it skips the test, except in CI.
func Conda(t testing.TB, name, spec string) string {
	t.Helper()
	installed := func(client string) bool {
		_, err := exec.LookPath(client)
		return err == nil
	}
	if !slices.ContainsFunc([]string{"micromamba", "mamba", "conda"}, installed) && os.Getenv("CI") != "true" {
		t.Skipf("this test needs %s from conda-forge: install micromamba", spec)
	}
	prefix, err := Path("conda", name, spec)
	require.NoError(t, err)
	return prefix
}
