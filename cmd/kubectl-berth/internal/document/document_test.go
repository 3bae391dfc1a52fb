package document

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/testing/property"
)

func load(text string) ([]Document, error) { return Load([]string{"-"}, strings.NewReader(text)) }

func TestEveryWayToSaveObjectsReadsTheSame(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var want []any
		for _, value := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "1", "é", "x\n---\ny\n", "# z", "{}"}), 1, 4).Draw(t, "values") {
			want = append(want, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"k": value}})
		}
		parts := rapid.SampledFrom([][]any{want, {want}, {map[string]any{"kind": "List", "items": want}}}).Draw(t, "grouping")
		asJSON, text := rapid.Bool().Draw(t, "json"), ""
		for _, part := range parts {
			if data, _ := json.MarshalIndent(part, "", "\t"); asJSON {
				text += string(data) + "\n"
			} else {
				data, _ = yaml.Marshal(part)
				text += rapid.SampledFrom([]string{"---\n", "--- # note\n", "---\n# empty\n---  \n\n"}).Draw(t, "separator") + string(data)
			}
		}
		text = strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline"))
		switch rapid.IntRange(0, 2).Draw(t, "encoding") {
		case 1:
			text = "\ufeff" + text
		case 2:
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		}
		docs, err := load(text)
		require.NoError(t, err)
		var got []any
		for _, doc := range docs {
			got = append(got, doc.Object)
		}
		assert.Equal(t, want, got)
	})
}

func TestAMistakeNamesItsLine(t *testing.T) {
	const good = "apiVersion: v1\nkind: Secret\n---\n"
	for text, want := range map[string]string{
		good + "# note\nkind: Secret\n":     "stdin:5: apiVersion: Required value",
		good + "kind: Secret\n\tdata: {}\n": "stdin: yaml: line 5:",
		good + "just words\n":               "stdin:4: this is not a Kubernetes object",
		"# nothing\n":                       "holds no object",
		strings.Repeat("#", maxSize+1):      "larger than the limit of 32 MiB",
	} {
		_, err := load(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFolderGivesItsManifests(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.YAML", "b.json", "README.md"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, `{"apiVersion": "v1", "kind": %q}`, name), 0o600))
	}
	docs, err := Load([]string{dir + "/"}, nil)
	require.NoError(t, err)
	require.Len(t, docs, 2)
	assert.Equal(t, filepath.Join(dir, "b.json")+":1", docs[1].Place)
}
