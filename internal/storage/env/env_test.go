package env

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/testing/property"
)

func TestList(t *testing.T) {
	for value, want := range map[string]string{
		`["*.bin", " a,b "]`: "*.bin|a,b",
		"*.bin, *.json,\r\n": "*.bin|*.json",
		"*.bin\r\n*.json":    "*.bin|*.json",
		`"*.bin"`:            "*.bin",
		"[a-z]*,[0-9]":       "[a-z]*|[0-9]",
		"[1]":                "[1]",
		"[]":                 "",
		"":                   "",
	} {
		got, err := Vars{"L": value}.List("L")
		require.NoError(t, err, value)
		assert.Equal(t, want, strings.Join(got, "|"), value)
	}
	for _, value := range []string{`['a']`, `[ "a",]`, `["a", 1]`} {
		_, err := Vars{"L": value}.List("L")
		assert.ErrorContains(t, err, "L is not a JSON array")
	}
}

func TestBothSpellingsOfAListAgree(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfN(rapid.StringMatching(`[a-z*?./]{1,6}`), 1, 5).Draw(t, "items")
		array, err := json.Marshal(items)
		require.NoError(t, err)
		for _, value := range []string{string(array), strings.Join(items, rapid.StringMatching(` ?,\s{0,2}`).Draw(t, "separator"))} {
			got, err := Vars{"L": value + "\n"}.List("L")
			require.NoError(t, err)
			require.Equal(t, items, got)
		}
	})
}

func TestSeconds(t *testing.T) {
	for value, want := range map[string]time.Duration{"": time.Hour, "15": 15 * time.Second, `"0.5"`: time.Second / 2, "2m\n": 2 * time.Minute} {
		got, err := Vars{"T": value}.Seconds(time.Hour, "T")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestHeaderCannotSmuggleAnother(t *testing.T) {
	_, err := Vars{"H": `{"A": "secret\r\nB: 2"}`}.Header("H")
	require.ErrorContains(t, err, "line break")
	assert.NotContains(t, err.Error(), "secret")
}

func TestSecrets(t *testing.T) {
	vars := Vars{"HF_TOKEN": "token\n", "AWS_SECRET_ACCESS_KEY": "key", "h-headers": `{"A": "Bearer header"}`, "AWS_REGION": "region"}
	assert.Equal(t, []string{"header", "token", "key"}, vars.Secrets())
}
