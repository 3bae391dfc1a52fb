package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/storagetest"
)

const runMain = "STORAGE_INITIALIZER_TEST_MAIN"

// TestMain lets the tests run this binary as the initializer.
func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
	}
	os.Exit(m.Run())
}

// initializer returns the command, under a umask that would hide its files, and
// the name of its termination log.
func initializer(t *testing.T, args ...string) (*exec.Cmd, string) {
	log := storagetest.Write(t, storagetest.Files{"log": ""}) + "/log"
	cmd := exec.Command("/bin/sh", append([]string{"-c", `umask 077; exec "$0" "$@"`, os.Args[0], "--termination-log", log}, args...)...)
	cmd.Env = []string{runMain + "=1"}
	return cmd, log
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestPairs(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) })
	dir := t.TempDir()
	cmd, _ := initializer(t, url+"/a", dir+"/one", url+"/b", dir+"/one", url+"/c?sig=secret", dir+"/two/new")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	storagetest.Require(t, storagetest.Files{"one/a": "/a", "one/b": "/b", "two/new/c": "/c"}, dir)
	assert.NotContains(t, string(output), "secret")
	for name, mode := range map[string]os.FileMode{"two": 0o755, "two/new/c": 0o644} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm(), name)
	}
}

func TestPairsRunInOrderInAnyFolders(t *testing.T) {
	dir := t.TempDir()
	pairs := [][2]string{{"/a", "/mnt/lora/a"}, {"/base", "/mnt/models"}, {"/outer", "/mnt"}, {"/b", "/mnt/models/lora/b"}}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, earlier := range pairs[:slices.IndexFunc(pairs, func(pair [2]string) bool { return pair[0] == r.URL.Path })] {
			assert.FileExists(t, dir+earlier[1]+earlier[0])
		}
		fmt.Fprint(w, "x")
	})
	var args []string
	for _, pair := range pairs {
		args = append(args, url+pair[0], dir+pair[1])
	}
	for range 2 {
		cmd, _ := initializer(t, args...)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.NotContains(t, string(output), "also holds")
		storagetest.Require(t, storagetest.Files{"lora/a/a": "x", "models/base": "x", "outer": "x", "models/lora/b/b": "x"}, dir+"/mnt")
	}
}

func TestARunReplacesTheLastButNotItsOwnSources(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, storagetest.Zip(t, storagetest.Files{r.FormValue("name"): r.URL.Path}))
	})
	dir := t.TempDir()
	for _, c := range []struct {
		pairs []string
		want  storagetest.Files
	}{
		{[]string{"/1.zip?name=a", "", "/1.zip?name=b", "/.", "/1.zip?name=c", "/sub"}, storagetest.Files{"a": "/1.zip", "b": "/1.zip", "sub/c": "/1.zip"}},
		{[]string{"/1.zip?name=a", "", "/2.zip?name=d", "/", "/2.zip?name=e", "/sub"}, storagetest.Files{"a": "/1.zip", "d": "/2.zip", "sub/e": "/2.zip"}},
	} {
		var args []string
		for pair := range slices.Chunk(c.pairs, 2) {
			args = append(args, url+pair[0], dir+pair[1])
		}
		cmd, _ := initializer(t, args...)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		storagetest.Require(t, c.want, dir)
	}
}

func TestFailureIsOneSentence(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEqual(t, "/never", r.URL.Path)
		http.NotFound(w, r)
	})
	const usage = "The arguments must be pairs of a source and a destination; see --help."
	for _, c := range []struct {
		args []string
		want string
	}{
		{nil, usage},
		{[]string{url}, usage},
		{[]string{url + "/f?sig=secret", t.TempDir(), url + "/never", t.TempDir()}, "Cannot download " + url + "/f: not found (HTTP 404)."},
		{[]string{url + "/never", t.TempDir(), url + "/", t.TempDir()}, "Cannot download " + url + "/: the URL must end in the name of a file."},
	} {
		cmd, log := initializer(t, c.args...)
		output, _ := cmd.CombinedOutput()
		assert.Equal(t, 1, cmd.ProcessState.ExitCode())
		assert.Equal(t, c.want+"\n", string(output))
		storagetest.Require(t, storagetest.Files{"log": c.want}, filepath.Dir(log))
	}
}

func TestResumesAfterAKill(t *testing.T) {
	content := storagetest.Random("weights", 12<<20)
	var killed atomic.Bool
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		if r.Header.Get("Range") != "" || killed.Load() {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = io.WriteString(w, content[:6<<20])
		<-r.Context().Done()
	})
	dest := t.TempDir()
	first, _ := initializer(t, url+"/weights.bin", dest)
	require.NoError(t, first.Start())
	assert.Eventually(t, func() bool {
		staged, _ := filepath.Glob(dest + "/.*/files/weights.bin")
		info, err := os.Stat(strings.Join(staged, ""))
		return err == nil && info.Size() >= 5<<20
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, first.Process.Kill())
	require.Error(t, first.Wait())
	killed.Store(true)
	assert.NoFileExists(t, dest+"/weights.bin")

	second, _ := initializer(t, url+"/weights.bin", dest)
	output, err := second.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, `[2-6]\.\d MiB kept from an earlier run`, string(output))
	storagetest.Require(t, storagetest.Files{"weights.bin": content}, dest)
}
