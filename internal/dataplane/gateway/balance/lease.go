package balance

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/berth-serving/berth/internal/contract/report"
)

// A Lease is one request's place on a pod.
type Lease struct {
	Pod *Pod
	// Revision is the index of the one that it belongs to.
	Revision int

	service   *Service
	namespace string
	prompt    Prompt
	tally     *report.Tally
	// decided is closed when a waiting request gets a pod, or is refused.
	decided chan struct{}
	refused bool
}

// RoundTrip sends the request to the pod, and counts its answer during a trial.
func (l *Lease) RoundTrip(req *http.Request) (*http.Response, error) {
	return l.tally.RoundTrip(l.Pod.Transport, req, l.Revision == judged)
}

// MoveTo changes the pod to one that a picker has chosen, and reports whether the service has that.
func (l *Lease) MoveTo(address netip.AddrPort) bool {
	l.service.mu.Lock()
	defer l.service.mu.Unlock()
	for pod := range l.service.pods() {
		if pod.Address == address && !time.Now().Before(pod.unreachable) {
			l.Pod.inFlight--
			l.Pod = pod
			l.Pod.inFlight++
			return true
		}
	}
	return false
}

// Release gives the place back. An unreachable pod is skipped for a moment.
func (l *Lease) Release(unreachable bool) {
	s, now := l.service, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.Pod.inFlight--; unreachable {
		l.Pod.unreachable = now.Add(unreachableTime)
	}
	s.queue.finish(l.namespace)
	s.dispatch(now)
}
