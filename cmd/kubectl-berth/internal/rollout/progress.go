package rollout

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// followInterval is how often Follow reads the resource.
const followInterval = time.Second

// Progress is the state of a resource's canaries.
type Progress struct {
	Resource string `json:"resource"`
	// Current is false while status does not describe the last edit.
	Current bool `json:"current"`
	// Message is that of CanaryReady, or without a canary what the resource is waiting for.
	Message  string                  `json:"message,omitempty"`
	Rollouts []serving.RolloutStatus `json:"rollouts"`

	// moving is true while it goes on by itself or waits for an approval, and failed if the spec is not served.
	moving, failed bool
}

// ProgressOf reads it from a resource's status.
func ProgressOf(obj cluster.Object) Progress {
	status := cluster.As[struct {
		Status struct {
			serving.Status `json:",inline"`
			Rollouts       []serving.RolloutStatus `json:"rollouts"`
		} `json:"status"`
	}](obj).Status
	p := Progress{Resource: cluster.Ref(obj), Current: needCurrent(obj) == nil && !awaitsRetry(obj, status.Rollouts), Rollouts: append([]serving.RolloutStatus{}, status.Rollouts...)}
	canary := status.Condition(v1beta1.CanaryReady)
	if c := cmp.Or(canary, status.Condition(serving.Stalled), status.Condition(serving.Reconciling)); c != nil {
		p.Message = c.Message
	}
	p.failed = status.IsTrue(serving.Stalled) || (canary != nil && canary.Status == metav1.ConditionFalse)
	p.moving = !p.Current || (!p.failed && status.IsTrue(serving.Reconciling))
	return p
}

// Failed reports whether the spec is not served, and will not be until someone acts.
func (p Progress) Failed() bool { return p.failed }

// step describes that of one workload, or returns nothing.
func (p Progress) step(workload string) string {
	if i := slices.IndexFunc(p.Rollouts, func(r serving.RolloutStatus) bool { return r.Workload == workload && r.Step > 0 }); i >= 0 {
		return stepOf(p.Rollouts[i])
	}
	return ""
}

func stepOf(r serving.RolloutStatus) string { return fmt.Sprintf("step %d of %d", r.Step, r.Steps) }

// Follow shows each change until the rollout has come to rest, and returns the last.
func Follow(ctx context.Context, c *cluster.Cluster, obj cluster.Object, show func(Progress)) (last Progress, _ error) {
	err := wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (bool, error) {
		if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return false, err
		}
		if now := ProgressOf(obj); !reflect.DeepEqual(now, last) {
			last = now
			show(now)
		}
		return !last.moving, nil
	})
	return last, err
}

// Print writes both revisions side by side.
func (p Progress) Print(w terminal.Writer) {
	switch {
	case !p.Current:
		w.Line(terminal.Plain, "%s: the manager has not seen the last edit yet", p.Resource)
	case len(p.Rollouts) == 0:
		w.Line(terminal.Plain, "%s has no canary: %s", p.Resource, cmp.Or(p.Message, "the spec is the stable revision"))
	default:
		w.Line(terminal.Bold, "%s: %s", p.Resource, p.Message)
	}
	for _, r := range p.Rollouts {
		w.Join()
		printEvidence(w, r)
	}
}

func printEvidence(w terminal.Writer, r serving.RolloutStatus) {
	title := r.Workload
	if r.Step > 0 {
		title += ", " + stepOf(r)
	}
	rows := [][]string{{strings.ToUpper(title)}, {"Revision"}, {"Share"}, {"Ready pods"}, {"Requests"}, {"Errors"}, {"Median"}, {"p90"}}
	for column, f := range []serving.RevisionFigures{r.Stable, r.Canary} {
		for i, cell := range []string{
			[]string{"STABLE", "CANARY"}[column], f.Name, fmt.Sprint(f.Percent, "%"), fmt.Sprint(f.ReadyPods), fmt.Sprint(f.Requests),
			fmt.Sprintf("%d (%.1f%%)", f.Errors, 100*float64(f.Errors)/float64(max(f.Requests, 1))), cmp.Or(f.Median, "-"), cmp.Or(f.P90, "-"),
		} {
			rows[i] = append(rows[i], cell)
		}
	}
	w.Table(rows)
	if len(r.Checks) > 0 {
		rows = [][]string{{"CHECK", "RESULT", "EVIDENCE"}}
		for _, check := range r.Checks {
			rows = append(rows, []string{check.Name, string(check.Result), check.Message})
		}
		w.Join()
		w.Table(rows)
	}
}
