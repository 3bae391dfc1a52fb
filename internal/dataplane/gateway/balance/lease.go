package balance

import (
	"net/netip"
	"time"
)

// A Lease is one request's place on a pod.
type Lease struct {
	Pod *Pod

	service   *Service
	namespace string
	prompt    Prompt
	revision  int
	// decided is closed when a waiting request gets a pod, or is refused.
	decided chan struct{}
	refused bool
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
