package storage

import (
	"archive/tar"
	"context"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// fetchInto downloads a bucket that holds these files, and returns the notices.
func fetchInto(t *testing.T, objects files, req Request) (notices []string, err error) {
	req.OnNotice = func(text string) { notices = append(notices, text) }
	_, err = newClient(t, s3At(serve(t, fakeS3(objects)).URL)).Download(t.Context(), req)
	return notices, err
}

func mustFetch(t *testing.T, objects files, uri, dest string) {
	t.Helper()
	_, err := fetchInto(t, objects, Request{Source: uri, Dest: dest})
	require.NoError(t, err)
}

func TestANewVersionReplacesTheOld(t *testing.T) {
	own := files{"notes.txt": "mine", "logs/today": "mine"}
	versions := []files{
		{"config.json": "{}", "model.safetensors": weights, "1/model.onnx": "x", "logs/train": "x"},
		{"config.json": "{}", "model-1.safetensors": "a", "model-2.safetensors": "b", "model": "a file"},
		{"config.json": "[]", "model/deep/weights": "a folder"},
		{"config.json": "[]", "model": "a file again"},
	}
	for name, deliver := range map[string]func(version files, prefix, dest string){
		"at one URI":     func(version files, _, dest string) { mustFetch(t, version, "s3://b", dest) },
		"at another URI": func(version files, prefix, dest string) { mustFetch(t, under(prefix, version), "s3://b/"+prefix, dest) },
		"as an archive": func(version files, _, dest string) {
			mustFetch(t, files{"m.zip": storagetest.Zip(t, version)}, "s3://b", dest)
		},
	} {
		dest := storagetest.Write(t, own)
		for i, version := range versions {
			deliver(version, strings.Repeat("v", i+1)+"/", dest)
			require.Equal(t, with(own, version).Names(), storagetest.Read(t, dest).Names(), name)
			storagetest.Require(t, with(own, version), dest)
		}
		assert.NoDirExists(t, dest+"/1", "a server would take the empty folder for a version")
	}
}

func TestAFileThatItsOwnerChangedStays(t *testing.T) {
	dest := t.TempDir()
	mustFetch(t, files{"a": "a", "b": "b"}, "s3://b", dest)
	require.NoError(t, os.WriteFile(dest+"/a", []byte("edited"), 0o644))
	notices, err := fetchInto(t, files{"c": "c"}, Request{Source: "s3://b", Dest: dest})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(notices, "\n"), "also holds a,")
	storagetest.Require(t, files{"a": "edited", "c": "c"}, dest)
}

func TestAFileBehindAnEarlierVersionsLinkIsFetched(t *testing.T) {
	model, dest := files{"tokenizer/vocabulary": "words"}, t.TempDir()
	_, err := newClient(t, nil).Download(t.Context(), Request{Source: storagetest.Write(t, model), Dest: dest})
	require.NoError(t, err)
	mustFetch(t, model, "s3://b", dest)
	storagetest.Require(t, model, dest)
}

func TestAFolderWithoutARecord(t *testing.T) {
	dest := storagetest.Write(t, files{"config.json": "{}", "weights.bin": weights, "older.bin": "whose?"})
	notices, err := fetchInto(t, files{"config.json": "{}", "weights.bin": weights}, Request{Source: "s3://b", Dest: dest})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(notices, "\n"), "older.bin")

	mustFetch(t, files{"config.json": "{}", "shard": "s"}, "s3://b", dest)
	storagetest.Require(t, files{"config.json": "{}", "shard": "s", "older.bin": "whose?"}, dest)
}

func TestAnothersFileInTheWayChangesNothing(t *testing.T) {
	for name, c := range map[string]struct{ own, next files }{
		"a file for a folder": {files{"model": "mine"}, files{"a": "2", "model/weights": "2"}},
		"a folder for a file": {files{"model/notes": "mine"}, files{"a": "2", "model": "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			dest, first := storagetest.Write(t, c.own), files{"a": "1", "z": "1"}
			mustFetch(t, first, "s3://b", dest)
			_, err := fetchInto(t, c.next, Request{Source: "s3://b", Dest: dest})
			require.ErrorContains(t, err, "cannot replace "+dest+"/model")
			got := storagetest.Read(t, dest)
			assert.Equal(t, with(got, with(first, c.own)), got)

			require.NoError(t, os.RemoveAll(dest+"/model"))
			mustFetch(t, c.next, "s3://b", dest)
			storagetest.Require(t, c.next, dest)
		})
	}
}

func TestASourceCannotBringItsOwnRecord(t *testing.T) {
	first := storagetest.Write(t, nil)
	mustFetch(t, files{"a": "a"}, "s3://b", first)
	record, err := os.ReadFile(first + "/.berth-files")
	require.NoError(t, err)
	uploaded := files{"a": "a", ".berth-files": string(record), "sub/.berth-files": string(record)}
	for _, objects := range []files{uploaded, {"m.zip": storagetest.Zip(t, uploaded)}} {
		dest := t.TempDir()
		mustFetch(t, objects, "s3://b", dest)
		assert.NoFileExists(t, dest+"/sub/.berth-files")
		mustFetch(t, files{"b": "b"}, "s3://b", dest)
		storagetest.Require(t, files{"b": "b"}, dest)
	}
}

func TestLinksFollowALocalSource(t *testing.T) {
	dir := storagetest.Write(t, files{"v1/a": "1", "v1/b": "1", "v2/a": "2", "v2/own": "2"})
	dest := storagetest.Write(t, files{"own": "mine"})
	for _, source := range []string{dir + "/v1", dir + "/v2", dir + "/v2", dest} {
		mustFetch(t, nil, "file://"+source, dest)
	}
	storagetest.Require(t, files{"a": "-> " + dir + "/v2/a", "own": "mine"}, dest)

	mustFetch(t, files{"sub/x": "x"}, "s3://b", dest)
	mustFetch(t, nil, dest+"/sub", dest)
	storagetest.Require(t, files{"sub/x": "x", "x": "-> " + dest + "/sub/x", "own": "mine"}, dest)
}

func TestAbandonedStagingGoesBeforeTheFirstByte(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	dest := storagetest.Write(t, files{".berth-partial-report.json": "{}", ".berth-partial-notes/a": "mine"})
	own := storagetest.Read(t, dest)
	var served atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" && served.Add(1) == 4 {
			stop()
			<-r.Context().Done()
			return
		}
		if r.URL.Path == "/new" {
			for name := range storagetest.Read(t, dest) {
				assert.NotContains(t, name, "files/old")
			}
		}
		sendFile(w, r, "v1", weights)
	})
	client := newClient(t, env.Vars{"STORAGE_CONNECTIONS": "1"})
	_, err := client.Download(ctx, Request{Source: server.URL + "/old", Dest: dest})
	require.ErrorIs(t, err, context.Canceled)
	_, err = client.Download(t.Context(), Request{Source: server.URL + "/new", Dest: dest})
	require.NoError(t, err)
	storagetest.Require(t, with(own, files{"new": weights}), dest)
}

func TestStagingInUseStays(t *testing.T) {
	dest := t.TempDir()
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 3 {
			mustFetch(t, files{"other": "x"}, "s3://b", dest)
		}
		sendFile(w, r, "v1", weights)
	})
	_, err := newClient(t, nil).Download(t.Context(), Request{Source: server.URL + "/f", Dest: dest})
	require.NoError(t, err)
	storagetest.Require(t, files{"f": weights}, dest)
}

func TestAFolderThatIsBeingUploadedIsListedAgain(t *testing.T) {
	half, whole := files{"a": "new", "b": "old"}, files{"a": "new", "b": "newer", "c": "new"}
	var reads atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		objects := whole
		if reads.Load() < 2 {
			objects = half
		}
		if r.URL.Path != "/b" {
			reads.Add(1)
		}
		fakeS3(objects)(w, r)
	})
	requireDownload(t, s3At(server.URL), "s3://b", whole)
}

// A source finds that the folder has one of its files already, and another then removes that file.
func TestAKeptFileThatVanishesIsFetched(t *testing.T) {
	dest, objects := t.TempDir(), files{"a/shared": "s", "a/own": "a", "z/z": "z"}
	mustFetch(t, files{"shared": "s"}, "s3://b", dest)
	var once sync.Once
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/b/a/own" {
			once.Do(func() {
				_, err := fetchInto(t, objects, Request{Source: "s3://b/z", Dest: dest, Beside: []string{"s3://b/a"}})
				assert.NoError(t, err)
			})
		}
		fakeS3(objects)(w, r)
	})
	_, err := newClient(t, s3At(server.URL)).Download(t.Context(), Request{Source: "s3://b/a", Dest: dest, Beside: []string{"s3://b/z"}})
	require.NoError(t, err)
	storagetest.Require(t, files{"shared": "s", "own": "a", "z": "z"}, dest)
}

func TestAFileThatPassesToAnInnerFoldersSourceStays(t *testing.T) {
	dest := t.TempDir()
	mustFetch(t, files{"a": "a", "sub/x": "x"}, "s3://b", dest)
	mustFetch(t, files{"x": "x"}, "s3://b", dest+"/sub")
	mustFetch(t, files{"a": "a"}, "s3://b", dest)
	storagetest.Require(t, files{"a": "a", "sub/x": "x"}, dest)
}

func TestAnEmptyFolderTakesAFilesPlaceAndGoesAgain(t *testing.T) {
	dest := t.TempDir()
	mustFetch(t, files{"assets": "a file", "f": "1"}, "s3://b", dest)
	packed := storagetest.Tar(t, storagetest.Member{Type: tar.TypeDir, Name: "assets/"}, storagetest.Member{Name: "f", Content: "2"})
	mustFetch(t, files{"m.tar": packed}, "s3://b", dest)
	assert.DirExists(t, dest+"/assets")
	mustFetch(t, files{"f": "3"}, "s3://b", dest)
	assert.NoDirExists(t, dest+"/assets")
}
