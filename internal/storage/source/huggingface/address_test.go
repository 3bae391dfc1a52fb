package huggingface

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/testing/property"
)

func TestEachFormHasItsMeaning(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		revision := rapid.StringMatching(`\w[\w.-]{0,4}(/\w{1,3}){0,3}`).Draw(t, "revision")
		path := rapid.StringMatching(`(\w[\w .é]{0,4}/){0,3}\w[\w:%?#]{0,4}\.gguf`).Draw(t, "path")
		readings := func(rest string) []reading {
			a, err := Parse("org/name" + rest)
			require.NoError(t, err)
			require.Equal(t, "org/name", a.repo)
			return a.readings
		}
		require.Equal(t, reading{revision: revision}, readings(":" + revision)[0])
		require.Equal(t, []reading{{revision, path}}, readings("/"+path+":"+revision))
		require.Contains(t, readings(":"+revision+"/"+path), reading{revision, path})
		if !strings.Contains(path, ":") {
			require.Equal(t, []reading{{"main", path}}, readings("/"+path+"/"))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"o/n", "o/n:refs/pr/1/a b.gguf", "o/n/d/a:b:v1", "o/n/../x", "o/n:"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Parse(text)
		if err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
			return
		}
		require.NotEmpty(t, a.readings)
		require.LessOrEqual(t, len(a.readings), maxRevisionDepth+1)
		for _, r := range a.readings {
			whole := strings.TrimSuffix(a.repo+"/"+r.revision+"/"+r.path, "/")
			require.True(t, fs.ValidPath(strings.ToValidUTF8(whole, "?")), whole)
		}
	})
}
