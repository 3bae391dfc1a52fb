package modelmount

import (
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/operator/conditions"
)

// CredentialsState describes the Secrets that a service's pods download with, and reports whether there are any.
func CredentialsState(mounted ...Result) (_ conditions.State, relevant bool) {
	var used []string
	for _, m := range mounted {
		if m.AccessError != nil {
			return conditions.FromError(m.AccessError), true
		}
		if secrets := m.Access.Describe(); secrets != "" && !m.Cached && !slices.Contains(used, secrets) {
			used = append(used, secrets)
		}
	}
	return conditions.True("SecretsFound", "new pods use "+strings.Join(used, ", ")), len(used) > 0
}
