package router_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/router"
)

// A fixture is a set of services for graphs to call.
type fixture struct {
	t        *testing.T
	mux      *http.ServeMux
	services *httptest.Server
	options  router.Options
	metrics  *prometheus.Registry
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, mux: http.NewServeMux(), metrics: prometheus.NewRegistry()}
	f.options = router.Options{Metrics: f.metrics, Log: zap.NewNop()}
	f.services = httptest.NewServer(f.mux)
	t.Cleanup(f.services.Close)
	// wrap/KEY answers with an object that has its input under KEY.
	f.mux.HandleFunc("POST /wrap/{key}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, `{"`+r.PathValue("key")+`":`+string(body)+"}")
	})
	f.mux.HandleFunc("POST /fail/{status}", func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.PathValue("status"))
		w.WriteHeader(status)
		_, _ = io.WriteString(w, `{"failed":`+r.PathValue("status")+"}")
	})
	f.mux.HandleFunc("POST /text", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	f.mux.Handle("POST /busy", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) }))
	f.mux.HandleFunc("POST /drop", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	f.mux.HandleFunc("POST /hang", func(_ http.ResponseWriter, r *http.Request) { hang(r) })
	f.mux.Handle("POST /moved", http.RedirectHandler("/wrap/moved", http.StatusTemporaryRedirect))
	f.mux.Handle("POST /login", http.RedirectHandler("/page", http.StatusFound))
	f.mux.Handle("POST /queued", http.RedirectHandler("/page", http.StatusSeeOther))
	f.mux.HandleFunc("GET /page", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "[2]") })
	f.mux.Handle("POST /loop", http.RedirectHandler("/loop", http.StatusTemporaryRedirect))
	f.mux.HandleFunc("POST /user", func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		_, _ = io.WriteString(w, user)
	})
	return f
}

// hang returns when the caller has left.
func hang(r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// server returns the router of a spec in YAML, where "to: /path" is a serviceUrl.
func (f *fixture) server(spec string, drainer *drain.Drainer) *http.Server {
	text, err := yaml.YAMLToJSON([]byte("{" + strings.ReplaceAll(spec, "to: /", "serviceUrl: "+f.services.URL+"/") + "}"))
	require.NoError(f.t, err)
	parsed, err := router.ParseSpec(string(text))
	require.NoError(f.t, err)
	return router.New(parsed, f.options).Server(drainer)
}

// serve returns the URL of a running router.
func (f *fixture) serve(spec string) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config = f.server(spec, drain.New(0))
	server.Start()
	f.t.Cleanup(server.Close)
	return server.URL
}

// root returns a spec with the given root, and further nodes.
func root(kind, steps string, nodes ...string) string {
	return "nodes: {" + strings.Join(append(nodes, node("root", kind, steps)), ", ") + "}"
}

func node(name, kind, steps string) string {
	return name + ": {routerType: " + kind + ", steps: [" + steps + "]}"
}

type answer struct {
	status int
	body   string
	header http.Header
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

// post returns an error as an answer with no status. Header holds names and values in turn.
func post(url, body string, header ...string) answer {
	req, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{resp.StatusCode, string(reply), resp.Header}
}
