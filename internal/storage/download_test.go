package storage

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func TestLocalSources(t *testing.T) {
	zipped := storagetest.Zip(t, model)
	dir := storagetest.Write(t, files{"m/a": "a", "m/sub/b": "b", "m/.hidden": "", "model.zip": zipped})
	requireDownload(t, nil, "file://"+dir+"/m", files{"a": "-> " + dir + "/m/a", "sub": "-> " + dir + "/m/sub"})
	requireDownload(t, env.Vars{"STORAGE_IGNORE_PATTERNS": "sub"}, dir+"/m/", files{"a": "-> " + dir + "/m/a"})
	requireDownload(t, nil, dir+"/m/a", files{"a": "-> " + dir + "/m/a"})
	requireDownload(t, nil, "file://"+dir+"/model.zip", model)
	assert.Equal(t, zipped, storagetest.Read(t, dir)["model.zip"], "the user's archive stays")
	requireDownload(t, nil, "/mnt/models/absent", files{})
	requireFailure(t, nil, "file:///mnt/models/absent", fault.NotFound, "no such file")
	requireFailure(t, nil, t.TempDir(), fault.NotFound, "is empty")
}

func TestSecondRunFetchesOnlyWhatDiffers(t *testing.T) {
	var fetched atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path != "/b" {
			fetched.Add(1)
		}
		fakeS3(model)(w, r)
	})
	dest := storagetest.Write(t, with(model, files{"config.json": "[]", "pkg/mine": "kept"}))
	result, err := newClient(t, s3At(server.URL)).Download(t.Context(), Request{Source: "s3://b", Dest: dest})
	require.NoError(t, err)
	storagetest.Require(t, with(model, files{"pkg/mine": "kept"}), dest)
	assert.EqualValues(t, 1, fetched.Load())
	assert.Equal(t, len(model), result.Verified)
}

func TestReplicasShareADestination(t *testing.T) {
	vars, dest := s3At(serve(t, fakeS3(model)).URL), t.TempDir()
	var group errgroup.Group
	for range 4 {
		client := newClient(t, vars)
		group.Go(func() error {
			_, err := client.Download(t.Context(), Request{Source: "s3://b", Dest: dest})
			return err
		})
	}
	require.NoError(t, group.Wait())
	storagetest.Require(t, model, dest)
	entries, err := os.ReadDir(dest)
	require.NoError(t, err)
	assert.Len(t, entries, 4, "the model and its record, and no stage")
}

func TestLinkInTheDestinationIsNotFollowed(t *testing.T) {
	outside, dest := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(outside, dest+"/pkg"))
	_, err := newClient(t, s3At(serve(t, fakeS3(model)).URL)).Download(t.Context(), Request{Source: "s3://b", Dest: dest})
	require.ErrorContains(t, err, "cannot replace "+dest+"/pkg")
	assert.Empty(t, storagetest.Read(t, outside))
}

func TestDiskErrorsNameTheDestination(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{
		syscall.ENOSPC: "the disk is full at /mnt/models",
		syscall.EROFS:  "/mnt/models is on a read-only file system",
		syscall.EACCES: "may not write to /mnt/models",
	} {
		err := fmt.Errorf("f: %w", &os.PathError{Op: "write", Path: "/mnt/models/.berth-partial-0/files/f", Err: errno})
		assert.ErrorContains(t, explainDisk(err, "/mnt/models"), want)
	}
}

type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

// A model far larger than a container's memory limit completes because no
// shard passes through the heap. `make bench-storage` does this at full size.
func TestShardsDoNotPassThroughMemory(t *testing.T) {
	const shards, size = 16, 24 << 20
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/b" {
			w.Header().Set("ETag", `"e"`)
			http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(zeros{}, 0, size))
			return
		}
		fmt.Fprint(w, "<ListBucketResult>")
		for i := range shards {
			fmt.Fprintf(w, "<Contents><Key>%d</Key><ETag>e</ETag><Size>%d</Size></Contents>", i, size)
		}
		fmt.Fprint(w, "</ListBucketResult>")
	})
	client, err := NewClient(s3At(server.URL))
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result, err := client.Download(t.Context(), Request{Source: "s3://b", Dest: t.TempDir()})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.EqualValues(t, shards*size, result.Bytes)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"STORAGE_CONNECTIONS": "0", "STORAGE_READ_TIMEOUT": "soon", "STORAGE_VERIFY_CHECKSUMS": "maybe",
		"STORAGE_CONFIG": `{"secret_access_key": "hunter2"`, "STORAGE_ALLOW_PATTERNS": "['*.bin']",
	} {
		_, err := NewClient(env.Vars{name: value})
		require.ErrorContains(t, err, name)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Equal(t, fault.Invalid, fault.KindOf(err))
	}
	vars := s3At(serve(t, fakeS3(model)).URL)
	for _, name := range []string{"S3_MAX_FILE_CONCURRENCY", "S3_MAX_ATTEMPTS", "S3_CONNECT_TIMEOUT", "S3_READ_TIMEOUT", "S3_USE_HTTPS"} {
		requireFailure(t, with(vars, env.Vars{name: "-1"}), "s3://b", fault.Invalid, name)
		requireDownload(t, with(vars, env.Vars{name: " \"1\"\r\n", "S3_CONNECT_TIMEOUT": "60", "S3_READ_TIMEOUT": "60.5"}), "s3://b", model)
	}
}

func TestAStorageSpecFromAWindowsEditor(t *testing.T) {
	spec := fmt.Sprintf("\uFEFF{\r\n\"endpoint_url\": %q, \"anonymous\": true}\r\n", serve(t, fakeS3(model)).URL)
	requireDownload(t, env.Vars{"STORAGE_CONFIG": spec, "STORAGE_ALLOW_PATTERNS": "\uFEFF*.json"}, "s3://b", files{"config.json": "{}"})
}
