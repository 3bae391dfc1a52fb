package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A Table is the traffic between two samples.
type Table struct {
	Rows []Row `json:"items"`
	// Notes say why figures are missing.
	Notes []string `json:"notes,omitempty"`
}

// A Row is one model. A figure is nil if nothing counts it.
type Row struct {
	Namespace string `json:"namespace"`
	// Name is the kind and the name, as kubectl takes them.
	Name          string `json:"name"`
	ReadyReplicas int    `json:"readyReplicas"`
	Replicas      int    `json:"replicas"`
	GPUs          int64  `json:"gpus"`

	RequestsPerSecond *float64 `json:"requestsPerSecond,omitempty"`
	ErrorsPerSecond   *float64 `json:"errorsPerSecond,omitempty"`
	// LatencySeconds is the mean of the requests that ended.
	LatencySeconds  *float64 `json:"latencySeconds,omitempty"`
	Queued          *float64 `json:"queued,omitempty"`
	TokensPerSecond *float64 `json:"tokensPerSecond,omitempty"`
}

// Since returns the traffic since an earlier sample, with the busiest model first.
func (s *Sample) Since(earlier *Sample) *Table {
	before := map[types.UID]map[source]reading{}
	for _, m := range earlier.models {
		before[m.resource.GetUID()] = m.readings
	}
	t := &Table{Rows: []Row{}, Notes: sets.List(s.notes)}
	for _, m := range s.models {
		row := Row{
			Namespace: m.resource.GetNamespace(), Name: cluster.KindOf(m.resource).Ref(m.resource.GetName()),
			ReadyReplicas: len(m.readyServers()), Replicas: len(m.servers()), GPUs: m.gpus(),
		}
		row.fill(ratesOf(before[m.resource.GetUID()], m.readings))
		t.Rows = append(t.Rows, row)
	}
	slices.SortStableFunc(t.Rows, func(a, b Row) int { return cmp.Compare(b.requestRate(), a.requestRate()) })
	return t
}

// ratesOf sums the replicas of each vantage. A request may pass several of a model's Services, such as
// a transformer's and then a predictor's, so only the busiest of those counts.
func ratesOf(before, now map[source]reading) map[vantage]figures {
	byService := map[source]figures{}
	for from, current := range now {
		all := source{vantage: from.vantage, service: from.service}
		if byService[all] == nil {
			byService[all] = figures{}
		}
		byService[all].addGrowth(before[from], current)
	}
	rates := map[vantage]figures{}
	for from, f := range byService {
		if other := rates[from.vantage]; other == nil || cmp.Or(cmp.Compare(f[requests], other[requests]), cmp.Compare(f[queued], other[queued])) > 0 {
			rates[from.vantage] = f
		}
	}
	return rates
}

// fill takes each figure from the vantage that saw the most of it. The gateway misses requests that go
// straight to the Service, and a server misses those that were refused before they reached it. Tokens
// are the server's if it counts them, since the gateway counts a long stream's all at its end.
func (r *Row) fill(rates map[vantage]figures) {
	for _, at := range []vantage{server, activator, gateway} {
		f := rates[at]
		if _, timed := f[seconds]; raise(&r.RequestsPerSecond, f, requests) && timed && f[requests] > 0 {
			r.LatencySeconds = new(f[seconds] / f[requests])
		}
		raise(&r.ErrorsPerSecond, f, failures)
		if r.TokensPerSecond == nil {
			raise(&r.TokensPerSecond, f, tokens)
		}
		if waiting, counted := f[queued]; counted { // A request waits in one place at a time.
			r.Queued = new(waiting + ptr.Deref(r.Queued, 0))
		}
	}
	// The server works, and counts no requests. They may be going around the proxies, whose zero then says nothing.
	if _, counts := rates[server][requests]; !counts && rates[server][tokens] > 0 && r.requestRate() == 0 {
		r.RequestsPerSecond, r.ErrorsPerSecond = nil, nil
	}
}

// raise sets a cell to a figure, and reports that, if the figure is counted and is the greater.
func raise(cell **float64, f figures, which figure) bool {
	value, counted := f[which]
	if !counted || (*cell != nil && **cell >= value) {
		return false
	}
	*cell = &value
	return true
}

func (r Row) requestRate() float64 { return ptr.Deref(r.RequestsPerSecond, 0) }

// Print writes the table, and its notes below it.
func (t *Table) Print(w terminal.Writer) {
	rows := [][]string{{"NAMESPACE", "NAME", "READY", "GPUS", "REQUESTS/S", "ERRORS/S", "LATENCY", "QUEUE", "TOKENS/S"}}
	for _, r := range t.Rows {
		latency := "-"
		if r.LatencySeconds != nil {
			latency = time.Duration(*r.LatencySeconds * float64(time.Second)).Round(100 * time.Microsecond).String()
		}
		rows = append(rows, []string{
			r.Namespace, r.Name, fmt.Sprintf("%d/%d", r.ReadyReplicas, r.Replicas), strconv.FormatInt(r.GPUs, 10),
			cell(r.RequestsPerSecond, 1), cell(r.ErrorsPerSecond, 1), latency, cell(r.Queued, 0), cell(r.TokensPerSecond, 0),
		})
	}
	w.Table(rows)
	for _, note := range t.Notes {
		w.Line(terminal.Yellow, "%s", terminal.OneLine(note))
	}
}

func cell(value *float64, decimals int) string {
	if value == nil {
		return "-"
	}
	return strconv.FormatFloat(*value, 'f', decimals, 64)
}
