//go:build e2e

package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/kube"
)

var yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

// TestEveryExampleApplies takes each through all of admission. It stores none, since their models do not exist.
func TestEveryExampleApplies(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t)
	f.needEveryKind()
	glob := func(pattern string) []string {
		files, err := filepath.Glob(env.Cluster.Source.Path(pattern))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		return files
	}
	applied := 0
	for _, file := range slices.Concat(glob("*.md"), glob("docs/*.md"), glob("config/samples/*.yaml")) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		blocks := yamlBlock.FindAllSubmatch(text, -1)
		if filepath.Ext(file) == ".yaml" {
			blocks = [][][]byte{{nil, text}}
		}
		for _, block := range blocks {
			objects, err := kube.Decode(block[1])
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
