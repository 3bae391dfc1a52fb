package monitor

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/serving/judge"
)

const (
	trafficInterval = 500 * time.Millisecond
	// New figures alone bring a pass at most this often: at first, and once a trial has run for long.
	firstPublishInterval, lastPublishInterval = 2 * time.Second, time.Minute
)

// A TrafficWatch follows the real requests of one trial.
type TrafficWatch struct {
	Trial   string
	Service client.ObjectKey
	// Latency may be nil.
	Latency *serving.LatencyCheck
	// Needed is the number of good answers from the canary that a step waits for.
	Needed int64
}

func (w TrafficWatch) identity() string { return w.Trial }

// Traffic is what the requests of a trial have shown.
type Traffic struct {
	Trial           string
	Canary, Stable  report.Counts
	Errors, Latency judge.Finding
	// Heard is when every proxy last reported, and Answered when the canary was last seen to answer well.
	Heard, Answered time.Time
}

// Good returns the number of the canary's answers that did not fail.
func (t Traffic) Good() int64 { return t.Canary.Requests - t.Canary.Errors }

// A trafficTask keeps nothing in the API server. The proxies count from the trial's start, so a new manager loses no evidence.
type trafficTask struct {
	proxies *proxies
	trial   judge.Trial
	// seen has each replica's last report, by its ID.
	seen map[string]report.Report

	last, published      Traffic
	started, publishedAt time.Time
}

func (t *trafficTask) Poll(ctx context.Context, w TrafficWatch) (_ Traffic, wake bool, _ time.Duration) {
	reports, complete := t.proxies.reports(ctx, w.Service, activation.RoleReplicas, activation.RoleGateways)
	now, found := time.Now(), t.last
	if t.seen == nil {
		t.seen, t.started = map[string]report.Report{}, now
	}
	canary, stable := t.news(reports, w.Trial)
	t.trial.Add(canary, stable, w.Latency)
	found.Trial, found.Canary, found.Stable, found.Errors, found.Latency = w.Trial, t.trial.Canary.Clone(), t.trial.Stable.Clone(), t.trial.Errors(), t.trial.Latency()
	if complete && len(reports) > 0 {
		found.Heard = now
	}
	for _, r := range reports {
		if at := now.Add(-r.Quiet); r.Trial == w.Trial && r.Canary.Requests > r.Canary.Errors && at.After(found.Answered) {
			found.Answered = at
		}
	}
	if t.last, wake = found, t.matters(found, w.Needed, now); wake {
		t.published, t.publishedAt = found, now
	}
	return found, wake, trafficInterval
}

// news returns what the replicas have counted since their last reports.
func (t *trafficTask) news(reports []report.Report, trial string) (canary, stable report.Counts) {
	for _, r := range reports {
		if r.Trial != trial {
			continue
		}
		canary.Add(r.Canary, 1)
		canary.Add(t.seen[r.ID].Canary, -1)
		stable.Add(r.Stable, 1)
		stable.Add(t.seen[r.ID].Stable, -1)
		t.seen[r.ID] = r
	}
	return canary, stable
}

// matters reports whether a plan may come out differently now, or status is due to show new figures.
func (t *trafficTask) matters(found Traffic, needed int64, now time.Time) bool {
	was, pause := t.published, min(max(now.Sub(t.started)/10, firstPublishInterval), lastPublishInterval)
	counted := found.Canary.Requests != was.Canary.Requests || found.Stable.Requests != was.Stable.Requests
	return found.Errors != was.Errors || found.Latency != was.Latency || found.Heard.IsZero() != was.Heard.IsZero() ||
		(found.Good() >= needed) != (was.Good() >= needed) || (counted && now.Sub(t.publishedAt) >= pause)
}
