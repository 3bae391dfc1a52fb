package oci

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/testing/property"
)

func TestAnAddressIsReadAsAnImagesName(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]Address{
		"ai/small":                       {"docker.io", "ai/small", "latest", ""},
		"small:v1":                       {"docker.io", "library/small", "v1", ""},
		"Example.com:5000/a/b:v1/":       {"example.com:5000", "a/b", "v1", ""},
		"example.com/model:v1@" + digest: {"example.com", "model", "", digest},
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	property.Check(t, func(t *rapid.T) {
		at, err := Parse(rapid.StringMatching(`[a-cA.:/@?%-]{0,14}`).Draw(t, "text"))
		if err == nil {
			require.NotEmpty(t, at.tag)
			require.Equal(t, path.Clean(at.repository), at.repository)
			require.False(t, strings.ContainsAny(at.registry+at.repository+at.tag, "@?%"))
		}
	})
}

func TestACredentialGoesOnlyToItsOwnRegistry(t *testing.T) {
	var keys keyring
	require.True(t, keys.add([]byte(`{"auths": {"https://index.docker.io/v1/": {"username": "hub"}, "*.example.com": {"username": "any"},
		"eu.example.com/team": {"username": "team"}, "eu.example.com:5000": {"username": "port"}, "corp.*": {"username": "corp"}}}`)))
	for location, want := range map[string]string{
		"docker.io/ai/small": "hub", "eu.example.com/team/m": "team any", "eu.example.com/teammate/m": "any", "eu.example.com:5000/m": "port",
		"a.b.example.com/m": "", "example.com/m": "", "eu.example.com.org/m": "", "corp.io:1/m": "",
	} {
		registry, repository, _ := strings.Cut(location, "/")
		var users []string
		for _, credential := range keys.find(registry, repository) {
			users = append(users, credential.Username)
		}
		assert.Equal(t, want, strings.Join(users, " "), location)
	}
}
