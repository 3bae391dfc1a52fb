package storage

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/glob"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// listedSources pairs each kind of source with an answer that it understands. The header is sent as
// Link and as Content-Range.
var listedSources = []struct{ uri, page, header string }{
	{"s3://b/m/", `<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>m/a%2Fb</Key><ETag>e</ETag><Size>1</Size></Contents>` +
		`<Contents><Key>m/a/c</Key><Size>0</Size></Contents><IsTruncated>false</IsTruncated><NextContinuationToken>t</NextContinuationToken></ListBucketResult>`, ""},
	{"gs://b/m/", `{"items":[{"name":"m/a/b","size":"1","generation":"2","crc32c":"AAAAAA=="},{"name":"m/a/c","size":"3","contentEncoding":"gzip"}],"nextPageToken":""}`, ""},
	{blobURL + "/m/", `<EnumerationResults><Blobs><Blob><Name Encoded="true">m/a%20b</Name><Properties><Content-Length>1</Content-Length></Properties></Blob></Blobs><NextMarker/></EnumerationResults>`, ""},
	{shareURL + "/m/", `<EnumerationResults><Entries><File><Name>a</Name></File><Directory><Name>d</Name></Directory></Entries></EnumerationResults>`, ""},
	{"hdfs://m", `{"FileStatus":{"type":"DIRECTORY"},"FileStatuses":{"FileStatus":[{"type":"FILE","pathSuffix":"a","length":1},{"type":"DIRECTORY","pathSuffix":"d"}]}}`, ""},
	{"hf://org/model", `[{"type":"file","path":"a/b","size":1,"oid":"ab","lfs":{"oid":"cd"}},{"type":"file","path":"a/c"}]`, `<https://hub/x?cursor=1>; rel="next"`},
	{"/f.bin", "x", "bytes 0-0/10"},
	{"hf://org/model/a/m-00001-of-00002.gguf", `[{"type":"file","path":"a/m-00001-of-00002.gguf"},{"type":"file","path":"a/m-00002-of-00002.gguf"}]`, ""},
	{"modelscope://org/model", `{"Code":200,"Data":{"Files":[{"Type":"tree","Path":"a"},{"Type":"blob","Path":"a/b","Size":1,"Sha256":"ab"}]}}`, ""},
}

// FuzzListing checks that whatever a store answers, the outcome is a known kind of error or a plan
// whose files can all be written inside the destination.
func FuzzListing(f *testing.F) {
	for i, s := range listedSources {
		f.Add(uint8(i), s.page, s.header)
	}
	var answer atomic.Pointer[http.HandlerFunc]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*answer.Load())(w, r) }))
	f.Cleanup(server.Close)
	vars := with(s3At(server.URL), env.Vars{
		"STORAGE_EMULATOR_HOST": server.URL, "AZURE_SERVICE_URL": server.URL, "HF_ENDPOINT": server.URL, "MODELSCOPE_ENDPOINT": server.URL,
		"HDFS_SECRET_DIR": f.TempDir(), "STORAGE_CONFIG": `{"HDFS_NAMENODE": "` + server.URL + `"}`,
	})
	f.Fuzz(func(t *testing.T, kind uint8, page, header string) {
		answer.Store(new(answering(page, header)))
		uri := listedSources[int(kind)%len(listedSources)].uri
		if strings.HasPrefix(uri, "/") {
			uri = server.URL + uri
		}
		address, err := parseURI(uri)
		require.NoError(t, err)
		trust, err := remote.NewTLSConfig(vars)
		require.NoError(t, err)
		cfg := &source.Config{Env: vars, HTTP: remote.Options{TLS: trust, ReadTimeout: time.Minute}}
		defer cfg.Close()
		listing, err := address.list(t.Context(), cfg)
		var p plan
		if err == nil {
			p, err = newPlan(listing, glob.Filter{})
		}
		if err != nil {
			require.ErrorAs(t, err, new(*fault.Error))
			return
		}
		requireWritable(t, p)
	})
}

// answering gives the page to the first few requests, and then ends the listing.
func answering(page, header string) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "/revision/"):
			_, _ = io.WriteString(w, `{"sha": "`+oldCommit+`"}`)
		case r.Method == http.MethodHead:
			sendFile(w, r, "e", "x")
		case requests.Add(1) == 1 || (r.FormValue("op") == "LISTSTATUS" && requests.Load() == 2):
			w.Header().Set("Link", header)
			if r.Header.Get("Range") != "" {
				w.Header().Set("Content-Range", header)
				w.WriteHeader(http.StatusPartialContent)
			}
			_, _ = io.WriteString(w, page)
		case r.FormValue("restype") != "":
			_, _ = io.WriteString(w, "<EnumerationResults/>")
		case r.FormValue("list-type") != "":
			_, _ = io.WriteString(w, "<ListBucketResult/>")
		default:
			_, _ = io.WriteString(w, "null")
		}
	}
}

func requireWritable(t *testing.T, p plan) {
	require.NotEmpty(t, p.objects)
	paths, total := map[string]bool{}, int64(0)
	for _, o := range p.objects {
		require.True(t, filepath.IsLocal(o.Path) && o.Path == path.Clean(o.Path) && o.Path != ".", o.Path)
		require.False(t, paths[o.Path] || strings.HasPrefix(o.Path, tree.StagePrefix) || path.Base(o.Path) == tree.RecordName, o.Path)
		require.GreaterOrEqual(t, o.Size, int64(transfer.UnknownSize))
		paths[o.Path], total = true, total+max(o.Size, 0)
	}
	for name := range paths {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			require.False(t, paths[dir], "%s is a file and a folder", dir)
		}
	}
	require.True(t, total >= 0 && total <= maxBytes)
	require.Contains(t, []int64{total, transfer.UnknownSize}, p.bytes)
}
