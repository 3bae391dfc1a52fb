package storage

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func runGit(t *testing.T, dir string, args ...string) string {
	cmd := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

// gitBackend is git's own HTTP back end for the repositories in root.
func gitBackend(t *testing.T, root string) http.Handler {
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	return &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
}

// commitAt returns the back end of one repository, which has these files.
func commitAt(t *testing.T, path string, content files) http.Handler {
	root := storagetest.Write(t, under(path+"/", content))
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "model"}} {
		runGit(t, filepath.Join(root, path), args...)
	}
	return gitBackend(t, root)
}

var lfsPointer = fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(weights)), len(weights))

// fakeLFS has the weights, at the endpoint /PATH.
func fakeLFS(path string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case path + "/objects/batch":
			fmt.Fprintf(w, `{"objects": [{"actions": {"download": {"href": "http://%s/blob"}}}]}`, r.Host)
		case "/blob":
			sendFile(w, r, "lfs", weights)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// serveGit serves the repositories in root, with an LFS server that has the
// weights and whose first link has expired.
func serveGit(t *testing.T, root string) (string, env.Vars) {
	backend := gitBackend(t, root)
	var links atomic.Int32
	blobs := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		if r.Header.Get("X-Link") == "1" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		sendFile(w, r, "lfs", weights)
	})
	server, trust := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case user != "ann" || password != "p@ss word":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/model.git/info/lfs/objects/batch":
			fmt.Fprintf(w, `{"objects": [{"actions": {"download": {"href": %q, "header": {"X-Link": "%d"}}}}]}`, blobs.URL, links.Add(1))
		default:
			backend.ServeHTTP(w, r)
		}
	})
	return server.URL, trust
}

func TestGit(t *testing.T) {
	t.Parallel()
	plain := with(model, files{"large.bin": storagetest.Random("large", 2<<20)})
	root := storagetest.Write(t, with(under("model.git/", with(plain, files{"lfs.bin": lfsPointer})), files{"escape.git/a": "a", "empty.git/a": ""}))
	require.NoError(t, os.Symlink("../config.json", filepath.Join(root, "model.git/pkg/link")))
	require.NoError(t, os.Symlink("../outside", filepath.Join(root, "escape.git/link")))
	runGit(t, root, "init", "empty.git")
	for _, repo := range []string{root + "/model.git", root + "/escape.git"} {
		runGit(t, repo, "init", "--initial-branch=trunk")
		runGit(t, repo, "commit", "--allow-empty", "-m", "history")
		runGit(t, repo, "add", ".")
		runGit(t, repo, "commit", "-m", "model")
	}
	base, trust := serveGit(t, root)
	vars := with(trust, env.Vars{"GIT_USERNAME": "ann", "GIT_PASSWORD": "p@ss word\n"})

	result := requireDownload(t, vars, base+"/model.git", with(plain, files{"lfs.bin": weights, "pkg/link": "-> ../config.json"}))
	assert.Equal(t, runGit(t, root+"/model.git", "rev-parse", "HEAD"), result.Revision)
	assert.Equal(t, result.Fetched, result.Verified)

	requireDownload(t, with(vars, env.Vars{"GIT_USERNAME": "other", "STORAGE_ALLOW_PATTERNS": "*.json"}),
		strings.Replace(base, "://", "://ann@", 1)+"/model.git/", files{"config.json": "{}"})
	requireFailure(t, vars, base+"/escape.git", fault.Unsafe, "outside the destination")
	requireFailure(t, vars, base+"/absent.git", fault.NotFound, "no such repository")
	requireFailure(t, vars, base+"/empty.git", fault.NotFound, "no default branch")
	requireFailure(t, trust, base+"/model.git", fault.Denied, "GIT_USERNAME and GIT_PASSWORD")
	requireFailure(t, nil, base+"/model.git", fault.Untrusted, "unknown issuer")
}

func TestGitAtAzureDevOps(t *testing.T) {
	backend := commitAt(t, "org/_git/model", files{"lfs.bin": lfsPointer})
	server := serve(t, fakeLFS("/org/_git/model.git/info/lfs", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		backend.ServeHTTP(w, r)
	})))
	requireDownload(t, nil, server.URL+"/org/_git/model", files{"lfs.bin": weights})
}

func TestLooseLFSPointers(t *testing.T) {
	pointers := files{
		"crlf": strings.ReplaceAll(lfsPointer, "\n", "\r\n"), "blank": " \n" + strings.ReplaceAll(lfsPointer, "\n", "\n\n"), "cut": strings.TrimSpace(lfsPointer),
		"hawser": strings.Replace(lfsPointer, "git-lfs", "hawser", 1),
		"alpha":  strings.Replace(lfsPointer, "https://git-lfs.github.com/spec/v1", "http://git-media.io/v/2", 1),
	}
	want := files{"prose": "A pointer reads:\n" + lfsPointer}
	content := with(with(want, pointers), files{"extended": strings.Replace(lfsPointer, "oid", "ext-0-crypt sha256:"+strings.Repeat("0", 64)+"\noid", 1)})
	for name := range pointers {
		want[name] = weights
	}
	url := serve(t, fakeLFS("/m.git/info/lfs", commitAt(t, "m.git", content))).URL + "/m.git"
	requireDownload(t, env.Vars{"STORAGE_IGNORE_PATTERNS": "extended"}, url, want)
	requireFailure(t, nil, url, fault.Invalid, "extended: it needs the Git LFS extension ext-0-crypt")
}

func TestLFSConfigNamesTheServer(t *testing.T) {
	lfs := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		fakeLFS("/store", http.NotFoundHandler())(w, r)
	})
	vars := env.Vars{"GIT_USERNAME": "ann", "GIT_PASSWORD": "secret"}
	for _, config := range []string{"\uFEFF[lfs]\r\n\turl = " + lfs.URL + "/store/\r\n", "[remote \"origin\"]\nlfsurl = \"" + lfs.URL + "/store\"\n"} {
		server, trust := serveTLS(t, commitAt(t, "m.git", files{".lfsconfig": config, "f": lfsPointer}).ServeHTTP)
		requireDownload(t, with(vars, trust), server.URL+"/m.git", files{".lfsconfig": config, "f": weights})
	}
	server := serve(t, commitAt(t, "m.git", files{".lfsconfig": "[lfs]\nurl = ssh://git@host/m", "f": lfsPointer}).ServeHTTP)
	requireFailure(t, nil, server.URL+"/m.git", fault.Invalid, "lfs.url in .lfsconfig")
}

func TestTheGitPasswordStaysOffPlainHTTP(t *testing.T) {
	backend := fakeLFS("/m.git/info/lfs", commitAt(t, "m.git", files{"f": lfsPointer}))
	plain := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		if strings.HasPrefix(r.URL.Path, "/private.git") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend(w, r)
	})
	vars := env.Vars{"GIT_USERNAME": "ann", "GIT_PASSWORD": "secret"}
	requireDownload(t, vars, plain.URL+"/m.git", files{"f": weights})
	requireFailure(t, vars, plain.URL+"/private.git", fault.Denied, "never sent over http://")
}
