package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/operator/conditions"
)

const (
	reasonPromoted = "CanaryPromoted"
	maxVerdicts    = 10
	// A verdict keeps at most logLines lines of a log, and of those the last logBytes.
	logLines, logBytes = 30, 4 << 10
	logTimeout         = 5 * time.Second
)

// A Verdict is how an attempt ended, with the evidence of that time.
type Verdict struct {
	Time    metav1.Time `json:"time"`
	Message string      `json:"message"`
	// Its Reason is CanaryPromoted, or that of the condition CanaryReady.
	serving.RolloutStatus
	// Log has the last lines of a failed canary, whose pods are deleted. It is kept out of the resource's status, which more people may read.
	Log string `json:"log,omitempty"`
}

// A LogSource is one container. If it has crashed, the log that matters may be that of its last run.
type LogSource struct {
	Pod, Container string
	Crashed        bool
}

func (p *planner) addVerdict(reason, message string) {
	v := Verdict{Time: p.after(0), Message: message, RolloutStatus: p.rolloutStatus(p.record.Attempt.Share), Log: ptr.Deref(p.observed.Log, "")}
	v.Reason, v.WaitsFor = reason, nil
	all := append(slices.Clip(p.record.Verdicts), v)
	p.record.Verdicts = all[max(len(all)-maxVerdicts, 0):]
}

// rolloutStatus describes the attempt, whose canary has the given share.
func (p *planner) rolloutStatus(percent int64) serving.RolloutStatus {
	c, r := p.canary, &p.record
	figures := func(name string, percent int64, ready int32, counts report.Counts) serving.RevisionFigures {
		return serving.RevisionFigures{
			Name: name, Percent: percent, ReadyPods: ready, Requests: counts.Requests, Errors: counts.Errors, Median: percentile(counts, 50), P90: percentile(counts, 90),
		}
	}
	s := serving.RolloutStatus{
		Workload: p.spec.Title, Attempt: r.Attempt.name(), Reason: c.state.Reason, WaitsFor: c.waitsFor, Checks: slices.Clone(c.checks), Steps: int32(len(p.spec.Canary.Rollout.Steps)),
		Stable: figures(r.Stable.Name(p.spec.Name), 100-percent, p.summarize(p.podsIn(r.Slot)).Ready, c.traffic.Stable),
		Canary: figures(r.Attempt.Revision, percent, c.ready, c.traffic.Canary),
	}
	if p.step() != nil && len(c.checks) > 0 {
		s.Step = int32(r.Attempt.Step + 1)
	}
	for i, check := range s.Checks {
		s.Checks[i].Message = conditions.Note(check.Message)
	}
	return s
}

// readLog returns nothing if there is no log. A rollback must not wait for one.
func (r *Runner) readLog(ctx context.Context, source LogSource) string {
	if r.engine.pods == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: source.Container, Previous: source.Crashed, TailLines: new(int64(logLines)), LimitBytes: new(int64(64 * logBytes))}
	pods := r.engine.pods.Pods(r.scope.Owner.Namespace)
	text, err := pods.GetLogs(source.Pod, options).DoRaw(ctx)
	if err != nil && options.Previous { // It has not been started again yet.
		options.Previous = false
		text, err = pods.GetLogs(source.Pod, options).DoRaw(ctx)
	}
	if err != nil {
		return ""
	}
	return strings.ToValidUTF8(string(text[max(len(text)-logBytes, 0):]), "")
}
