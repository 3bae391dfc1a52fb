package storage

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

var (
	oldCommit  = strings.Repeat("a", 40)
	newCommit  = strings.Repeat("b", 40)
	ggufCommit = strings.Repeat("d", 40)
	ggufs      = files{
		"small-Q4_K_M.gguf": weights, "small-Q8_0.gguf": "q8", "README.md": "read me", "extra/my data.zip": "not unpacked",
		"f16/big-00001-of-00002.gguf": "one", "f16/big-00002-of-00002.gguf": "two", "f16/sub/notes": "notes",
		"f16-old/big-00001-of-00002.gguf": "alone",
	}
	commits = map[string]files{ggufCommit: ggufs, oldCommit: model, newCommit: {"config.json": "new", "data.zip": "not unpacked"}}
)

// fakeHub serves the repository org/model. Its main branch moves as soon as it
// has been looked up once.
func fakeHub(t *testing.T) http.HandlerFunc {
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		sendFile(w, r, "cdn", weights)
	})
	var moved atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/org/model/revision/{revision}", func(w http.ResponseWriter, r *http.Request) {
		switch revision := r.PathValue("revision"); {
		case revision == "main" && !moved.Swap(true), revision == oldCommit:
			fmt.Fprintf(w, `{"sha": %q}`, oldCommit)
		case revision == "gguf", revision == "refs/pr/2":
			fmt.Fprintf(w, `{"sha": %q}`, ggufCommit)
		case revision == "main", revision == "refs/pr/1":
			fmt.Fprintf(w, `{"sha": %q}`, newCommit)
		default:
			hubError(w, http.StatusNotFound, "RevisionNotFound")
		}
	})
	mux.HandleFunc("/api/models/org/model/tree/{commit}", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "true", r.FormValue("recursive"))
		tree := commits[r.PathValue("commit")]
		page, next := pageOf(tree.Names(), "", r.FormValue("cursor"))
		if next != "" {
			link := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: "recursive=true&cursor=" + next}
			if r.TLS != nil {
				link.Scheme = "https"
			}
			w.Header().Set("Link", "<"+link.String()+`>; rel="next"`)
		}
		fmt.Fprint(w, `[{"type": "directory", "path": "pkg", "size": 0}`)
		for _, name := range page {
			content := tree[name]
			fmt.Fprintf(w, `, {"type": "file", "path": %q, "size": %d`, name, len(content))
			if content == weights {
				fmt.Fprintf(w, `, "oid": %q, "lfs": {"oid": "%x"}}`, strings.Repeat("c", 40), sha256.Sum256([]byte(content)))
			} else {
				fmt.Fprintf(w, `, "oid": "%x"}`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
			}
		}
		fmt.Fprint(w, "]")
	})
	mux.HandleFunc("/org/model/resolve/{commit}/{path...}", func(w http.ResponseWriter, r *http.Request) {
		if content := commits[r.PathValue("commit")][r.PathValue("path")]; content != weights {
			sendFile(w, r, "hub", content)
		} else {
			http.Redirect(w, r, cdn.URL+"/blob?Signature=x", http.StatusFound)
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { hubError(w, http.StatusUnauthorized, "RepoNotFound") })
	return mux.ServeHTTP
}

func hubError(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func TestHubBranchMovesDuringTheDownload(t *testing.T) {
	vars := env.Vars{"HF_ENDPOINT": serve(t, fakeHub(t)).URL + "/"}
	result := requireDownload(t, vars, "hf://org/model", model)
	assert.Equal(t, Result{Revision: oldCommit, Files: 4, Bytes: int64(len(weights) + 5), Fetched: 4, Verified: 4}, result)
	assert.Equal(t, newCommit, requireDownload(t, vars, "hf://org/model/", commits[newCommit]).Revision)
}

func TestHubRevisions(t *testing.T) {
	vars := env.Vars{"HF_ENDPOINT": serve(t, fakeHub(t)).URL}
	requireDownload(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "*.zip"}), "hf://org/model:refs/pr/1", files{"data.zip": "not unpacked"})
	requireFailure(t, vars, "hf://org/model:v9", fault.NotFound, "no such branch, tag or commit")
	requireFailure(t, vars, "hf://org/other", fault.NotFound, "no such repository; if it is private, set HF_TOKEN")
}

func TestHubPaths(t *testing.T) {
	vars := env.Vars{"HF_ENDPOINT": serve(t, fakeHub(t)).URL, "STORAGE_IGNORE_PATTERNS": "*.gguf"}
	split := files{"big-00001-of-00002.gguf": "one", "big-00002-of-00002.gguf": "two"}
	requireDownload(t, vars, "hf://org/model/pkg/__init__.py", files{"__init__.py": ""})
	for rest, want := range map[string]files{
		"/small-Q4_K_M.gguf:gguf":                {"small-Q4_K_M.gguf": weights},
		":gguf/small-Q8_0.gguf":                  {"small-Q8_0.gguf": "q8"},
		":refs/pr/2/extra/my data.zip":           {"my data.zip": "not unpacked"},
		"/f16/big-00002-of-00002.gguf:refs/pr/2": split,
		"/f16/:gguf":                             {"sub/notes": "notes"},
	} {
		assert.Equal(t, ggufCommit, requireDownload(t, vars, "hf://org/model"+rest, want).Revision)
	}
	for rest, phrase := range map[string]string{
		"/small-q4.gguf:gguf":                   `the nearest names are "small-Q4_K_M.gguf", "small-Q8_0.gguf"`,
		"/blob/main/README.md:gguf":             `the nearest names are "README.md"`,
		"/F16:gguf":                             `the nearest names are "f16"`,
		"/zzz:gguf":                             "check the path and the revision",
		"/f16-old/big-00001-of-00002.gguf:gguf": `lacks its part "f16-old/big-00002-of-00002.gguf"`,
		":v9/small-Q8_0.gguf":                   "no such branch, tag or commit",
	} {
		requireFailure(t, vars, "hf://org/model"+rest, fault.NotFound, phrase)
	}
	for _, rest := range []string{":gguf/config.json", "/config.json:deleted"} {
		dest := t.TempDir()
		_, _, err := downloadInto(t, vars, Request{Source: "hf://org/model" + rest, Dest: dest, Revision: oldCommit})
		assert.NoError(t, err)
		storagetest.Require(t, files{"config.json": "{}"}, dest)
	}
}

func TestHubGatedRepository(t *testing.T) {
	hub := fakeHub(t)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); {
		case token == "hf_accepted" || strings.HasPrefix(r.URL.Path, "/api/"):
			hub(w, r)
		case token == "hf_mistyped":
			w.Header().Set("X-Error-Message", "Invalid token "+token)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			hubError(w, http.StatusForbidden, "GatedRepo")
		}
	})
	vars, uri := env.Vars{"HF_ENDPOINT": server.URL}, "hf://org/model:"+oldCommit
	requireFailure(t, vars, uri, fault.Gated, "accept its terms on the Hub and set HF_TOKEN")
	requireFailure(t, with(vars, env.Vars{"HF_TOKEN": "hf_mistyped"}), uri, fault.Denied, "Invalid token [redacted]")
	requireDownload(t, with(vars, env.Vars{"HF_TOKEN": "hf_accepted\n"}), uri, model)
	requireDownload(t, with(vars, env.Vars{"HF_TOKEN_PATH": storagetest.Write(t, files{"token": "\uFEFFhf_accepted\r\n"}) + "/token"}), uri, model)
}

func TestHubRateLimitAndDamage(t *testing.T) {
	hub := fakeHub(t)
	var requests atomic.Int32
	var damaged atomic.Bool
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case requests.Add(1) <= 3:
			w.Header().Set("RateLimit", `"api";r=0;t=0`)
			w.Header().Set("Retry-After", "86400") // RateLimit comes first.
			w.WriteHeader(http.StatusTooManyRequests)
		case damaged.Load() && strings.HasSuffix(r.URL.Path, "config.json"):
			fmt.Fprint(w, "[]")
		default:
			hub(w, r)
		}
	})
	vars, uri := env.Vars{"HF_ENDPOINT": server.URL}, "hf://org/model:"+oldCommit
	requireDownload(t, vars, uri, model)
	damaged.Store(true)
	requireFailure(t, vars, uri, fault.Mismatch, "config.json: checksum mismatch: the source gives the git hash")
}

func TestOneBundleCoversEverySource(t *testing.T) {
	s3, trust := serveTLS(t, fakeS3(model))
	hub, _ := serveTLS(t, fakeHub(t))
	gcs, _ := serveTLS(t, fakeGCS(model))
	azure, _ := serveTLS(t, fakeAzure(model))
	scope, _ := serveTLS(t, fakeModelScope(t, model))
	vars := with(s3At(s3.URL), env.Vars{
		"HF_ENDPOINT": hub.URL, "STORAGE_EMULATOR_HOST": gcs.URL, "AZURE_SERVICE_URL": azure.URL,
		"MODELSCOPE_DOMAIN": scope.Listener.Addr().String(),
	})
	for uri, want := range map[string]files{
		"s3://b": model, "hf://org/model": model, "gs://b": model, blobURL: model, s3.URL + "/b/weights.bin": {"weights.bin": weights},
		"modelscope://org/model": model,
	} {
		requireFailure(t, vars, uri, fault.Untrusted, `has the unknown issuer "O=Acme Co"`)
		requireDownload(t, with(vars, trust), uri, want)
	}
	bundle := trust["CA_BUNDLE_VOLUME_MOUNT_POINT"] + "/cabundle.crt"
	requireDownload(t, with(vars, env.Vars{"AWS_CA_BUNDLE": bundle}), "s3://b", model)
	requireFailure(t, with(vars, env.Vars{"AWS_CA_BUNDLE": bundle + "x"}), "s3://b", fault.Invalid, "CA bundle that AWS_CA_BUNDLE names")

	unverified := with(vars, env.Vars{"S3_VERIFY_SSL": "0"})
	requireDownload(t, unverified, "s3://b", model)
	requireFailure(t, unverified, "hf://org/model", fault.Untrusted, "unknown issuer")
}

func TestABadBundleIsAWarningExceptForS3(t *testing.T) {
	plain := serve(t, fakeS3(model))
	for phrase, vars := range map[string]env.Vars{
		"holds no PEM certificate":           {"CA_BUNDLE_VOLUME_MOUNT_POINT": storagetest.Write(t, files{"cabundle.crt": "junk"})},
		"/etc/ssl/custom-certs/cabundle.crt": {"CA_BUNDLE_CONFIGMAP_NAME": "bundle"},
		"that AWS_CA_BUNDLE names":           {"AWS_CA_BUNDLE": t.TempDir() + "/absent"},
	} {
		notices, _, err := downloadInto(t, vars, Request{Source: plain.URL + "/b/config.json", Dest: t.TempDir()})
		assert.NoError(t, err)
		assert.Contains(t, notices, phrase)
		requireFailure(t, with(s3At(plain.URL), vars), "s3://b", fault.Invalid, phrase)
	}
	secure, trust := serveTLS(t, fakeS3(model))
	requireDownload(t, with(trust, env.Vars{"AWS_CA_BUNDLE": t.TempDir() + "/absent"}), secure.URL+"/b/config.json", files{"config.json": "{}"})
}

func TestHubResolvesEachFileOnce(t *testing.T) {
	var resolves, refusals atomic.Int32
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if signed := r.FormValue("range"); signed != "" && signed != r.Header.Get("Range") {
			refusals.Add(1)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		sendFile(w, r, "cdn", weights)
	})
	hub := fakeHub(t)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/weights.bin") {
			hub(w, r)
			return
		}
		resolves.Add(1)
		http.Redirect(w, r, cdn.URL+"/blob?range="+url.QueryEscape(r.Header.Get("Range")), http.StatusFound)
	})
	requireDownload(t, env.Vars{"HF_ENDPOINT": server.URL}, "hf://org/model", model)
	assert.Equal(t, []int32{1, 0}, []int32{resolves.Swap(0), refusals.Load()})

	requireDownload(t, nil, server.URL+"/org/model/resolve/main/weights.bin", files{"weights.bin": weights})
	assert.EqualValues(t, 2, resolves.Load(), "as a plain URL: one for the first byte, and one for the rest")
}

// linkRewriter names another server in the link to the next page.
type linkRewriter struct {
	http.ResponseWriter
	from, to string
}

func (w linkRewriter) Write(p []byte) (int, error) {
	w.Header().Set("Link", strings.Replace(w.Header().Get("Link"), w.from, w.to, 1))
	return w.ResponseWriter.Write(p)
}

func TestAHubMirrorIsNeverLeft(t *testing.T) {
	hub, origin := fakeHub(t), serve(t, http.NotFound)
	mirror := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer hf_token", r.Header.Get("Authorization"))
		hub(linkRewriter{w, "http://" + r.Host, origin.URL}, r)
	})
	requireDownload(t, env.Vars{"HF_ENDPOINT": mirror.URL, "HF_TOKEN": "hf_token"}, "hf://org/model", model)
}
