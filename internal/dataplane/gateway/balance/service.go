// Package balance chooses a pod for each request to a model. It prefers one that has the prompt's
// prefix in its cache, and has namespaces take turns while all are busy.
package balance

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"iter"
	"net/netip"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

// Errors of Acquire.
var (
	ErrQueueFull = errors.New("too many requests are waiting for the model")
	ErrBusy      = errors.New("the model stayed busy for as long as a request may wait")
	ErrNoPod     = errors.New("the model has no pod that can take a request")
)

// noPodTimeout bridges a short gap between two pods. A model that is still loading takes far longer than a caller would wait.
const noPodTimeout = 5 * time.Second

// Options hold for every service.
type Options struct {
	// MaxPerPod bounds the requests to a pod whose engine does not report its queue.
	MaxPerPod int
	// MaxQueued bounds those that wait for one service, each for at most QueueTimeout.
	MaxQueued    int
	QueueTimeout time.Duration
	Dial         reverseproxy.Dialer
}

// A Revision is ready pods that get a share of the requests.
type Revision struct {
	Percent int64
	Pods    []netip.AddrPort
	// Forgetful keeps only a few prefixes of each pod, to bound the memory that one tenant can take.
	Forgetful bool
}

// A Service is the pods of one workload, and the requests that wait for them. It is safe for concurrent use.
type Service struct {
	// Answers counts the requests for kubectl berth top.
	Answers report.Counter

	opts Options
	tls  *tls.Config

	mu sync.Mutex
	// pools has the stable revision first.
	pools   []*pool
	queue   queue
	metrics *v1alpha2.EngineMetrics
	// tally is nil unless the second revision is being judged.
	tally *report.Tally
	// untold are the placements that the other replicas have not heard of.
	untold []Placement
}

// NewService returns one without pods. Secure is nil unless they speak HTTPS.
func NewService(opts Options, secure *tls.Config) *Service {
	return &Service{opts: opts, tls: secure, queue: newQueue()}
}

func (s *Service) pods() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, p := range s.pools {
			for _, pod := range p.pods {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

// Update replaces the pods. Those that stay keep their connections, and what is known of their caches.
func (s *Service) Update(revisions []Revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := map[netip.AddrPort]*Pod{}
	for pod := range s.pods() {
		known[pod.Address] = pod
	}
	for len(s.pools) < len(revisions) {
		s.pools = append(s.pools, &pool{})
	}
	s.pools = s.pools[:len(revisions)]
	for i, revision := range revisions {
		p := s.pools[i]
		recent := p.meanRecent() // A new pod is not owed the requests from before its time.
		if p.turn.Weight, p.pods, p.tableSize = revision.Percent, nil, tableSize; revision.Forgetful {
			p.tableSize = smallTableSize
		}
		for _, address := range revision.Pods {
			if known[address] == nil {
				known[address] = s.newPod(address, recent)
			}
			p.pods = append(p.pods, known[address])
		}
	}
	s.dispatch(time.Now())
}

// Describe says what its engines call their metrics, which may be nil, and names the trial of its second revision, if there is one.
func (s *Service) Describe(metrics *v1alpha2.EngineMetrics, trial string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.metrics, s.tally = metrics, s.tally.For(trial)
}

// Report returns what a manager asks for.
func (s *Service) Report() report.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.tally.Report()
	r.Queued = s.queue.length
	return r
}

func (s *Service) newPod(address netip.AddrPort, recent float64) *Pod {
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
	}
	return &Pod{
		Address: address, URL: scheme + address.String(), Transport: reverseproxy.NewTransport(s.opts.Dial, s.tls),
		identity: xxhash.Sum64String(address.String()), limit: min(firstLimit, s.opts.MaxPerPod), recent: recent,
	}
}

// Status returns the numbers of its pods and of the requests that wait.
func (s *Service) Status() (pods, queued int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		pods += len(p.pods)
	}
	return pods, s.queue.length
}

// Acquire waits for room on a pod. The lease must be released.
func (s *Service) Acquire(ctx context.Context, namespace string, prompt Prompt) (*Lease, error) {
	l := &Lease{service: s, namespace: namespace, prompt: prompt}
	if !s.enter(l) {
		return l, nil
	}
	patience := s.opts.QueueTimeout
	if pods, _ := s.Status(); pods == 0 {
		patience = min(patience, noPodTimeout)
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case <-l.decided:
	case <-timeout.C:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.queue.remove(l); {
	case l.Pod != nil:
		return l, nil
	case l.refused:
		return nil, ErrQueueFull
	case len(s.queue.running) == 0:
		return nil, cmp.Or(ctx.Err(), ErrNoPod)
	}
	return nil, cmp.Or(ctx.Err(), ErrBusy)
}

// enter gives a request a pod, or else reports that it has been queued.
func (s *Service) enter(l *Lease) (queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	l.Revision = s.nextRevision()
	if s.queue.length == 0 && s.place(l, now) {
		return false
	}
	l.decided = make(chan struct{})
	s.queue.push(l)
	if s.dispatch(now); s.queue.length > s.opts.MaxQueued {
		refused := s.queue.surplus(l)
		s.queue.remove(refused)
		refused.refused = true
		close(refused.decided)
	}
	return true
}

// judged is the index of the revision that a trial is about.
const judged = 1

func (s *Service) nextRevision() int {
	isJudged := s.tally != nil && len(s.pools) > judged
	if isJudged && reverseproxy.ByChance(s.pools[judged].turn.Weight) {
		return judged
	}
	return reverseproxy.Next(len(s.pools), func(i int) *reverseproxy.Turn {
		if isJudged && i == judged {
			return nil
		}
		return &s.pools[i].turn
	})
}

// place looks for a pod with room. A canary's request may go to a stable pod, but never the reverse.
func (s *Service) place(l *Lease, now time.Time) bool {
	for _, i := range []int{l.Revision, 0} {
		if i < 0 || i >= len(s.pools) {
			continue
		}
		if l.Pod = s.pools[i].choose(l.prompt, now); l.Pod != nil {
			l.Pod.inFlight++
			if l.Revision = i; i <= judged {
				l.tally = s.tally
			}
			if added := s.pools[i].note(l.Pod, l.prompt.hashes); len(s.untold) < maxUntold {
				s.untold = append(s.untold, Placement{l.Pod.Address, added})
			}
			s.queue.start(l.namespace)
			return true
		}
	}
	return false
}

// dispatch hands the room that there is to waiting requests.
func (s *Service) dispatch(now time.Time) {
	for l := s.queue.next(); l != nil && s.place(l, now); l = s.queue.next() {
		s.queue.remove(l)
		close(l.decided)
	}
}
