package storage

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/signature/signaturetest"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func requiring(t *testing.T, signer *signaturetest.Signer, partial bool) env.Vars {
	rules, err := json.Marshal([]origin.Rule{{Policy: "SignaturePolicy p", Signers: []origin.Signer{{Name: "release", Key: signer.Public}}, Partial: partial}})
	require.NoError(t, err)
	return env.Vars{origin.RulesVariable: string(rules)}
}

func TestSignatureIsCheckedBeforeAFileGetsItsName(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	signer := signaturetest.NewSigner(t)
	signed, strict := files(signer.Sign(t, model)), with(vars, requiring(t, signer, false))

	registry.pushFiles(model)
	requireFailure(t, strict, uri, fault.Unsigned, "there is no model.sig")
	assert.Zero(t, registry.blobs.Load(), "nothing is fetched in vain")

	registry.pushFiles(signed)
	dest := t.TempDir()
	for range 2 { // The second run keeps all files.
		_, result, err := downloadInto(t, strict, Request{Source: uri, Dest: dest})
		require.NoError(t, err)
		assert.Equal(t, "release", result.Signer)
	}
	registry.pushFiles(with(signed, files{"config.json": "[]"}))
	_, _, err := downloadInto(t, strict, Request{Source: uri, Dest: dest})
	require.ErrorContains(t, err, `"config.json" has changed`)
	assert.Equal(t, "{}", storagetest.Read(t, dest)["config.json"], "the earlier model stays")

	registry.pushFiles(signed)
	onlyJSON := env.Vars{"STORAGE_ALLOW_PATTERNS": "*.json"}
	requireFailure(t, with(strict, onlyJSON), uri, fault.Unsigned, "set allowPatterns in SignaturePolicy p")
	requireDownload(t, with(with(vars, onlyJSON), requiring(t, signer, true)), uri, files{"config.json": "{}", "model.sig": signed["model.sig"]})

	registry.content.Store(registry.store("", "{}").Digest.String(), "[]")
	requireFailure(t, with(strict, env.Vars{"STORAGE_VERIFY_CHECKSUMS": "false"}), uri, fault.Unsigned, `"config.json" has changed`)
	requireFailure(t, strict, storagetest.Write(t, signed), fault.Unsigned, "a local source could change")
}

func TestSignatureInAnArchiveCoversItsMembers(t *testing.T) {
	signer := signaturetest.NewSigner(t)
	signed := files(signer.Sign(t, model))
	archives := files{"/good.zip": storagetest.Zip(t, signed), "/bad.zip": storagetest.Zip(t, with(signed, files{"extra.py": "x"}))}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { sendFile(w, r, "1", archives[r.URL.Path]) }).URL
	requireDownload(t, requiring(t, signer, false), url+"/good.zip", signed)
	requireFailure(t, requiring(t, signer, false), url+"/bad.zip", fault.Unsigned, `"extra.py" is not listed`)
}

func TestRulesThatCannotBeReadStopEveryDownload(t *testing.T) {
	for rules, phrase := range map[string]string{"[]": "at least one rule", "{": "JSON array", `[{"policy": "P", "signers": [{"key": "x"}]}]`: "P: spec.signers[0].key must be"} {
		_, err := NewClient(env.Vars{origin.RulesVariable: rules})
		assert.ErrorContains(t, err, phrase)
	}
}

func TestAWebFileIsHeldByItsContent(t *testing.T) {
	var replica atomic.Int32
	content := []string{"one", "one", "two"}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sendFile(w, r, fmt.Sprint(replica.Load()), content[replica.Load()])
	}).URL + "/m"
	_, first, err := downloadInto(t, nil, Request{Source: url, Dest: t.TempDir(), ByContent: true})
	require.NoError(t, err)
	replica.Add(1)
	_, _, err = downloadInto(t, nil, Request{Source: url, Dest: t.TempDir(), ByContent: true, Revision: first.Revision})
	require.NoError(t, err, "another ETag for the same bytes is no new version")
	replica.Add(1)
	dest := t.TempDir()
	_, _, err = downloadInto(t, nil, Request{Source: url, Dest: dest, ByContent: true, Revision: first.Revision})
	assert.ErrorContains(t, err, "has moved from revision sha256:7692c3ad")
	assert.NoFileExists(t, filepath.Join(dest, "m"))
}

func TestGitServesAnEarlierCommitWhileItHasIt(t *testing.T) {
	root := storagetest.Write(t, files{"m.git/w": "one"})
	repo := filepath.Join(root, "m.git")
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "one"}} {
		runGit(t, repo, args...)
	}
	first, uri, dest := runGit(t, repo, "rev-parse", "HEAD"), serve(t, gitBackend(t, root).ServeHTTP).URL+"/m.git", t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(repo, "w"), []byte("two"), 0o644))
	runGit(t, repo, "commit", "-am", "two")
	_, _, err := downloadInto(t, nil, Request{Source: uri, Dest: dest, Revision: first})
	require.NoError(t, err)
	storagetest.Require(t, files{"w": "one"}, dest)

	_, _, err = downloadInto(t, nil, Request{Source: uri, Dest: dest, Revision: strings.Repeat("1", 40)})
	assert.ErrorContains(t, err, "does not serve the earlier one")
}
