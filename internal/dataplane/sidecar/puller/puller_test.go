package puller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// A pod is a puller with its folders, a store and a model server.
type pod struct {
	*puller.Puller
	t              *testing.T
	config, models string
	stop           func()
	fetch          func(ctx context.Context, uri, dir string) error

	mu sync.Mutex
	// loaded maps a model to the content of its file, which is its URI.
	loaded  map[string]string
	actions []string
	// broken holds the actions that fail, and "listen" if the server is down.
	broken map[string]bool
}

func newPod(t *testing.T) *pod {
	p := &pod{t: t, config: t.TempDir(), models: t.TempDir(), loaded: map[string]string{}, broken: map[string]bool{}}
	p.fetch = p.download
	return p
}

func (p *pod) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *pod) start() {
	var err error
	download := func(ctx context.Context, want sidecarapi.Spec, dir string) (string, error) {
		return "", p.fetch(ctx, want.StorageURI, dir)
	}
	p.Puller, err = puller.New(puller.Config{ConfigDir: p.config, ModelDir: p.models, Download: download, Backoff: time.Millisecond}, "server", p, nil, zap.NewNop())
	require.NoError(p.t, err)
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	p.t.Cleanup(p.stop)
}

func (p *pod) download(ctx context.Context, uri, dir string) (err error) {
	p.locked(func() {
		if p.actions = append(p.actions, "fetch "+uri); p.broken["fetch "+uri] {
			err = errors.New("no such key")
		}
	})
	if uri == "endless" {
		<-ctx.Done()
	}
	if err = errors.Join(err, ctx.Err(), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "model"), []byte(uri), 0o644)
}

func (p *pod) RoundTrip(req *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.broken["listen"] {
		return nil, syscall.ECONNREFUSED
	}
	w, parts := httptest.NewRecorder(), strings.Split(req.URL.Path, "/")
	name, verb := parts[len(parts)-2], parts[len(parts)-1]
	if verb != "ready" {
		p.actions = append(p.actions, verb+" "+name)
	}
	content, err := os.ReadFile(filepath.Join(p.models, name, "model"))
	switch {
	case p.broken[verb+" "+name] || (verb == "load" && err != nil):
		http.Error(w, "out of memory", http.StatusInternalServerError)
	case verb == "load":
		p.loaded[name] = string(content)
	case verb == "unload":
		delete(p.loaded, name)
	case p.loaded[name] == "":
		w.WriteHeader(http.StatusNotFound)
	}
	return w.Result(), nil
}

// write replaces the list as the kubelet does.
func (p *pod) write(content []byte) {
	version, err := os.MkdirTemp(p.config, "..version")
	at := func(name string) string { return filepath.Join(p.config, name) }
	require.NoError(p.t, errors.Join(err, os.WriteFile(filepath.Join(version, sidecarapi.ModelsFile), content, 0o644),
		os.Symlink(version, at("..data_tmp")), os.Rename(at("..data_tmp"), at("..data"))))
	_ = os.Symlink("..data/"+sidecarapi.ModelsFile, at(sidecarapi.ModelsFile)) // It is there from the second time on.
}

type uris = map[string]string

func (p *pod) list(models uris) {
	list := []sidecarapi.Model{}
	for name, uri := range models {
		list = append(list, sidecarapi.Model{Name: name, Spec: sidecarapi.Spec{StorageURI: uri}})
	}
	content, _ := json.Marshal(list)
	p.write(content)
}

func (p *pod) eventually(check func(*assert.CollectT)) {
	p.t.Helper()
	require.EventuallyWithT(p.t, check, 2*time.Minute, 5*time.Millisecond)
}

// await waits until just these models are loaded, and returns what was done since the last call.
func (p *pod) await(want uris) (actions []string) {
	p.t.Helper()
	p.eventually(func(c *assert.CollectT) {
		report := p.Report()
		require.Len(c, report, len(want))
		for name, uri := range want {
			require.Equal(c, sidecarapi.Progress{Digest: sidecarapi.Spec{StorageURI: uri}.Digest(), Phase: sidecarapi.Loaded}, report[name])
		}
		p.locked(func() { assert.Equal(c, want, p.loaded) })
	})
	p.locked(func() { actions, p.actions = p.actions, nil })
	return actions
}

func (p *pod) awaitPhase(name string, phase sidecarapi.Phase, message string) {
	p.t.Helper()
	p.eventually(func(c *assert.CollectT) {
		got := p.Report()[name]
		assert.Equal(c, phase, got.Phase)
		assert.Contains(c, got.Message, message)
	})
}

func TestOnlyWhatChangedIsTouched(t *testing.T) {
	p := newPod(t)
	p.list(uris{"a": "a1", "b": "b1", "../escape": "x"})
	p.start()
	assert.ElementsMatch(t, []string{"fetch a1", "load a", "fetch b1", "load b"}, p.await(uris{"a": "a1", "b": "b1"}))
	assert.True(t, p.Started())

	p.list(uris{"a": "a2", "b": "b1"})
	assert.Equal(t, []string{"unload a", "fetch a2", "load a"}, p.await(uris{"a": "a2", "b": "b1"}))
	p.write([]byte("[{"))
	p.list(uris{"a": "a2"})
	assert.Equal(t, []string{"unload b"}, p.await(uris{"a": "a2"}))
	assert.NoDirExists(t, filepath.Join(p.models, "b"))
}

func TestARestartOfTheSidecarRepeatsNothing(t *testing.T) {
	p := newPod(t)
	p.list(uris{"kept": "k", "gone": "g"})
	p.start()
	p.await(uris{"kept": "k", "gone": "g"})
	p.stop()
	p.list(uris{"kept": "k"})
	p.start()
	assert.Equal(t, []string{"unload gone"}, p.await(uris{"kept": "k"}))
}

func TestARestartOfTheServerIsNoticed(t *testing.T) {
	p := newPod(t)
	want := uris{"a": "a1", "b": "b1"}
	p.list(want)
	p.start()
	p.await(want)
	p.locked(func() { clear(p.loaded) })
	p.Verify()
	assert.ElementsMatch(t, []string{"load a", "load b"}, p.await(want))
}

func TestFailuresAreReportedAndRetried(t *testing.T) {
	p := newPod(t)
	p.broken = map[string]bool{"listen": true, "fetch a1": true, "load b": true}
	p.list(uris{"a": "a1", "b": "b1"})
	p.start()
	p.awaitPhase("a", sidecarapi.DownloadFailed, "no such key")
	p.awaitPhase("b", sidecarapi.Loading, "not listening")
	assert.False(t, p.Started())

	p.locked(func() { delete(p.broken, "listen") })
	p.awaitPhase("b", sidecarapi.LoadFailed, "answered 500 to the load: out of memory")
	assert.True(t, p.Started(), "a broken model does not keep the others from serving")

	p.locked(func() { clear(p.broken) })
	actions := p.await(uris{"a": "a1", "b": "b1"})
	assert.Len(t, slices.DeleteFunc(actions, func(a string) bool { return a != "fetch b1" }), 1)
}

func TestAnEditEndsADownload(t *testing.T) {
	p := newPod(t)
	p.list(uris{"a": "endless"})
	p.start()
	p.eventually(func(c *assert.CollectT) { p.locked(func() { assert.NotEmpty(c, p.actions) }) })
	p.list(uris{"a": "a1"})
	p.await(uris{"a": "a1"})
}

func TestAThousandModels(t *testing.T) {
	p, want := newPod(t), uris{}
	for i := range 1000 {
		want[fmt.Sprint("m", i)] = fmt.Sprint("uri", i)
	}
	p.list(want)
	p.start()
	assert.Len(t, p.await(want), 2000)
	assert.True(t, p.Started())
	p.list(uris{})
	assert.Len(t, p.await(uris{}), 1000)
}

func TestOnlyWhatWasDownloadedIsRemoved(t *testing.T) {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, storagetest.Zip(t, storagetest.Files{"model": "http://" + r.Host + r.URL.Path, r.URL.Path[1:] + ".txt": "only here"}))
	}))
	defer store.Close()
	client, err := storage.NewClient(nil)
	require.NoError(t, err)
	p, own := newPod(t), storagetest.Files{"a/notes": "mine", "a/SUCCESS.txt": "mine"}
	p.models = storagetest.Write(t, own)
	require.NoError(t, os.MkdirAll(p.models+"/unfinished/.berth-partial-0123456789abcdef/files", 0o755))
	p.fetch = func(ctx context.Context, uri, dir string) error {
		_, err := client.Download(ctx, storage.Request{Source: uri, Dest: dir})
		return err
	}
	p.list(uris{"a": store.URL + "/1.zip"})
	p.start()
	p.await(uris{"a": store.URL + "/1.zip"})
	p.list(uris{"a": store.URL + "/2.zip"})
	p.await(uris{"a": store.URL + "/2.zip"})
	assert.NoFileExists(t, p.models+"/a/1.zip.txt")
	p.list(uris{})
	p.await(uris{})
	p.eventually(func(c *assert.CollectT) { assert.NoDirExists(c, p.models+"/unfinished") })
	storagetest.Require(t, own, p.models)
}
