package fault

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	userInfo = regexp.MustCompile(`://[^/\s]*@`)
	query    = regexp.MustCompile(`(://[^\s?"]*)\?[^\s"]*[^\s":,.)]`)
)

// A shorter secret is not redacted. It would match ordinary words, and the gaps would reveal it.
const minSecret = 8

// Redact makes text fit for a log: one line, without the given secrets, and
// without the user information and query string of any URL. Messages are
// written without those to begin with; this catches what servers and
// libraries echo.
func Redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if len(secret) >= minSecret {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	text = userInfo.ReplaceAllString(text, "://")
	text = query.ReplaceAllString(text, "$1")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}
