package limits

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// peerSilence is how long another replica's running requests count without news from it.
	peerSilence = 3 * time.Second
	// forgetAfter is how long an unused account stays in memory. Its reports have all of its tokens by then.
	forgetAfter = 24 * 60 // minutes
)

// Memory keeps the counts of one replica, with what the others have told it. It is safe for concurrent use.
type Memory struct {
	mu       sync.Mutex
	accounts map[Account]*account
	// news is what the other replicas have not been told.
	news  map[Account]News
	peers map[string]peer
}

type account struct {
	counts
	period Period
}

// News is what one replica has admitted and charged since it last told the others, and how many requests it runs now.
type News struct {
	Account
	Requests int64 `json:"requests,omitempty"`
	Tokens   int64 `json:"tokens,omitempty"`
	InFlight int64 `json:"inFlight,omitempty"`
}

type peer struct {
	heard    time.Time
	inFlight map[Account]int64
}

// NewMemory returns one that has counted nothing.
func NewMemory() *Memory {
	return &Memory{accounts: map[Account]*account{}, news: map[Account]News{}, peers: map[string]peer{}}
}

// open returns an account's counts for the present windows.
func (m *Memory) open(name Account, now Period) *account {
	a := m.accounts[name]
	if a == nil {
		a = &account{period: now}
		m.accounts[name] = a
	}
	for range min(now.Minute-a.period.Minute, 2) {
		a.requests, a.tokens = window{last: a.requests.present}, window{last: a.tokens.present}
	}
	if now.Day > a.period.Day {
		a.day = 0
	}
	if now.Month > a.period.Month {
		a.month = 0
	}
	if now.Minute > a.period.Minute { // A request that waited for the lock may have an earlier time.
		a.period = now
	}
	return a
}

func (a *account) add(n News) {
	a.requests.present += n.Requests
	a.tokens.present, a.day, a.month = a.tokens.present+n.Tokens, a.day+n.Tokens, a.month+n.Tokens
}

// Admit counts a request unless a limit refuses it.
func (m *Memory) Admit(subjects []Subject, now time.Time) Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	used := make([]counts, len(subjects))
	for i, s := range subjects {
		a := m.open(s.Account, PeriodOf(now))
		if a.period.Day == PeriodOf(now).Day { // Otherwise midnight has just passed, and the reports are yesterday's.
			a.day, a.month = max(a.day, s.Day), max(a.month, s.Month)
		}
		used[i] = a.counts
		for _, p := range m.peers {
			used[i].inFlight += p.inFlight[s.Account]
		}
	}
	v := judge(subjects, used, now)
	if v.Refusal == nil {
		m.count(subjects, News{Requests: 1, InFlight: 1}, now)
	}
	return v
}

// Begin counts a request that a store has admitted.
func (m *Memory) Begin(subjects []Subject, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count(subjects, News{Requests: 1, InFlight: 1}, now)
}

// End charges a request's tokens.
func (m *Memory) End(subjects []Subject, tokens int64, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count(subjects, News{Tokens: tokens, InFlight: -1}, now)
}

func (m *Memory) count(subjects []Subject, change News, now time.Time) {
	for _, s := range subjects {
		a, untold := m.open(s.Account, PeriodOf(now)), m.news[s.Account]
		a.add(change)
		a.inFlight += change.InFlight
		m.news[s.Account] = News{s.Account, untold.Requests + change.Requests, untold.Tokens + change.Tokens, a.inFlight}
	}
}

// TakeNews returns what to tell the other replicas, which is nothing while this one is idle.
func (m *Memory) TakeNews(now time.Time) []News {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.Collect(maps.Values(m.news))
	for _, told := range all {
		if m.news[told.Account] = (News{Account: told.Account, InFlight: told.InFlight}); told.InFlight == 0 {
			delete(m.news, told.Account)
		}
	}
	maps.DeleteFunc(m.peers, func(_ string, p peer) bool { return now.Sub(p.heard) > peerSilence })
	return all
}

// Hear adds another replica's news.
func (m *Memory) Hear(replica string, news []News, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := peer{heard: now, inFlight: map[Account]int64{}}
	for _, n := range news {
		m.open(n.Account, PeriodOf(now)).add(n)
		p.inFlight[n.Account] = n.InFlight
	}
	m.peers[replica] = p
}

// Forget drops the accounts that have long been unused.
func (m *Memory) Forget(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	minute := PeriodOf(now).Minute
	maps.DeleteFunc(m.accounts, func(_ Account, a *account) bool { return a.inFlight == 0 && minute-a.period.Minute > forgetAfter })
}
