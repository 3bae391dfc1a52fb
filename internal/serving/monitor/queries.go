package monitor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/serving/judge"
)

const queryInterval = 15 * time.Second

// failuresInARow is how often a query must be out of range, since one scrape can be off.
const failuresInARow = 3

// A QueriesWatch has Prometheus asked during one trial.
type QueriesWatch struct {
	// ID stands for the trial and the queries.
	ID      string
	Queries []serving.QueryCheck
	Scope   judge.Scope
	Server  Prometheus
}

// Prometheus is how to reach it. Authority is in PEM. That and Token may be empty.
type Prometheus struct{ URL, Token, Authority string }

func (w QueriesWatch) identity() string { return w.ID }

// Queries is what they gave at one time.
type Queries struct {
	ID      string
	At      time.Time
	Results []serving.CheckStatus
}

type queriesTask struct {
	failures []int
	last     Queries
}

func (t *queriesTask) Poll(ctx context.Context, w QueriesWatch) (_ Queries, wake bool, _ time.Duration) {
	secure := &tls.Config{}
	if w.Server.Authority != "" {
		secure.RootCAs = x509.NewCertPool()
		secure.RootCAs.AppendCertsFromPEM([]byte(w.Server.Authority))
	}
	if t.failures == nil {
		t.failures = make([]int, len(w.Queries))
	}
	server, before := judge.Prometheus{URL: w.Server.URL, Token: w.Server.Token, Transport: newTransport(secure)}, t.last
	t.last = Queries{ID: w.ID, At: time.Now()}
	for i, q := range w.Queries {
		result, message := server.Ask(ctx, w.Scope, q)
		switch result {
		case serving.CheckPassing:
			t.failures[i] = 0
		case serving.CheckFailed:
			if t.failures[i]++; t.failures[i] < failuresInARow {
				result = serving.CheckWaiting
			}
		default:
		}
		t.last.Results = append(t.last.Results, serving.CheckStatus{Name: QueryName(q), Result: result, Message: message})
	}
	return t.last, !slices.Equal(t.last.Results, before.Results), queryInterval
}

// QueryName is what status calls a query's check.
func QueryName(q serving.QueryCheck) string { return "query/" + q.Name }
