package env

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// read returns what each way of reading a setting makes of value.
func read(t *testing.T, value string) []any {
	v := Vars{"X": value}
	list, listErr := v.List("X")
	object, objectErr := v.Object("X")
	header, headerErr := v.Header("X")
	number, numberErr := v.Int(1, 9, "X")
	seconds, secondsErr := v.Seconds(1, "X")
	on, onErr := v.Bool("X", false)
	errs := []error{listErr, objectErr, headerErr, numberErr, secondsErr, onErr}
	for _, err := range errs {
		if err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
			require.True(t, strings.HasPrefix(err.Error(), "X "), "an error names its setting")
		}
	}
	require.True(t, numberErr != nil || (number >= 1 && number <= 9))
	require.True(t, secondsErr != nil || seconds > 0)
	require.NotContains(t, list, "")
	for name := range header {
		require.False(t, strings.ContainsAny(name+header.Get(name), "\r\n\x00"))
	}
	if text, err := json.Marshal(list); listErr == nil && err == nil && !strings.Contains(string(text), `\ufffd`) && !strings.Contains(string(text), "\uFEFF") {
		again, err := Vars{"X": string(text)}.List("X")
		require.NoError(t, err)
		require.ElementsMatch(t, list, again)
	}
	return []any{list, object, header, number, seconds, on, errs}
}

func FuzzSetting(f *testing.F) {
	for _, value := range []string{"", "*.bin, [a-z]*", `["a", " b"]`, `{"Authorization": "Bearer x", "n": 1}`, `"3"`, "1.5", "On", "['a']"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		require.Equal(t, read(t, value), read(t, "\uFEFF"+value+"\r\n"), "a Windows editor changes nothing")
	})
}
