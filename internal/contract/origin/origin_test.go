package origin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/testing/property"
)

func TestVersionsSurviveACutAnywhere(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var all Versions
		for i := range rapid.IntRange(1, 5).Draw(t, "sources") {
			value := rapid.StringMatching(`[a-zé:/ ]{1,20}`)
			all = append(all, Source{SourceID(fmt.Sprint(i)), value.Draw(t, "version"), value.Draw(t, "uri"), value.Draw(t, "signer")})
		}
		text := all.String()
		require.Equal(t, all, ParseVersions(text))
		for i, s := range ParseVersions(text[:rapid.IntRange(0, len(text)).Draw(t, "cut")]) {
			require.Equal(t, all[i].Version, s.Version, "a version is whole or absent")
		}
	})
}

func TestWhatAPodWritesIsBounded(t *testing.T) {
	assert.Empty(t, ParseVersions("Cannot download s3://b/m: not found."))
	assert.Empty(t, Versions{{ID: SourceID("a"), Version: "1\nsigner " + SourceID("a") + " forged"}}.String())
	var many Versions
	for i := range 2 * MaxSources {
		many = append(many, Source{ID: SourceID(fmt.Sprint(i)), Version: "1", URI: Shorten(strings.Repeat("é", 200))})
	}
	assert.Equal(t, many[:MaxSources], ParseVersions(many.String()))
}

func TestARuleNamesItsBadField(t *testing.T) {
	for phrase, signer := range map[string]Signer{
		"[0].key must be":                 {Key: "-----BEGIN PUBLIC KEY-----"},
		"[0].certificate.roots holds no":  {Roots: "x"},
		"[0].keyless needs":               {Issuer: "i"},
		"[0].keyless.identityPattern is":  {Issuer: "i", IdentityPattern: "a)|(b"},
		"spec.trustedRoot is not JSON; a": {Issuer: "i", Identity: "me"},
	} {
		assert.ErrorContains(t, Rule{Signers: []Signer{signer}}.Validate(), phrase)
	}
}
