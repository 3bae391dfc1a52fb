package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// The server gives no checksum, as S3 gives none for a multipart upload.
func TestARefreshFetchesOnlyAFileThatHasChanged(t *testing.T) {
	var content atomic.Value
	var fetches atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		text := content.Load().(string)
		if r.Method == http.MethodGet && r.Header.Get("Range") != "bytes=0-0" {
			fetches.Add(1)
		}
		w.Header().Set("ETag", strconv.Quote(text))
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
	})
	download := func(text, earlier string) (dir string, file os.FileInfo) {
		content.Store(text)
		fetches.Store(0)
		if dir = t.TempDir(); earlier != "" {
			require.NoError(t, os.Symlink(earlier, filepath.Join(dir, downloadjob.EarlierDir)))
			defer os.Remove(filepath.Join(dir, downloadjob.EarlierDir)) // The agent does that when it publishes.
		}
		cmd, _ := initializer(t, url+"/m", dir)
		cmd.Env = append(cmd.Env, downloadjob.JobVariable+"=job")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		file, err = os.Stat(dir + "/m")
		require.NoError(t, err)
		return dir, file
	}
	first, original := download("weights", "")
	whole := fetches.Load()

	_, same := download("weights", first)
	assert.Less(t, fetches.Load(), whole)
	assert.True(t, os.SameFile(original, same))
	assert.Equal(t, original.ModTime(), same.ModTime(), "another time would count as damage to the earlier version")

	next, _ := download("WEIGHTS", first)
	assert.Equal(t, "WEIGHTS", storagetest.Read(t, next)["m"])
	assert.Equal(t, "weights", storagetest.Read(t, first)["m"])
}

func TestARefreshOfAnArtifactFetchesOnlyItsNewLayers(t *testing.T) {
	var stored, fetched sync.Map // by digest or tag
	host := strings.TrimPrefix(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if text, found := stored.Load(path.Base(r.URL.Path)); !found {
			http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN"}]}`, http.StatusNotFound)
		} else {
			fetched.Store(text, true)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text.(string)))
		}
	}), "http://")
	store := func(text string) (digest string) {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
		stored.Store(digest, text)
		return digest
	}
	push := func(config string) string {
		const layer = `{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": %q, "size": %d, "annotations": {"org.opencontainers.image.title": %q}}`
		manifest := fmt.Sprintf(`{"schemaVersion": 2, "config": {"mediaType": "application/vnd.oci.empty.v1+json", "digest": %q, "size": 2}, "layers": [`+layer+","+layer+"]}",
			store("{}"), store("weights"), len("weights"), "weights", store(config), len(config), "config")
		stored.Store("latest", manifest)
		return store(manifest)
	}
	download := func(dir, revision string) downloadjob.Report {
		fetched.Clear()
		cmd, _ := initializer(t, "oci+fetch://"+host+"/m", dir)
		cmd.Env = append(cmd.Env, downloadjob.JobVariable+"=job", downloadjob.RevisionVariable+"="+revision, origin.PlainHTTPVariable+"="+host)
		_ = cmd.Run() // The report has the outcome.
		return downloadjob.Read(dir, "job")
	}
	first, next, old := t.TempDir(), t.TempDir(), push("one")
	require.Equal(t, old, download(first, "").Revision)

	moved := push("two")
	require.NoError(t, os.Symlink(first, filepath.Join(next, downloadjob.EarlierDir)))
	assert.Equal(t, moved, download(next, "").Revision)
	_, again := fetched.Load("weights")
	assert.False(t, again)
	require.NoError(t, os.Remove(filepath.Join(next, downloadjob.EarlierDir)))
	assert.Equal(t, "weights", storagetest.Read(t, next)["weights"])
	assert.Equal(t, "two", storagetest.Read(t, next)["config"])

	stored.Delete(old)
	assert.Equal(t, downloadjob.ReasonSourceChanged, download(t.TempDir(), old).Reason)
}
