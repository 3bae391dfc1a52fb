package graph_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/berth-serving/berth/internal/contract/graph"
)

func FuzzCondition(f *testing.F) {
	for _, text := range []string{"a.b", `[@this].#(predictions.0=="dog")`, "instances.#(age>10)", `a\.b|0`, `{"x":a}`, "a==1", "$.a", `#(a=="\")`} {
		f.Add(text, `{"a":{"b":1},"predictions":["dog"],"instances":[{"age":11}]}`)
	}
	f.Fuzz(func(t *testing.T, text, document string) {
		if len(text) > 80 { // A long path can double its result at each step.
			return
		}
		if condition, err := graph.ParseCondition(text); err == nil {
			again, err := graph.ParseCondition(string(condition))
			require.NoError(t, err)
			require.Equal(t, condition, again)
			for _, unbalanced := range []string{"(" + text, string(condition) + ")", string(condition) + `"`} {
				_, err := graph.ParseCondition(unbalanced)
				require.Error(t, err, unbalanced)
			}
			if json.Valid([]byte(document)) {
				require.Equal(t, gjson.Get(document, string(condition)).Exists() && condition != "", condition.Matches([]byte(document)))
			}
		}
		if key := strings.TrimSpace(text); key != "" && utf8.ValidString(key) {
			// Any field can be named, once it is escaped.
			condition, err := graph.ParseCondition(gjson.Escape(key))
			require.NoError(t, err)
			object, err := json.Marshal(map[string]int{key: 1})
			require.NoError(t, err)
			require.True(t, condition.Matches(object))
			require.False(t, condition.Matches([]byte("{}")))
		}
	})
}
