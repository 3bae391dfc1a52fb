package adapters

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/config/presets"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
	"github.com/berth-serving/berth/internal/testing/property"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// An engine has vLLM's API for adapters. Each says what its file holds. It refuses one that holds "bad", and dies of "fatal".
type engine struct {
	mu     sync.Mutex
	loaded map[string]string
	deaths int
	// entered and release hold up a request to /slow.
	entered, release chan struct{}
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q struct {
		Model string
		Name  string `json:"lora_name"`
		Path  string `json:"lora_path"`
	}
	if _ = json.NewDecoder(r.Body).Decode(&q); r.URL.Path == "/slow" {
		close(e.entered)
		<-e.release
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch content, _ := os.ReadFile(filepath.Join(q.Path, "adapter_config.json")); {
	case r.URL.Path == "/v1/models":
		fmt.Fprint(w, `{"data": [{"id": "base"}`)
		for id := range e.loaded {
			fmt.Fprintf(w, `, {"id": %q}`, id)
		}
		fmt.Fprint(w, "]}")
	case r.URL.Path == "/v1/unload_lora_adapter":
		delete(e.loaded, q.Name)
	case r.URL.Path != "/v1/load_lora_adapter":
		fmt.Fprintf(w, "%q says %s", q.Model, e.loaded[q.Model])
	case string(content) == "bad":
		http.Error(w, "the rank is too high", http.StatusBadRequest)
	case string(content) == "fatal":
		e.loaded, e.deaths = map[string]string{}, e.deaths+1
		panic(http.ErrAbortHandler)
	default:
		e.loaded[q.Name] = string(content)
	}
}

type pod struct {
	*testing.T
	*Proxy
	engine *engine
	list   puller.Config
	server puller.Server
	stop   func()
}

// download takes a URI for the content of the adapter's file, and for its latest version.
func download(_ context.Context, want sidecarapi.Spec, dir string) (string, error) {
	if want.StorageURI == "absent" {
		return "", errors.New("no such repository")
	}
	content := cmp.Or(want.Version, want.StorageURI)
	return content, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "adapter_config.json"), []byte(content), 0o600))
}

func newPod(t *testing.T, adapters map[string]string) *pod {
	e := &engine{loaded: map[string]string{}, entered: make(chan struct{}), release: make(chan struct{})}
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	p := &pod{
		T: t, engine: e, list: puller.Config{ConfigDir: t.TempDir(), ModelDir: t.TempDir(), Download: download, Backoff: 10 * time.Millisecond},
		server: puller.Server{Address: server.Listener.Addr().String(), Transport: &http.Transport{DisableKeepAlives: true}},
	}
	p.want(adapters)
	p.start()
	return p
}

func (p *pod) start() {
	p.Proxy = New(Config{Engine: *presets.DefaultProfile().Adapters, Base: "base", Prefix: "team/"}, p.engine, httpbody.NewBudget(1<<20))
	require.NoError(p, p.Follow(p.list, p.server, prometheus.NewRegistry(), zap.NewNop()))
	ctx, cancel := context.WithCancel(p.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Puller.Run(ctx) })
	p.stop = func() { cancel(); running.Wait() }
	p.Cleanup(p.stop)
	p.awaitReady()
}

func (p *pod) awaitReady() {
	testenv.Eventually(p.T, func(c *assert.CollectT) {
		w := httptest.NewRecorder()
		p.Ready(w, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(c, http.StatusOK, w.Code, w.Body)
	})
}

func (p *pod) want(adapters map[string]string) {
	list := []sidecarapi.Model{}
	for name, uri := range adapters {
		uri, version, _ := strings.Cut(uri, "@")
		list = append(list, sidecarapi.Model{Name: name, Spec: sidecarapi.Spec{StorageURI: uri, Version: version}})
	}
	text, err := json.Marshal(list)
	require.NoError(p, errors.Join(err, os.WriteFile(filepath.Join(p.list.ConfigDir, sidecarapi.ModelsFile), text, 0o600)))
}

func post(h http.Handler, path, body string) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func (p *pod) ask(path, model string) string {
	return post(p, path, fmt.Sprintf(`{"model": %q}`, model))
}

func (p *pod) await(model, want string) {
	p.Helper()
	testenv.Eventually(p.T, func(c *assert.CollectT) { assert.Equal(c, want, p.ask("/chat", model)) })
}

func (p *pod) awaitFault(name, want string) {
	p.Helper()
	testenv.Eventually(p.T, func(c *assert.CollectT) { assert.Contains(c, p.Puller.Report()[name].Message, want) })
}

func (p *pod) awaitLoaded(want int) {
	p.Helper()
	testenv.Eventually(p.T, func(c *assert.CollectT) {
		p.engine.mu.Lock()
		defer p.engine.mu.Unlock()
		assert.Len(c, p.engine.loaded, want)
	})
}

func TestAReplacedAdapterFinishesItsRequests(t *testing.T) {
	p := newPod(t, map[string]string{"sql": "one"})
	assert.Equal(t, `200 "team/sql" says one`, p.ask("/chat", "team/sql"), "a pod is ready only with its adapters")
	slow := make(chan string)
	go func() { slow <- p.ask("/slow", "sql") }()
	<-p.engine.entered
	p.want(map[string]string{"sql": "two"})
	p.await("sql", `200 "sql" says two`)
	close(p.engine.release)
	assert.Equal(t, `200 "sql" says one`, <-slow)
	p.awaitLoaded(1)
	p.want(nil)
	p.awaitLoaded(0)
}

func TestAPodTakesTheVersionThatIsHeld(t *testing.T) {
	p := newPod(t, map[string]string{"same": "one", "moved": "two"})
	first := p.table.names()
	assert.Equal(t, "two", p.Puller.Report()["moved"].Version)
	p.want(map[string]string{"same": "one@one", "moved": "two@earlier"})
	p.await("moved", `200 "moved" says earlier`)
	p.awaitLoaded(2)
	maps.DeleteFunc(first, func(id, _ string) bool { return p.table.names()[id] == "" })
	assert.Equal(t, []string{"same"}, slices.Collect(maps.Values(first)), "the version that it has is not loaded again")
}

func TestABadAdapterHarmsNoOther(t *testing.T) {
	p := newPod(t, map[string]string{"good": "one", "lost": "absent", "refused": "bad"})
	p.awaitFault("lost", "no such repository")
	p.awaitFault("refused", "the rank is too high")
	assert.Contains(t, p.ask("/chat", "refused"), "503", "the base model must not answer in its place")

	p.want(map[string]string{"good": "bad", "killer": "fatal"})
	p.awaitFault("killer", "does not try again")
	p.awaitFault("good", "the rank is too high")
	p.awaitReady()
	assert.Equal(t, `200 "good" says one`, p.ask("/chat", "good"), "the last version that worked comes back")

	p.stop()
	p.start()
	assert.Equal(t, `200 "good" says one`, p.ask("/chat", "good"))
	assert.Equal(t, 1, p.engine.deaths)
}

func TestTheServersOwnAPIIsClosed(t *testing.T) {
	p := newPod(t, nil)
	for _, path := range []string{"/v1/load_lora_adapter", "/v1/unload_lora_adapter/", "//v1/../v1/LOAD_lora_adapter", "/v1/%6Coad_lora_adapter", "/adapters"} {
		assert.Contains(t, p.ask(path, "x"), "403", path)
	}
}

func TestAnEngineThatPicksByIndexGetsTheRightFields(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	api := v1alpha2.EngineAdapters{Select: `{"lora": [{index}]}`, SelectNone: `{"lora": []}`}
	p := New(Config{Engine: api, Base: "base", AtStart: []string{"a", "b"}}, echo, httpbody.NewBudget(1<<20))
	assert.Equal(t, `200 {"lora": [1],"model":"b"}`, post(p, "/", `{"model": "b", "lora": [0]}`))
	assert.Equal(t, `200 {"lora": [],"model":"base"}`, post(p, "/", `{"model": "base", "l\u006fra": [0]}`))
	assert.Contains(t, post(p, "/", `{"model": "c"}`), "404")
	assert.Equal(t, `200 not JSON`, post(p, "/", `not JSON`))
}

func TestAnIDIsReplacedHoweverTheReplyIsCut(t *testing.T) {
	id := sidecarapi.AdapterID("sql", "uri")
	property.Check(t, func(t *rapid.T) {
		reply, w := strings.Repeat(`data: {"model":"`+id+`","text":"a, b"}`+"\n\n", 3), httptest.NewRecorder()
		p := &Proxy{next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for rest := reply; rest != ""; {
				n := rapid.IntRange(1, len(rest)).Draw(t, "length")
				_, _ = io.WriteString(w, rest[:n])
				rest = rest[n:]
			}
		})}
		p.forward(w, httptest.NewRequest(http.MethodGet, "/", nil), map[string]string{id: "sql"})
		require.Equal(t, strings.ReplaceAll(reply, id, "sql"), w.Body.String())
	})
}
