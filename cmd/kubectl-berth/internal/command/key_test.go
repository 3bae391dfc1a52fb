package command_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// newKey runs a command that must print a key, and nothing else, on standard output.
func (h *fixture) newKey(line string) string {
	out, hints := run(h.T, 0, "", h.args(line)...)
	require.Regexp(h.T, `^berth_`+h.Namespace+`_ci_\w+\n$`, out)
	assert.NotContains(h.T, hints, strings.TrimSpace(out))
	return strings.TrimSpace(out)
}

func (h *fixture) storedKey() berthv1alpha1.APIKeySpec {
	return harness.Await[berthv1alpha1.APIKey](h, "ci").Spec
}

func TestAKeyIsCreatedRotatedAndRevoked(t *testing.T) {
	h := start(t)
	contains(t, h.berth(0, "key list"), "There is no key in namespace")
	first := h.newKey("key create ci --expires-in 30d --model b --model a,b --requests-per-minute 1 --tokens-per-minute 2 " +
		"--concurrent-requests 0 --tokens-per-day 4 --tokens-per-month 5")
	spec := h.storedKey()
	assert.WithinDuration(t, time.Now().Add(30*24*time.Hour), spec.ExpiresAt.Time, time.Minute)
	assert.Equal(t, berthv1alpha1.APIKeySpec{Hash: apikey.Hash(first), ExpiresAt: spec.ExpiresAt, Models: []string{"a", "b"}, Limits: berthv1alpha1.Limits{
		RequestsPerMinute: new(int64(1)), TokensPerMinute: new(int64(2)), ConcurrentRequests: new(int64(0)), TokensPerDay: new(int64(4)), TokensPerMonth: new(int64(5)),
	}}, spec)
	contains(t, h.berth(0, "key list"), "Active", "a,b", "concurrent-requests=0")
	assert.NotContains(t, h.berth(0, "key list -A -o json"), spec.Hash)

	refused := h.berth(2, "key create ci")
	contains(t, refused, `already has a key named "ci"`)
	assert.NotContains(t, refused, "berth_")
	assert.Equal(t, spec, h.storedKey())

	second := h.newKey("key rotate ci --grace 1h")
	rotated := h.storedKey()
	assert.Equal(t, []string{apikey.Hash(second), apikey.Hash(first)}, []string{rotated.Hash, rotated.Previous.Hash})
	assert.WithinDuration(t, time.Now().Add(time.Hour), rotated.Previous.ExpiresAt.Time, time.Minute)
	contains(t, h.berth(0, "key"), "Rotating")

	spec.Hash = apikey.Hash(h.newKey("key rotate ci"))
	assert.Equal(t, spec, h.storedKey(), "no earlier key works, and the rest stays")

	contains(t, h.berth(0, "key revoke ci"), "apikey/ci revoked")
	contains(t, h.berth(2, "key rotate ci"), "the key is revoked")
	spec.Revoked = true
	assert.Equal(t, spec, h.storedKey())
	contains(t, h.berth(0, "key list"), "Revoked")
}

func TestARotationDoesNotReviveAnExpiredKey(t *testing.T) {
	h := start(t)
	h.newKey("key create ci")
	h.Patch(harness.Await[berthv1alpha1.APIKey](h, "ci"), "spec: {expiresAt: '2020-01-01T00:00:00Z'}")
	contains(t, h.berth(0, "key list"), "Expired")
	contains(t, h.berth(2, "key rotate ci"), "pass --expires-in")
	h.newKey("key rotate ci --expires-in 1h --grace 1h")
	assert.Nil(t, h.storedKey().Previous)
	contains(t, h.berth(0, "key list"), "Active")
}

func TestAMistakeMakesNoKey(t *testing.T) {
	h := start(t)
	for line, want := range map[string]string{
		"key create":                            "give the name of one key",
		"key create My_Key":                     "give the name of one key",
		"key create ci --model=":                "name a model",
		"key create ci --expires-in 0":          "at least 1s",
		"key create ci --expires-in 30":         "such as 30m",
		"key create ci --expires-in 999999999d": "such as 30m",
		"key create ci --tokens-per-day -1":     "whole number",
		"key rotate ci --grace -1h":             "such as 30m",
		"key rotate ci":                         `no key named "ci"`,
		"key revoke ci":                         `no key named "ci"`,
	} {
		contains(t, h.berth(2, line), want)
	}
	var all berthv1alpha1.APIKeyList
	require.NoError(t, h.Admin.List(h.Ctx, &all, client.InNamespace(h.Namespace)))
	assert.Empty(t, all.Items)
}

func TestMissingCRDsOfTheGatewayAreNamed(t *testing.T) {
	bare := &envtest.Environment{}
	require.NoError(t, testenv.Start(bare))
	t.Cleanup(func() { assert.NoError(t, bare.Stop()) })
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, bare.KubeConfig, 0o600))
	for _, line := range []string{"key create ci", "key list", "key rotate ci", "key revoke ci", "usage"} {
		out, errOut := run(t, 2, "", append(strings.Fields(line), "--kubeconfig", kubeconfig)...)
		assert.Empty(t, out)
		contains(t, errOut, "install the chart llm-gateway")
	}
}
