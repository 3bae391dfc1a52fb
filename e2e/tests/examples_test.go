//go:build e2e

package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/internal/testing/manual"
)

// TestEveryExampleApplies takes each through all of admission. It stores none, since their models do not exist.
func TestEveryExampleApplies(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t)
	f.needEveryKind()
	examples := map[string][]string{}
	for _, page := range manual.Pages(t) {
		examples[string(page)] = page.Blocks(t, "yaml")
	}
	samples, err := filepath.Glob(env.Cluster.Source.Path("config/samples/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, samples)
	for _, file := range samples {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		examples[file] = []string{string(text)}
	}
	applied := 0
	for file, blocks := range examples {
		for _, block := range blocks {
			objects, err := kube.Decode([]byte(block))
			assert.NoError(t, err, "each example in %s must be whole objects", file)
			for _, object := range objects {
				object.SetNamespace(f.namespace)
				err := env.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict"))
				assert.NoError(t, client.IgnoreAlreadyExists(err), "%s %s in %s", object.GetKind(), object.GetName(), file)
				applied++
			}
		}
	}
	require.Greater(t, applied, 20)
}
