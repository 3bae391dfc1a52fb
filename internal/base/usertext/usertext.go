// Package usertext reads text as people's editors and shells save it.
package usertext

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file without its byte order mark, and in UTF-8 if the mark announces UTF-16, as
// Windows PowerShell writes it. A file without a mark stays as it is, so it may be binary.
func Decode(data []byte) []byte {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data
	}
	return decoded
}

// Trim returns a value without the white space around it, and without byte order marks. A mark can
// be in the middle, where Kubernetes has put a Secret's value into another variable.
func Trim(value string) string {
	return strings.TrimSpace(strings.ReplaceAll(value, "\uFEFF", ""))
}
