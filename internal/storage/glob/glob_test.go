package glob

import (
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/testing/property"
)

var cases = []struct {
	pattern, name string
	match         bool
}{
	{"*.json", "a/b/config.json", true},
	{"*.json", "config.JSON", false},
	{"*.json", "config.json.bak", false},
	{"config.json", "a/config.json", false},
	{"onnx/", "onnx/a/b", true},
	{"a?b", "a/b", true},
	{"?", "é", true},
	{"*", "a\nb", true},
	{"[a-c]", "b", true},
	{"[!a-c]", "b", false},
	{"[^a]", "^", true},
	{"[]]", "]", true},
	{"[!]]", "a", true},
	{"[a-]", "-", true},
	{"[a", "[a", true},
	{"[!]", "[!]", true},
	{`a\*`, `a\b`, true},
	{"(a|b)+", "a", false},
	{strings.Repeat("*a", 200) + "b", strings.Repeat("a", 2000), false},
}

func TestPatterns(t *testing.T) {
	for _, c := range cases {
		allow, err := NewFilter([]string{c.pattern}, nil)
		require.NoError(t, err)
		assert.Equal(t, c.match, allow.Keep(c.name), "%q on %q", c.pattern, c.name)
	}
}

func TestIgnoreWins(t *testing.T) {
	f, err := NewFilter([]string{"*.bin", "*.json"}, []string{"old/*"})
	require.NoError(t, err)
	assert.True(t, f.Keep("a.json"))
	assert.False(t, f.Keep("old/a.json"))
	assert.False(t, f.Keep("a.txt"))
}

func TestBadPatterns(t *testing.T) {
	for _, pattern := range []string{"[z-a]", strings.Repeat("[", maxPattern+1)} {
		_, err := NewFilter(nil, []string{pattern})
		assert.Equal(t, fault.Invalid, fault.KindOf(err))
	}
}

func TestAgreesWithPathMatchWithinOneFolder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`([ab.*?]|\[!?(a|ab|a-c)\]){1,5}`).Draw(t, "pattern")
		name := rapid.StringMatching(`[abc.]{0,5}`).Draw(t, "name")
		want, err := path.Match(strings.ReplaceAll(pattern, "!", "^"), name)
		require.NoError(t, err)
		f, err := NewFilter([]string{pattern}, nil)
		require.NoError(t, err)
		require.Equal(t, want, f.Keep(name))
	})
}

func FuzzFilter(f *testing.F) {
	for _, c := range cases {
		f.Add(c.pattern, c.name)
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		allow, err := NewFilter([]string{pattern}, nil)
		if err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
			return
		}
		if !strings.ContainsAny(pattern, "*?[") && !strings.HasSuffix(pattern, "/") && utf8.ValidString(pattern+"/"+name) {
			require.Equal(t, pattern == name, allow.Keep(name))
		}
		if !strings.Contains(pattern, "[") {
			require.True(t, allow.Keep(pattern))
		}
		// Without slashes, classes and escapes, path.Match means the same.
		if both := pattern + " " + name; !strings.ContainsAny(both, `/[\`) && len(both) == utf8.RuneCountInString(both) && utf8.ValidString(both) {
			want, err := path.Match(pattern, name)
			require.NoError(t, err)
			require.Equal(t, want, allow.Keep(name))
		}
		ignore, err := NewFilter(nil, []string{pattern})
		require.NoError(t, err)
		require.NotEqual(t, allow.Keep(name), ignore.Keep(name))
	})
}
