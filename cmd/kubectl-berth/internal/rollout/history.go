package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A History has the verdicts on a resource's canaries, oldest first.
type History struct {
	Items []engine.Verdict `json:"items"`
}

// HistoryOf reads them from the records of the resource's workloads.
func HistoryOf(ctx context.Context, c *cluster.Cluster, obj cluster.Object) (History, error) {
	var records appsv1.ControllerRevisionList
	err := c.List(ctx, &records, client.InNamespace(obj.GetNamespace()), engine.HistoryOf(obj.GetKind(), obj.GetName()))
	h, seen := History{Items: []engine.Verdict{}}, sets.New[string]()
	for _, stored := range engine.Decode(records.Items) {
		if r := stored.Record; r.OwnerUID == obj.GetUID() && !seen.Has(r.Workload) {
			seen.Insert(r.Workload)
			h.Items = append(h.Items, r.Verdicts...)
		}
	}
	slices.SortStableFunc(h.Items, func(a, b engine.Verdict) int { return a.Time.Compare(b.Time.Time) })
	return h, err
}

// Print writes each verdict with its evidence.
func (h History) Print(w terminal.Writer) {
	for i, v := range h.Items {
		if i > 0 {
			w.Join()
		}
		w.Line(terminal.Bold, "%s  %s: %s", v.Time.UTC().Format(time.RFC3339), v.Reason, v.Message)
		if printEvidence(w, v.RolloutStatus); v.Log != "" {
			w.Join()
			w.Line(terminal.Plain, "The canary's last lines:")
			for line := range strings.Lines(v.Log) {
				w.Line(terminal.Faint, "  %s", strings.TrimRight(line, "\r\n"))
			}
		}
	}
}
