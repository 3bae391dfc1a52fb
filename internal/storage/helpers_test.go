package storage

import (
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// testPartSize makes a small file take the path of a large one.
const testPartSize = 64 << 10

type files = storagetest.Files

var (
	weights = storagetest.Random("weights", 5*testPartSize+17)
	// model has what trips stores up: an empty file, and names that need escaping.
	model = files{"config.json": "{}", "pkg/__init__.py": "", "pkg/a b+c%20&d=é?#.txt": "odd", "weights.bin": weights}
)

func TestMain(m *testing.M) {
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	os.Exit(m.Run())
}

func newClient(t *testing.T, vars env.Vars) *Client {
	t.Helper()
	c, err := NewClient(vars)
	require.NoError(t, err)
	c.settings.partSize, c.settings.backoff = testPartSize, time.Millisecond
	return c
}

// requireDownload checks that uri yields exactly the wanted files.
func requireDownload(t *testing.T, vars env.Vars, uri string, want files) Result {
	t.Helper()
	dest := t.TempDir()
	result, err := newClient(t, vars).Download(t.Context(), Request{Source: uri, Dest: dest})
	require.NoError(t, err)
	storagetest.Require(t, want, dest)
	return result
}

// downloadInto also returns the notices, one on each line.
func downloadInto(t *testing.T, vars env.Vars, req Request) (notices string, result Result, err error) {
	var mu sync.Mutex
	req.OnNotice = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		notices += text + "\n"
	}
	result, err = newClient(t, vars).Download(t.Context(), req)
	return notices, result, err
}

// requireFailure checks how uri fails and that no file gets its name. It returns the message.
func requireFailure(t *testing.T, vars env.Vars, uri string, kind fault.Kind, phrase string) string {
	t.Helper()
	dest := t.TempDir()
	_, err := newClient(t, vars).Download(t.Context(), Request{Source: uri, Dest: dest})
	var failure *Error
	require.ErrorAs(t, err, &failure)
	require.ErrorContains(t, err, phrase)
	require.Equal(t, kind, failure.Kind, err)
	for name := range storagetest.Read(t, dest) {
		require.True(t, strings.HasPrefix(name, ".berth-partial-"), name)
	}
	return err.Error()
}

func with[M ~map[string]string](base, changes M) M {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}

func under(prefix string, f files) files {
	moved := files{}
	for name, content := range f {
		moved[prefix+name] = content
	}
	return moved
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// serveTLS returns a server, and the settings with which a pod would trust it.
func serveTLS(t *testing.T, handler http.HandlerFunc) (*httptest.Server, env.Vars) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, env.Vars{"CA_BUNDLE_VOLUME_MOUNT_POINT": storagetest.Write(t, files{"cabundle.crt": "\uFEFF" + certificateOf(server)})}
}

func certificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// sendFile answers with ranges and conditions, as a store does.
func sendFile(w http.ResponseWriter, r *http.Request, etag, content string) {
	w.Header().Set("ETag", `"`+etag+`"`)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

// pageOf returns two of the names that start with prefix, and the token for the rest.
func pageOf(names []string, prefix, token string) (page []string, next string) {
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			page = append(page, name)
		}
	}
	first, _ := strconv.Atoi(token)
	if page = page[first:]; len(page) > 2 {
		return page[:2], strconv.Itoa(first + 2)
	}
	return page, ""
}

func send(t *testing.T, req *http.Request) {
	t.Helper()
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	require.Less(t, resp.StatusCode, 300, "%s %s: %s", req.Method, req.URL.Path, body)
}
