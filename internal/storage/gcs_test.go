package storage

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// fakeGCS serves the bucket "b" through the JSON API. An object's generation is
// its CRC32C, and one whose name ends in ".vocab" has the content encoding gzip.
func fakeGCS(objects files) http.HandlerFunc {
	crc := func(name string) uint32 {
		return crc32.Checksum([]byte(objects[name]), crc32.MakeTable(crc32.Castagnoli))
	}
	describe := func(name string) string {
		encoding := ""
		if strings.HasSuffix(name, ".vocab") {
			encoding = "gzip"
		}
		return fmt.Sprintf(`{"name": %q, "size": "%d", "generation": "%d", "crc32c": %q, "contentEncoding": %q}`, name, len(objects[name]),
			crc(name), base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc(name))), encoding)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/storage/v1/b/b/o", func(w http.ResponseWriter, r *http.Request) {
		page, next := pageOf(objects.Names(), r.FormValue("prefix"), r.FormValue("pageToken"))
		for i, name := range page {
			page[i] = describe(name)
		}
		fmt.Fprintf(w, `{"items": [%s], "nextPageToken": %q}`, strings.Join(page, ","), next)
	})
	mux.HandleFunc("/storage/v1/b/b/o/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		switch content, ok := objects[name]; {
		case ok && r.FormValue("alt") != "media":
			fmt.Fprint(w, describe(name))
		case ok && r.FormValue("generation") == strconv.Itoa(int(crc(name))):
			sendFile(w, r, "e", content)
		default:
			http.Error(w, `{"error": {"message": "No such object"}}`, http.StatusNotFound)
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"message": "The specified bucket does not exist."}}`, http.StatusNotFound)
	})
	return mux.ServeHTTP
}

var bucketContent = with(under("m/", model), files{"m-old/stale.bin": "stale"})

func TestGCS(t *testing.T) {
	vars := env.Vars{"STORAGE_EMULATOR_HOST": serve(t, fakeGCS(with(bucketContent, files{"m/": ""}))).URL}
	assert.Equal(t, len(model), requireDownload(t, vars, "gs://b/m", model).Verified)
	requireDownload(t, vars, "gs://b", bucketContent)
	requireDownload(t, vars, "gs://b/m/weights.bin", files{"weights.bin": weights})
	requireFailure(t, vars, "gs://b/m-", fault.NotFound, "no such key")
	requireFailure(t, vars, "gs://absent/m", fault.NotFound, "not found")
}

func TestGCSCompressedObject(t *testing.T) {
	server := serve(t, fakeGCS(files{"a.vocab": storagetest.Gzip(t, weights), "b": "b"}))
	requireDownload(t, env.Vars{"STORAGE_EMULATOR_HOST": server.URL}, "gs://b", files{"a.vocab": weights, "b": "b"})
}

func TestGCSGenerationReplacedMidway(t *testing.T) {
	newer := files{"weights.bin": storagetest.Random("newer", len(weights))}
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > 3 {
			fakeGCS(newer)(w, r)
		} else {
			fakeGCS(files{"weights.bin": weights})(w, r)
		}
	})
	requireDownload(t, env.Vars{"STORAGE_EMULATOR_HOST": server.URL}, "gs://b", newer)
}

func TestGCSServiceAccountKey(t *testing.T) {
	server, trust := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && r.FormValue("assertion") != "":
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			fakeGCS(model)(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	key := func(path string) string {
		return fmt.Sprintf(`{"type": "service_account", "client_email": "a@example.com", "token_uri": %q, "private_key": %q}`,
			server.URL+path, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))
	}
	dir := storagetest.Write(t, files{"good": "\uFEFF" + key("/token"), "revoked": key("/refuse"), "base64": "eyJ0eXBlIjoi"})
	vars := with(trust, env.Vars{"STORAGE_EMULATOR_HOST": server.URL})
	using := func(file string) env.Vars {
		return with(vars, env.Vars{"GOOGLE_APPLICATION_CREDENTIALS": dir + "/" + file})
	}

	requireDownload(t, using("good"), "gs://b", model)
	requireFailure(t, using("revoked"), "gs://b", fault.Denied, "cannot get a token")
	requireFailure(t, using("base64"), "gs://b", fault.Invalid, "not a JSON key")
	requireFailure(t, vars, "gs://b/m", fault.Denied, "no Google credentials were found")
}

func TestGCSListingWithoutChecksums(t *testing.T) {
	var damaged atomic.Bool
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/o"): // as under a customer-managed key
			page := httptest.NewRecorder()
			fakeGCS(model)(page, r)
			fmt.Fprint(w, strings.ReplaceAll(page.Body.String(), "crc32c", "withheld"))
		case damaged.Load() && strings.HasSuffix(r.URL.Path, "config.json") && r.FormValue("alt") == "media":
			fmt.Fprint(w, "[]")
		default:
			assert.NotEmpty(t, r.FormValue("generation"))
			fakeGCS(model)(w, r)
		}
	})
	vars := env.Vars{"STORAGE_EMULATOR_HOST": server.URL}
	assert.Equal(t, len(model), requireDownload(t, vars, "gs://b", model).Verified)
	damaged.Store(true)
	requireFailure(t, vars, "gs://b", fault.Mismatch, "config.json: checksum mismatch")
}

func TestGCSCompressedObjectHasARevision(t *testing.T) {
	holding := func(content string) env.Vars {
		return env.Vars{"STORAGE_EMULATOR_HOST": serve(t, fakeGCS(files{"a.vocab": storagetest.Gzip(t, content)})).URL}
	}
	revision := func(content string) string {
		return requireDownload(t, holding(content), "gs://b", files{"a.vocab": content}).Revision
	}
	assert.NotEqual(t, revision("one"), revision("two"))

	// A cache may have been pinned when such an object counted without its generation.
	pinned := fmt.Sprintf("%.16x", sha256.Sum256([]byte(`"a.vocab" "" -1`+"\n")))
	result, err := downloadOn(t, holding("one"), Request{Source: "gs://b", Dest: t.TempDir(), Revision: pinned})
	require.NoError(t, err)
	assert.Equal(t, pinned, result.Revision)
}
