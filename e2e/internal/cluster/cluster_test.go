package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func setRequested(t *testing.T, asked choice) {
	t.Setenv("BERTH_PROVIDER", asked.Provider)
	t.Setenv("BERTH_CONTEXT", asked.Context)
	t.Setenv("BERTH_REGISTRY", asked.Registry)
}

func TestChoice(t *testing.T) {
	works := func(context.Context) error { return nil }
	fails := func(context.Context) error { return errors.New("install something") }
	both := []candidate{{providerKind, works}, {providerNamespaces, works}}
	noDocker := []candidate{{providerKind, fails}, {providerNamespaces, works}}
	neither := []candidate{{providerKind, fails}, {providerNamespaces, fails}}

	for name, tc := range map[string]struct {
		asked      choice
		candidates []candidate
		want       choice
		wantErr    string
	}{
		"kind comes first":   {candidates: both, want: choice{Provider: providerKind}},
		"then namespaces":    {candidates: noDocker, want: choice{Provider: providerNamespaces}},
		"nothing can run":    {candidates: neither, wantErr: "kind: install something\n  namespaces: install something\n  existing: set BERTH_CONTEXT"},
		"a named provider":   {asked: choice{Provider: providerNamespaces}, candidates: both, want: choice{Provider: providerNamespaces}},
		"gets no substitute": {asked: choice{Provider: providerKind}, candidates: noDocker, wantErr: "kind: install something"},
		"unknown provider":   {asked: choice{Provider: "minikube"}, wantErr: "use kind, namespaces or existing"},
		"a named cluster": {asked: choice{Context: "lab", Registry: "registry.example.com/team/"}, candidates: both,
			want: choice{Provider: providerExisting, Context: "lab", Registry: "registry.example.com/team"}},
		"never the current context": {asked: choice{Provider: providerExisting, Registry: "registry.example.com"}, wantErr: "set both BERTH_CONTEXT"},
		"no registry":               {asked: choice{Context: "lab"}, wantErr: "set both BERTH_CONTEXT"},
		"registry without a host":   {asked: choice{Context: "lab", Registry: "team"}, wantErr: "BERTH_REGISTRY should look like"},
		"contradiction":             {asked: choice{Provider: providerKind, Context: "lab"}, wantErr: "makes its own cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			setRequested(t, tc.asked)
			got, err := requested()
			if err == nil {
				got, err = resolve(t.Context(), got, tc.candidates)
			}
			if tc.wantErr != "" {
				require.ErrorContains(t, err, tc.wantErr)
				return
			}
			require.NoError(t, err)
			require.Equal(t, tc.want, got)
		})
	}
}

func TestLaterProcessRemovesFailedStart(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("BERTH_CACHE", cache)
	t.Setenv("KUBECONFIG", filepath.Join(cache, "absent"))
	open := func() *Cluster {
		c, err := Open(Demo, t.Logf)
		require.NoError(t, err)
		return c
	}
	earlier := open()

	setRequested(t, choice{Context: "lab", Registry: "registry.example.com"})
	require.ErrorContains(t, open().Up(t.Context()), `no context "lab"`)
	require.True(t, open().Exists())

	setRequested(t, choice{Provider: providerKind})
	require.ErrorContains(t, open().Up(t.Context()), "demo-down")

	require.NoError(t, earlier.Down(t.Context()))
	left, err := os.ReadDir(filepath.Join(cache, "clusters"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestOneCommandAtATime(t *testing.T) {
	t.Setenv("BERTH_CACHE", t.TempDir())
	c, err := Open(Demo, t.Logf)
	require.NoError(t, err)
	nothing := func() error { return nil }

	require.ErrorContains(t, c.WhileLocked(func() error { return c.WhileLocked(nothing) }), "another command is using")
	require.NoError(t, c.WhileLocked(nothing))
}
