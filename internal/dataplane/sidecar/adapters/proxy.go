package adapters

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
)

// A Proxy passes every request on to the model server.
type Proxy struct {
	cfg    Config
	next   http.Handler
	budget *httpbody.Budget
	table  *table
	// Puller and store are nil unless adapters are loaded while the server runs.
	Puller *puller.Puller
	store  *store
}

// New returns a proxy for the adapters that the server loads at its start. Next leads to the server.
func New(cfg Config, next http.Handler, budget *httpbody.Budget) *Proxy {
	return &Proxy{cfg: cfg, next: next, budget: budget, table: newTable(cfg.AtStart)}
}

// Follow has the adapters come from a list, once Puller runs.
func (p *Proxy) Follow(list puller.Config, server puller.Server, metrics prometheus.Registerer, log *zap.Logger) (err error) {
	if p.cfg.Engine.Live == nil {
		return errors.New("this model server cannot load adapters while it runs")
	}
	p.store = &store{api: *p.cfg.Engine.Live, dir: list.ModelDir, download: list.Download, server: server, table: p.table, lost: sets.New[string]()}
	p.Puller, err = puller.NewFor(list, p.store, metrics, log)
	return err
}

// Ready answers the pod's readiness probe. A pod that is new, or whose server has restarted, first tries each adapter once.
func (p *Proxy) Ready(w http.ResponseWriter, r *http.Request) {
	if p.Puller == nil {
		return
	}
	lost, err := p.store.check(r.Context())
	if p.Puller.Requeue(lost...); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if len(lost) > 0 || !p.Puller.Started() {
		http.Error(w, "the adapters are still loading", http.StatusServiceUnavailable)
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case p.cfg.isClosed(r.URL.Path):
		refuse(w, http.StatusForbidden, "adapters are changed through the service's spec.model.lora")
	case r.Method == http.MethodPost:
		p.servePost(w, r)
	case r.URL.Path == "/v1/models" || r.URL.Path == "/metrics":
		p.forward(w, r, p.table.names())
	default:
		p.next.ServeHTTP(w, r)
	}
}

// formModel finds the field of a multipart body, as in a request for a transcription.
var formModel = regexp.MustCompile(`; name="?model"?\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]*)\r\n`)

func (p *Proxy) servePost(w http.ResponseWriter, r *http.Request) {
	hold := p.budget.NewHold()
	defer hold.Close()
	body, err := hold.Receive(w, r, httpbody.DefaultLimit)
	if err != nil {
		httpbody.Refuse(w, err, httpbody.DefaultLimit)
		return
	}
	asked, edit := modelOf(r, body)
	name := strings.TrimPrefix(asked, p.cfg.Prefix)
	v := p.table.use(name)
	if v == nil {
		if progress, wanted := p.report()[name]; wanted {
			w.Header().Set("Retry-After", "5")
			refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("the adapter %s is not loaded: its state is %s", name, progress.Phase))
			return
		}
		// A server that picks adapters in another way would let the base model answer to any name.
		if p.cfg.Engine.Select != "" && name != "" && name != p.cfg.Base {
			refuse(w, http.StatusNotFound, fmt.Sprintf("this pod has no model or adapter named %.100s", name))
			return
		}
		httpbody.Restore(r, edit(p.cfg.Engine.SelectNone))
		p.next.ServeHTTP(w, r)
		return
	}
	defer v.requests.Done()
	fields := p.selecting(v)
	httpbody.Restore(r, edit(fields))
	p.forward(w, r, map[string]string{modelIn(fields, v.id): asked})
}

func (p *Proxy) report() sidecarapi.Report {
	if p.Puller == nil {
		return nil
	}
	return p.Puller.Report()
}

// selecting returns the fields, as a JSON object, with which a request picks a version.
func (p *Proxy) selecting(v *version) string {
	template := cmp.Or(p.cfg.Engine.Select, `{"model": "{name}"}`)
	return strings.NewReplacer("{base}", escape(p.cfg.Base), "{name}", v.id, "{index}", strconv.Itoa(v.index)).Replace(template)
}

func modelIn(fields, fallback string) string {
	return cmp.Or(httpbody.ParseJSON([]byte(fields)).Get("model").Str, fallback)
}

// modelOf returns the model that a body names, and a function that gives the body the fields of a JSON object.
func modelOf(r *http.Request, body []byte) (model string, edit func(fields string) []byte) {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		if at := formModel.FindSubmatchIndex(body); at != nil {
			model = string(body[at[2]:at[3]])
			return model, func(fields string) []byte {
				return slices.Concat(body[:at[2]], []byte(modelIn(fields, model)), body[at[3]:])
			}
		}
	}
	object := httpbody.ParseJSON(body)
	if !json.Valid(body) || !object.IsObject() {
		return "", func(string) []byte { return body }
	}
	return object.Get("model").Str, func(fields string) []byte {
		added := httpbody.ParseJSON([]byte(fields)).Map()
		if len(added) == 0 {
			return body
		}
		edited := bytes.NewBufferString(strings.TrimSuffix(strings.TrimSpace(fields), "}"))
		for key, value := range object.ForEach {
			if _, replaced := added[key.Str]; !replaced {
				fmt.Fprintf(edited, ",%s:%s", key.Raw, value.Raw)
			}
		}
		return append(edited.Bytes(), '}')
	}
}

// escape returns text as it stands between the quotes of a JSON string.
func escape(text string) string {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return string(quoted[1 : len(quoted)-1])
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"message": "%s", "type": "adapter_error"}}`, escape(message))
}
