package storage

import (
	"archive/tar"
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/storage/tree"
)

var (
	// modelKey has white space at its ends, which is part of it.
	modelKey   = " " + storagetest.Random("key", 30) + "\n"
	anotherKey = storagetest.Random("another key", 32)
	plainModel = files{"weights.bin": weights, "sub/vocabulary": "words", "sub/empty": "", "config.json": "{}", "README": "plain"}
)

func encryptedModel(t *testing.T) files {
	return files{
		"weights.bin.jwe":    storagetest.Encrypt(t, modelKey, weights),
		"sub/vocabulary.JWE": storagetest.EncryptAsJSON(t, modelKey, "words"),
		"sub/empty.jwe":      storagetest.Encrypt(t, modelKey, ""),
		"config.json":        storagetest.Encrypt(t, modelKey, "{}"),
		"README":             "plain",
	}
}

// bucketOf serves objects, and counts the reads of them.
func bucketOf(t *testing.T, objects files) (env.Vars, *atomic.Int32) {
	var reads atomic.Int32
	return s3At(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path != "/b" {
			reads.Add(1)
		}
		fakeS3(objects)(w, r)
	}).URL), &reads
}

func decrypting(uri, dest, key string) Request {
	return Request{Source: uri, Dest: dest, Key: []byte(key)}
}

func mustDecrypt(t *testing.T, objects files, dest string) (notices string) {
	t.Helper()
	vars, _ := bucketOf(t, objects)
	notices, _, err := downloadInto(t, vars, decrypting("s3://b", dest, modelKey))
	require.NoError(t, err)
	return notices
}

func TestASecondRunKeepsWhatWasDecrypted(t *testing.T) {
	objects, dest := encryptedModel(t), t.TempDir()
	vars, reads := bucketOf(t, objects)
	run := func() int32 {
		notices, result, err := downloadInto(t, vars, decrypting("s3://b", dest, modelKey))
		require.NoError(t, err)
		assert.Equal(t, 4, result.Decrypted)
		assert.NotContains(t, notices, "no file is encrypted")
		storagetest.Require(t, plainModel, dest)
		return reads.Swap(0)
	}
	run()
	assert.Zero(t, run())
	require.NoError(t, os.WriteFile(dest+"/config.json", []byte("edited"), 0o644))
	assert.EqualValues(t, 1, run())
	assert.Zero(t, run())

	_, _, err := downloadInto(t, vars, decrypting("s3://b", dest, anotherKey))
	assert.ErrorContains(t, err, "encrypted with another key", "the record does not stand in for the key")
	run()

	objects["config.json"] = storagetest.Encrypt(t, modelKey, "[]")
	delete(objects, "weights.bin.jwe")
	mustDecrypt(t, objects, dest)
	storagetest.Require(t, files{"sub/vocabulary": "words", "sub/empty": "", "config.json": "[]", "README": "plain"}, dest)
}

func TestDecryptionIsTurnedOnAndOff(t *testing.T) {
	objects, dest := encryptedModel(t), t.TempDir()
	for range 2 {
		mustFetch(t, objects, "s3://b", dest)
		storagetest.Require(t, objects, dest)
		mustDecrypt(t, objects, dest)
		storagetest.Require(t, plainModel, dest)
	}
}

func TestAWrongKeyCostsNoSecondDownload(t *testing.T) {
	vars, reads := bucketOf(t, encryptedModel(t))
	dest := t.TempDir()
	_, _, err := downloadInto(t, vars, decrypting("s3://b", dest, anotherKey))
	require.ErrorContains(t, err, "cannot decrypt config.json: it was encrypted with another key")
	assert.Equal(t, fault.Undecrypted, fault.KindOf(err))

	// This is what a process leaves that is killed while it decrypts.
	stages, _ := filepath.Glob(dest + "/" + tree.StagePrefix + "*")
	require.Len(t, stages, 1)
	require.NoError(t, os.CopyFS(stages[0], os.DirFS(storagetest.Write(t, files{"decrypted/config.json": "{}", "draft": "half"}))))
	require.NoError(t, os.Remove(stages[0]+"/files/config.json"))

	reads.Store(0)
	_, _, err = downloadInto(t, vars, decrypting("s3://b", dest, modelKey))
	require.NoError(t, err)
	assert.EqualValues(t, 1, reads.Load())
	storagetest.Require(t, plainModel, dest)
}

func TestADamagedFileLeavesNoPlaintext(t *testing.T) {
	objects, dest := encryptedModel(t), t.TempDir()
	mustFetch(t, files{"old": "model"}, "s3://b", dest)
	text := objects["weights.bin.jwe"]
	objects["weights.bin.jwe"] = text[:1000] + "AAAAAAAA" + text[1008:]
	vars, _ := bucketOf(t, objects)
	_, _, err := downloadInto(t, vars, decrypting("s3://b", dest, modelKey))
	require.ErrorContains(t, err, "cannot decrypt weights.bin.jwe: the file is damaged")
	left := storagetest.Read(t, dest)
	assert.Equal(t, "model", left["old"])
	for name := range left {
		assert.Regexp(t, `^(old|\.berth-partial-\w+/(lock|journal|files/README))$`, name)
	}
}

func TestFilesThatOnlyLookEncrypted(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"HS256"}`))
	objects, dest := files{"token": claims + ".e30.c2ln", "blob": claims, "short": "ey", "folder.jwe/a": "a"}, t.TempDir()
	notices := mustDecrypt(t, objects, dest)
	assert.Contains(t, notices, "token begins with eyJ but is no JWE")
	assert.Contains(t, notices, "no file is encrypted")
	storagetest.Require(t, objects, dest)
}

func TestAPlaintextTakesAPlainFilesName(t *testing.T) {
	dest := storagetest.Write(t, files{"own": "mine"})
	mustDecrypt(t, files{"a": "plain"}, dest)
	secret := storagetest.Encrypt(t, modelKey, "secret")
	for range 2 {
		assert.Contains(t, mustDecrypt(t, files{"a": "plain", "a.jwe": secret, "own.jwe": secret}, dest), "a is left out")
		storagetest.Require(t, files{"a": "secret", "own": "secret"}, dest)
	}
}

func TestFilesThatCannotBeDecrypted(t *testing.T) {
	secret := storagetest.Encrypt(t, modelKey, "secret")
	for phrase, objects := range map[string]files{
		"would both be decrypted to": {"a": secret, "a.jwe": secret},
		"which is a folder":          {"a/b": "b", "a.jwe": secret},
		"has no name without":        {"sub/...jwe": secret},
		"or is no JWE":               {"a.jwe": "plain"},
		"ends before its tag":        {"a": secret[:len(secret)-25]},
	} {
		vars, _ := bucketOf(t, objects)
		_, _, err := downloadInto(t, vars, decrypting("s3://b", t.TempDir(), modelKey))
		assert.ErrorContains(t, err, phrase)
	}
}

func TestAnArchiveIsUnpackedBeforeDecryption(t *testing.T) {
	dest := t.TempDir()
	mustDecrypt(t, files{"m.tar": storagetest.Tar(t,
		storagetest.Member{Name: "blob.jwe", Content: storagetest.EncryptAsJSON(t, modelKey, "secret")},
		storagetest.Member{Name: "plain", Content: "plain"},
		storagetest.Member{Type: tar.TypeSymlink, Name: "link", Content: "blob.jwe"},
		storagetest.Member{Type: tar.TypeSymlink, Name: "other", Content: "plain"},
		storagetest.Member{Type: tar.TypeSymlink, Name: "broken.jwe", Content: "absent"},
	)}, dest)
	storagetest.Require(t, files{"blob": "secret", "link": "secret", "plain": "plain", "other": "-> plain", "broken.jwe": "-> absent"}, dest)

	packed := storagetest.Zip(t, model)
	mustDecrypt(t, files{"m.zip.jwe": storagetest.Encrypt(t, modelKey, packed)}, dest)
	storagetest.Require(t, files{"m.zip": packed}, dest)
}

func TestALocalSourceIsDecryptedAndStaysAsItIs(t *testing.T) {
	dir, dest := storagetest.Write(t, encryptedModel(t)), t.TempDir()
	require.NoError(t, os.Symlink("..", dir+"/sub/circle"))
	before := storagetest.Read(t, dir)
	mustFetch(t, nil, dir, dest)
	for range 2 {
		_, _, err := downloadInto(t, nil, decrypting("file://"+dir, dest, modelKey))
		require.NoError(t, err)
		storagetest.Require(t, with(plainModel, files{"README": "-> " + dir + "/README"}), dest)
	}
	_, _, err := downloadInto(t, nil, decrypting(dir, dir, modelKey))
	assert.ErrorContains(t, err, "give another destination")
	storagetest.Require(t, before, dir)
}

func TestPlaintextThatLooksEncryptedIsDecryptedOnce(t *testing.T) {
	inner, dest := storagetest.Encrypt(t, anotherKey, "inner"), t.TempDir()
	objects := files{"a.jwe.jwe": storagetest.Encrypt(t, modelKey, inner), "b": storagetest.Encrypt(t, modelKey, inner)}
	for range 2 {
		assert.NotContains(t, mustDecrypt(t, objects, dest), "no file is encrypted")
		storagetest.Require(t, files{"a.jwe": inner, "b": inner}, dest)
	}
}
