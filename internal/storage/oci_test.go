package storage

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"
	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// A fakeRegistry serves one repository under any name. The end-to-end tests use a real one.
type fakeRegistry struct {
	content sync.Map // by digest or tag
	blobs   atomic.Int32
}

func (f *fakeRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stored, found := f.content.Load(path.Base(r.URL.Path))
	if !found {
		http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}`, http.StatusNotFound)
		return
	}
	if strings.Contains(r.URL.Path, "/blobs/") {
		f.blobs.Add(1)
	}
	sendFile(w, r, "blob", stored.(string))
}

func (f *fakeRegistry) store(mediaType, content string, annotations ...string) ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: mediaType, Digest: godigest.Digest(fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))), Size: int64(len(content)), Annotations: map[string]string{}}
	for pair := range slices.Chunk(annotations, 2) {
		d.Annotations[pair[0]] = pair[1]
	}
	f.content.Store(d.Digest.String(), content)
	return d
}

// tag makes a manifest or an index the one that :latest names.
func (f *fakeRegistry) tag(fields map[string]any) ocispec.Descriptor {
	fields["schemaVersion"] = 2
	text, _ := json.Marshal(fields)
	f.content.Store("latest", string(text))
	return f.store(ocispec.MediaTypeImageManifest, string(text))
}

func (f *fakeRegistry) push(config string, layers ...ocispec.Descriptor) ocispec.Descriptor {
	return f.tag(map[string]any{"config": f.store(config, "{}"), "layers": layers})
}

// pushFiles does what oras push does.
func (f *fakeRegistry) pushFiles(content files) string {
	var layers []ocispec.Descriptor
	for _, name := range content.Names() {
		layers = append(layers, f.store(ocispec.MediaTypeImageLayer, content[name], ocispec.AnnotationTitle, name))
	}
	return f.push(ocispec.MediaTypeEmptyJSON, layers...).Digest.String()
}

// reach returns the URI of a server's artifact, and the settings for plain HTTP.
func reach(server *httptest.Server) (string, env.Vars) {
	host := server.Listener.Addr().String()
	return "oci+fetch://" + host + "/team/model", env.Vars{origin.PlainHTTPVariable: host}
}

func newRegistry(t *testing.T) (*fakeRegistry, string, env.Vars) {
	registry := &fakeRegistry{}
	uri, vars := reach(serve(t, registry.ServeHTTP))
	return registry, uri, vars
}

type member = storagetest.Member

func TestOCIArtifactKeepsItsDigestAfterTheTagHasMoved(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	first := registry.pushFiles(model)
	result := requireDownload(t, vars, uri, model)
	assert.Equal(t, Result{Revision: first, Files: 4, Bytes: result.Bytes, Fetched: 4, Verified: 4}, result)

	second, dest := registry.pushFiles(with(model, files{"config.json": "[]"})), t.TempDir()
	requireDownload(t, vars, uri+":latest@"+first, model)
	_, result, err := downloadInto(t, vars, Request{Source: uri, Dest: dest, Revision: first})
	require.NoError(t, err)
	assert.Equal(t, first, result.Revision)
	storagetest.Require(t, model, dest)

	registry.blobs.Store(0)
	_, result, err = downloadInto(t, vars, Request{Source: uri, Dest: dest})
	require.NoError(t, err)
	assert.Equal(t, second, result.Revision)
	assert.EqualValues(t, 1, registry.blobs.Load(), "only the changed file is fetched")

	registry.content.Delete(first)
	_, _, err = downloadInto(t, vars, Request{Source: uri, Dest: dest, Revision: first})
	assert.ErrorContains(t, err, "no such repository, tag or digest (HTTP 404, manifest unknown)")
}

func TestOCIArtifactInEachFormOfModelPack(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	const kind, named, described = "application/vnd.cncf.model.weight.v1.", "org.cncf.model.filepath", "org.cncf.model.file.metadata+json"
	tarOf := func(name string) string { return storagetest.Tar(t, member{Name: name, Content: name}) }
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	registry.push("application/vnd.cncf.model.config.v1+json",
		registry.store(kind+"raw", weights, named, "w/raw.bin"),
		registry.store(kind+"raw", "#!", named, "run.sh", described, `{"mode": 493}`),
		registry.store("application/vnd.cnai.model.doc.v1.raw", "old", "org.cnai.model.filepath", "README.md"),
		registry.store(kind+"tar", tarOf("w/plain.bin"), named, "w/plain.bin", described, `{"typeflag": 0}`),
		registry.store(kind+"tar+gzip", storagetest.Gzip(t, tarOf("config.json"))),
		registry.store(kind+"tar+zstd", string(encoder.EncodeAll([]byte(tarOf("w/zstd.bin")), nil)), named, "w"),
		registry.store(ocispec.MediaTypeImageLayerGzip, storagetest.Gzip(t, tarOf("folder/a.json")), ocispec.AnnotationTitle, "folder", "io.deis.oras.content.unpack", "true"),
		registry.store("application/x-other", "nameless"))
	dest := t.TempDir()
	notices, result, err := downloadInto(t, vars, Request{Source: uri, Dest: dest})
	require.NoError(t, err)
	small := files{"config.json": "config.json", "folder/a.json": "folder/a.json"}
	storagetest.Require(t, with(small, files{"w/raw.bin": weights, "run.sh": "#!", "README.md": "old", "w/plain.bin": "w/plain.bin", "w/zstd.bin": "w/zstd.bin"}), dest)
	assert.Equal(t, 7, result.Files)
	assert.Contains(t, notices, "layer 8, of the type")
	info, err := os.Stat(filepath.Join(dest, "run.sh"))
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&0o100)

	result = requireDownload(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "*.json"}), uri, small)
	assert.Equal(t, 3, result.Fetched, "a layer is fetched only if it may hold a wanted file")
}

func TestOCIImageGivesItsModelsFolder(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	layer := func(members ...member) ocispec.Descriptor {
		return registry.store(ocispec.MediaTypeImageLayerGzip, storagetest.Gzip(t, storagetest.Tar(t, members...)))
	}
	file := func(name string) member { return member{Name: name, Content: name} }
	base := layer(member{Type: tar.TypeChar, Name: "dev/null"}, member{Type: tar.TypeSymlink, Name: "bin", Content: "/usr/bin"}, file("models-old/x"),
		file("models/gone"), file("./models/dir/old"), file("/models/kept"), file("models/swap/inside"), file("models/replaced"),
		member{Type: tar.TypeSymlink, Name: "models/dir/link", Content: "old"})
	image := registry.push(ocispec.MediaTypeImageConfig, base, layer(), layer(
		file("models/.wh.gone"), file("models/dir/new"), file("models/dir/.wh..wh..opq"), file("models/swap"), member{Name: "models/replaced", Content: "new"},
		member{Type: tar.TypeSymlink, Name: "models/dir/latest", Content: "/models/kept"}, member{Type: tar.TypeLink, Name: "models/same", Content: "models/kept"}))
	other := registry.push(ocispec.MediaTypeImageConfig, layer(file("models/arm")))
	image.Platform, other.Platform = &ocispec.Platform{OS: "linux", Architecture: "amd64"}, &ocispec.Platform{OS: "linux", Architecture: "arm64"}
	index := registry.tag(map[string]any{"manifests": []ocispec.Descriptor{other, image}})
	result := requireDownload(t, vars, uri, files{
		"kept": "/models/kept", "same": "/models/kept", "dir/new": "models/dir/new", "dir/latest": "-> ../kept", "swap": "models/swap", "replaced": "new",
	})
	assert.Equal(t, index.Digest.String(), result.Revision)

	registry.push(ocispec.MediaTypeImageConfig, base, layer(file(".wh.models")))
	requireFailure(t, vars, uri, fault.NotFound, "the image has no files in /models")
	registry.push(ocispec.MediaTypeImageConfig, layer(member{Type: tar.TypeSymlink, Name: "models/w", Content: "/opt/w"}))
	requireFailure(t, vars, uri, fault.Unsafe, `the link "w" points to "/opt/w", outside /models`)
}

func TestOCIArtifactThatIsBadIsRefused(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	registry.pushFiles(files{"../up": "x"})
	requireFailure(t, vars, uri, fault.Unsafe, "leaves the destination")
	registry.push("x", registry.store("application/vnd.cncf.model.code.v1.tar", storagetest.Tar(t, member{Name: "../up", Content: "x"})))
	requireFailure(t, vars, uri, fault.Unsafe, "leaves the destination")
	registry.push("x", ocispec.Descriptor{Digest: "sha256:../../other", Size: 1})
	requireFailure(t, vars, uri, fault.Unsafe, "only a SHA-256 digest")
	registry.push("x", registry.store("x", "nameless"))
	requireFailure(t, vars, uri, fault.NotFound, "none of its layers has a file name")

	digest := registry.pushFiles(files{"w": "right"})
	registry.content.Store(registry.store("", "right").Digest.String(), "wrong")
	requireFailure(t, vars, uri, fault.Mismatch, "w: checksum mismatch")
	registry.content.Store(digest, `{"schemaVersion": 2}`)
	requireFailure(t, vars, uri+"@"+digest, fault.Invalid, "mismatch")
	registry.content.Store("latest", strings.Repeat(" ", 4<<20+1))
	requireFailure(t, vars, uri, fault.Unsafe, "its manifest has more than 4 MiB")
	requireFailure(t, nil, uri, fault.Invalid, "list it in the setting storageInitializer.ociPlainHttpRegistries")
	assert.NotContains(t, requireFailure(t, nil, "oci+fetch://me:hunter22@127.0.0.1/m", fault.Invalid, "the URI must be oci+fetch://REGISTRY"), "hunter22")
}

// behindTokens serves a registry that trades a password for a token, and that keeps its blobs on another server.
func behindTokens(t *testing.T, registry *fakeRegistry, redirects *atomic.Int32) *httptest.Server {
	var ranges atomic.Int32
	store := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		if r.Header.Get("Range") != "" && ranges.Add(1) == 2 {
			w.Header().Set("Content-Length", "100")
			w.Header().Set("Content-Range", strings.Replace(r.Header.Get("Range"), "=", " ", 1)+"/*")
			w.WriteHeader(http.StatusPartialContent)
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
		registry.ServeHTTP(w, r)
	})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "right-password":
			fmt.Fprint(w, `{"token": "pull"}`)
		case r.URL.Path == "/token":
			http.Error(w, `{"errors": [{"code": "DENIED", "message": "wrong password `+password+`"}]}`, http.StatusUnauthorized)
		case r.Header.Get("Authorization") != "Bearer pull":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/blobs/"):
			redirects.Add(1)
			http.Redirect(w, r, store.URL+r.URL.Path+"?sig=1", http.StatusTemporaryRedirect)
		default:
			registry.ServeHTTP(w, r)
		}
	})
}

func TestOCIArtifactWithPullSecrets(t *testing.T) {
	var redirects atomic.Int32
	registry := &fakeRegistry{}
	server := behindTokens(t, registry, &redirects)
	uri, vars := reach(server)
	registry.pushFiles(files{"weights.bin": weights})
	entry := func(location, password string) string {
		return fmt.Sprintf(`{%q: {"auth": %q}}`, server.Listener.Addr().String()+location, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
	}
	secrets := func(content files) env.Vars {
		return with(vars, env.Vars{origin.PullSecretsVariable: storagetest.Write(t, content), "STORAGE_CONNECTIONS": "1"})
	}
	stale := `{"auths": ` + entry("", "stale-password") + `}`

	requireFailure(t, vars, uri, fault.Denied, "to the imagePullSecrets of the pod or its ServiceAccount")
	requireFailure(t, secrets(files{"a": entry("/other", "right-password")}), uri, fault.Denied, "add a Secret for")
	assert.NotContains(t, requireFailure(t, secrets(files{"a": stale}), uri, fault.Denied, "check the pull secret"), "stale-password")
	assert.NotContains(t, requireFailure(t, secrets(files{"a": stale[:40]}), uri, fault.Invalid, "the pull secret a is not a Docker config"), "auths")
	requireDownload(t, secrets(files{"a": stale, "b": entry("", "right-password")}), uri, files{"weights.bin": weights})
	assert.EqualValues(t, 1, redirects.Load(), "six ranges, of which one is cut, share one signed URL")
}

func TestOCIArtifactThroughMirrors(t *testing.T) {
	registry, uri, vars := newRegistry(t)
	host, copied := vars[origin.PlainHTTPVariable], &fakeRegistry{}
	digest := registry.pushFiles(model)
	copied.pushFiles(model)
	stale := files{"config.json": "stale"}
	copied.pushFiles(stale)
	mirror := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{host, "http://" + host}, []string{r.URL.Query().Get("ns"), r.Header.Get("X-Dragonfly-Registry")})
		assert.True(t, strings.HasPrefix(r.URL.Path, "/v2/proxy/team/model/"), r.URL.Path)
		copied.ServeHTTP(w, r)
	})
	broken := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	foreign := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("this mirror is another registry's") })
	vars = with(vars, env.Vars{origin.NodeVariable: "127.0.0.1", origin.MirrorsVariable: fmt.Sprintf(
		`[{"registry": "other.example", "url": %q}, {"registry": "*", "url": %q}, {"registry": %q, "url": "%s/proxy"}]`,
		foreign.URL, broken.URL, host, strings.Replace(mirror.URL, "127.0.0.1", "{node}", 1))})

	assert.Equal(t, digest, requireDownload(t, vars, uri, model).Revision, "the registry says what the tag means")
	assert.Zero(t, registry.blobs.Load())

	copied.content.Delete(copied.store("", "{}").Digest.String())
	copied.content.Store(copied.store("", weights).Digest.String(), storagetest.Random("damaged", len(weights)))
	requireDownload(t, vars, uri, model)
	assert.EqualValues(t, 1+6, registry.blobs.Load(), "the registry makes up for the missing and the damaged blob")
}

func TestOCIMirrorServesWhileTheRegistryIsDown(t *testing.T) {
	var redirects atomic.Int32
	copied := &fakeRegistry{}
	copied.pushFiles(model)
	uri, vars := reach(serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	vars[origin.PullSecretsVariable] = storagetest.Write(t, files{"a": fmt.Sprintf(`{%q: {"username": "me", "password": "right-password"}}`, vars[origin.PlainHTTPVariable])})
	mirror := `[{"registry": "*", "url": "` + behindTokens(t, copied, &redirects).URL + `", "sendCredentials": %t}]`
	requireFailure(t, with(vars, env.Vars{origin.MirrorsVariable: fmt.Sprintf(mirror, false)}), uri, fault.Unavailable, "HTTP 502")
	requireDownload(t, with(vars, env.Vars{origin.MirrorsVariable: fmt.Sprintf(mirror, true)}), uri, model)
}
