package main

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func TestConfidentialModels(t *testing.T) {
	const plaintext = "the secret weights"
	keys := map[string]string{"right": strings.Repeat("r", 32), "wrong": strings.Repeat("w", 32)}
	keyServer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, keys[path.Base(r.URL.Path)])
	})
	encrypted := storagetest.Encrypt(t, keys["right"], plaintext)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, encrypted) })
	for _, c := range []struct {
		id, failure string
		downloads   bool
	}{
		{"kbs:///default/key/right", "", true},
		{"kbs:///default/key/wrong", "Cannot download " + url + "/base.jwe: cannot decrypt base.jwe: it was encrypted with another key; check the resource ID.", true},
		{"", "Cannot decrypt the model: CONFIDENTIAL_RESOURCE_ID is not set; set confidential.resourceId to kbs:///REPOSITORY/TYPE/TAG.", false},
	} {
		dir := t.TempDir()
		cmd, log := initializer(t, url+"/base.jwe", dir+"/models", url+"/adapter", dir+"/lora/a")
		cmd.Env = append(cmd.Env, "CONFIDENTIAL_ENABLED=TRUE", "CONFIDENTIAL_RESOURCE_ID="+c.id, "CDH_ADDR="+keyServer)
		output, _ := cmd.CombinedOutput()
		assert.Equal(t, c.downloads, strings.Contains(string(output), "Downloading"))
		for _, secret := range []string{plaintext, keys["right"], keys["wrong"]} {
			assert.NotContains(t, string(output), secret)
		}
		if c.failure != "" {
			storagetest.Require(t, storagetest.Files{"log": c.failure}, path.Dir(log))
			assert.Equal(t, 1, cmd.ProcessState.ExitCode())
			continue
		}
		require.Zero(t, cmd.ProcessState.ExitCode(), "%s", output)
		assert.Contains(t, string(output), "1 decrypted")
		storagetest.Require(t, storagetest.Files{"models/base": plaintext, "lora/a/adapter": plaintext}, dir)
	}
}
