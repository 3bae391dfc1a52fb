package berth_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMakeStopsAtTheFirstModuleThatFails(t *testing.T) {
	dir := t.TempDir()
	const failsInAPIs = "#!/bin/sh\n[ \"$1\" = env ] || [ \"${PWD##*/}\" != apis ]\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), []byte(failsInAPIs), 0o700))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("MAKEFLAGS", "")
	// These are the only flags that the make of macOS gives its shell.
	require.NoError(t, exec.Command("make", ".SHELLFLAGS=-c", "vet", "MODULES=e2e").Run())
	require.Error(t, exec.Command("make", ".SHELLFLAGS=-c", "vet", "MODULES=apis e2e").Run())
}

func TestMakeNamesAMissingGo(t *testing.T) {
	program, err := exec.LookPath("make")
	require.NoError(t, err)
	bash, err := exec.LookPath("bash")
	require.NoError(t, err)
	t.Setenv("PATH", t.TempDir())
	out, err := exec.Command(program, "SHELL="+bash, "demo").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "Berth needs Go")
}
