package httpbody

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"unsafe"

	"github.com/tidwall/gjson"
)

// nonFinite are the numbers that Python writes though JSON has none.
var nonFinite = [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// ValidJSON reports whether data is JSON, in which NaN and Infinity count as numbers. It also bounds
// the depth, which GJSON relies on.
func (h *Hold) ValidJSON(ctx context.Context, data []byte) (bool, error) {
	if json.Valid(data) {
		return true, nil
	}
	if !slices.ContainsFunc(nonFinite, func(word []byte) bool { return bytes.Contains(data, word) }) {
		return false, nil
	}
	if err := h.Take(ctx, int64(len(data))); err != nil {
		return false, err
	}
	defer h.Return(int64(len(data)))
	return json.Valid(maskNonFinite(data)), nil
}

// maskNonFinite returns a copy in which each NaN or Infinity outside a string is an empty array. An array
// is valid in the same places as a number, and unlike a digit it cannot merge with the text beside it.
func maskNonFinite(data []byte) []byte {
	masked, inString := make([]byte, 0, len(data)), false
	for len(data) > 0 {
		text, n := data[:1], 1
		switch c := data[0]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\' && len(data) > 1:
			text, n = data[:2], 2
		case !inString && (c == 'N' || c == 'I' || c == '-'):
			if i := slices.IndexFunc(nonFinite, func(word []byte) bool { return bytes.HasPrefix(data, word) }); i >= 0 {
				text, n = []byte("[]"), len(nonFinite[i])
			}
		}
		masked, data = append(masked, text...), data[n:]
	}
	return masked
}

// ParseJSON returns valid JSON for reading in place. Its parts share data, which must not change.
func ParseJSON(data []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
}
