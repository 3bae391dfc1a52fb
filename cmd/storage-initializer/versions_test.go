package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/signature/signaturetest"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// message runs the initializer with one variable, and returns its termination message.
func message(t *testing.T, variable string, args ...string) (text string, succeeded bool) {
	cmd, log := initializer(t, args...)
	cmd.Env = append(cmd.Env, variable)
	err := cmd.Run()
	return storagetest.Read(t, filepath.Dir(log))["log"], err == nil
}

func TestALaterPodGetsTheFirstOnesVersionsOrFails(t *testing.T) {
	var moved atomic.Bool
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, moved.Load() && r.URL.Path == "/8") })
	pairs := func() (args []string) {
		for i := range maxSafeSources + 1 {
			args = append(args, fmt.Sprintf("%s/%d?sig=secret", url, i), t.TempDir())
		}
		return args
	}
	report, succeeded := message(t, origin.HeldVariable+"=", pairs()...)
	require.True(t, succeeded, report)
	assert.NotContains(t, report, "secret")
	assert.Equal(t, url+"/0", origin.ParseVersions(report).Find(origin.SourceID(url+"/0?sig=secret")).URI)
	again, _ := message(t, origin.HeldVariable+"="+report, pairs()...)
	assert.Equal(t, report, again)

	moved.Store(true)
	for held, cause := range map[string]string{report: "/8: the source has moved from revision", report[:300]: "One of the sources has changed"} {
		failure, succeeded := message(t, origin.HeldVariable+"="+held, pairs()...)
		assert.False(t, succeeded)
		assert.Contains(t, failure, cause)
		assert.Contains(t, failure, origin.RefreshAnnotation)
	}
}

func TestSignatureOfAMountedModel(t *testing.T) {
	rules, err := json.Marshal([]origin.Rule{{Signers: []origin.Signer{{Name: "release", Key: signaturetest.Published("key.pem")}}}})
	require.NoError(t, err)
	dir, required := storagetest.Write(t, signaturetest.PublishedModel("key")), origin.RulesVariable+"="+string(rules)
	report, _ := message(t, required, "--mounted", "s3://b/m", dir, "--require-signature")
	assert.Equal(t, origin.Versions{{ID: origin.SourceID("s3://b/m"), URI: "s3://b/m", Signer: "release"}}, origin.ParseVersions(report))

	require.NoError(t, os.Remove(filepath.Join(dir, "signme-2")))
	for variable, want := range map[string]string{required: `Cannot use s3://b/m: the signed file "signme-2" is missing`, "A=1": origin.RulesVariable + " is not set"} {
		failure, succeeded := message(t, variable, "--mounted", "s3://b/m", dir)
		assert.False(t, succeeded)
		assert.Contains(t, failure, want)
	}
}
