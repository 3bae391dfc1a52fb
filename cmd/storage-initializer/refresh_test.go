package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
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
