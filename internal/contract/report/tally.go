package report

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"
)

// patience is how long a caller must have waited in vain before its leaving counts against the revision.
const patience = 10 * time.Second

// probePaths end the paths whose answers say nothing of a model's work.
var probePaths = []string{"health", "healthz", "ready", "readyz", "live", "livez", "ping", "metrics", "models"}

// grpcFaults are the status codes that are a server's fault: Unknown, Unimplemented, Internal, Unavailable and DataLoss.
var grpcFaults = []string{"2", "12", "13", "14", "15"}

// A Tally counts the answers of one trial. It is safe for concurrent use, and a nil one counts nothing.
type Tally struct {
	mu     sync.Mutex
	report Report
	// answered is when the canary last answered well.
	answered time.Time
}

// For returns t if that is for the trial, nil if there is no trial, and otherwise a new one.
func (t *Tally) For(trial string) *Tally {
	switch {
	case trial == "":
		return nil
	case t != nil && t.report.Trial == trial:
		return t
	}
	return &Tally{report: Report{Trial: trial, ID: rand.Text()}}
}

// Report returns the counts so far.
func (t *Tally) Report() Report {
	if t == nil {
		return Report{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return Report{Trial: t.report.Trial, ID: t.report.ID, Stable: t.report.Stable.Clone(), Canary: t.report.Canary.Clone(), Quiet: time.Since(t.answered)}
}

// RoundTrip sends a request to a pod of the canary or of the stable revision. The answer counts once its body is closed.
func (t *Tally) RoundTrip(next http.RoundTripper, req *http.Request, canary bool) (*http.Response, error) {
	if t == nil || (req.Method != http.MethodPost && slices.Contains(probePaths, path.Base(req.URL.Path))) {
		return next.RoundTrip(req)
	}
	a := &answer{tally: t, canary: canary, request: req, sent: time.Now()}
	a.response, a.err = next.RoundTrip(req)
	switch failed, _ := errors.AsType[*net.OpError](a.err); {
	case failed != nil && failed.Op == "dial": // The proxy tries another pod, so the caller sees no error.
	case a.err != nil || a.response.StatusCode == http.StatusSwitchingProtocols:
		a.count()
	default:
		a.body, a.response.Body = a.response.Body, a
	}
	return a.response, a.err
}

// An answer is a reply's body, while it is passed on.
type answer struct {
	tally    *Tally
	canary   bool
	request  *http.Request
	response *http.Response
	body     io.ReadCloser

	sent, firstByte time.Time
	err             error
	counted         sync.Once
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	if n > 0 && a.firstByte.IsZero() {
		a.firstByte = time.Now()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		a.err = err
	}
	return n, err
}

func (a *answer) Close() error {
	a.counted.Do(a.count)
	return a.body.Close()
}

func (a *answer) count() {
	took := cmp.Or(a.firstByte, time.Now()).Sub(a.sent)
	failed, counts := a.verdict(took)
	if !counts {
		return
	}
	a.tally.mu.Lock()
	defer a.tally.mu.Unlock()
	c := &a.tally.report.Stable
	if a.canary {
		if c = &a.tally.report.Canary; !failed {
			a.tally.answered = time.Now()
		}
	}
	if c.Requests++; failed {
		c.Errors++
	} else {
		c.Latency.add(Bucket(took), 1)
	}
}

// verdict reports whether the server failed, and whether the answer says anything about it.
func (a *answer) verdict(took time.Duration) (failed, counts bool) {
	resp, callerLeft := a.response, a.request.Context().Err() != nil
	switch {
	case resp != nil && resp.StatusCode >= http.StatusInternalServerError:
		return true, true
	case resp != nil && resp.StatusCode >= http.StatusBadRequest:
		return false, false
	case a.err != nil && !callerLeft:
		return true, true
	case a.err != nil && a.firstByte.IsZero():
		return true, took >= patience
	case a.err != nil:
		return false, true
	}
	code := cmp.Or(resp.Trailer.Get("Grpc-Status"), resp.Header.Get("Grpc-Status"), "0")
	failed = slices.Contains(grpcFaults, code)
	return failed, failed || code == "0"
}
