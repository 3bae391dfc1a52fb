// Package digest makes the short hashes that Berth stores on objects. A changed result restarts
// models, so the algorithms are fixed.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Bytes returns 16 hexadecimal digits.
func Bytes(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// JSON hashes v's JSON. A new field leaves the result as it is only if it has omitempty.
func JSON(v any) (string, error) {
	data, err := json.Marshal(v)
	return Bytes(data), err
}
