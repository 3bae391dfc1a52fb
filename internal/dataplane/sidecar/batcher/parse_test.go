package batcher

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// decode reads JSON with encoding/json, which is the reference here, and keeps numbers as text.
func decode(t *testing.T, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value), text)
	return value
}

// FuzzBatch joins two requests, has a server echo the rows, and checks that each caller gets its own.
func FuzzBatch(f *testing.F) {
	f.Add(`{"instances":[[1,2],{"a":"]\","}],"parameters":{"k":1}}`, ` { "instances" : [ 1e400 , null, true ] } `)
	f.Add(`{"instances":[NaN,-Infinity,"NaN"],"instances":[[Infinity]]}`, `{"inst\u0061nces":["\\"],"a":1,"a":2}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		hold := httpbody.NewBudget(1 << 30).NewHold()
		var bodies []body
		for _, text := range []string{first, second} {
			b, err := parseBody(t.Context(), hold, []byte(text))
			if json.Valid([]byte(text)) {
				object, _ := decode(t, text).(map[string]any)
				rows, _ := object["instances"].([]any)
				require.Equal(t, len(rows) > 0, err == nil, err)
				if err == nil {
					require.Equal(t, len(rows), b.rows)
					require.Equal(t, object, decode(t, strings.Join(join([]body{b}), "")))
					requireSameFingerprint(t, hold, b, text)
				}
			}
			if err != nil {
				return
			}
			bodies = append(bodies, b)
		}
		reply := []byte(`{"predictions":[` + bodies[0].instances + "," + bodies[1].instances + "]}")
		for _, text := range [][]byte{[]byte(strings.Join(join(bodies), "")), reply} {
			valid, err := hold.ValidJSON(t.Context(), text)
			require.True(t, valid, "%s: %v", text, err)
		}
		parts, err := splitReply(reply, bodies)
		require.NoError(t, err)
		require.Equal(t, []string{strings.TrimSpace(bodies[0].instances), strings.TrimSpace(bodies[1].instances)}, parts)
		_, err = splitReply(reply, bodies[:1])
		require.Error(t, err, "there are more predictions than instances")
	})
}

func requireSameFingerprint(t *testing.T, hold *httpbody.Hold, b body, text string) {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, []byte(text)))
	other, err := parseBody(t.Context(), hold, compact.Bytes())
	require.NoError(t, err)
	want, err := b.fingerprint(t.Context(), hold)
	require.NoError(t, err)
	got, err := other.fingerprint(t.Context(), hold)
	require.NoError(t, err)
	require.Equal(t, want, got)
}
