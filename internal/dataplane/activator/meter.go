package activator

import "time"

// usage is what one replica, or all of them together, know of one Service's requests.
type usage struct {
	// Concurrency and RPS are means over the last tick. Held requests count.
	Concurrency float64 `json:"concurrency,omitempty"`
	RPS         float64 `json:"rps,omitempty"`
	// Idle is the time since the last request ended. It is zero while one is in flight.
	Idle time.Duration `json:"idle,omitempty"`
}

func (u usage) plus(other usage) usage {
	return usage{u.Concurrency + other.Concurrency, u.RPS + other.RPS, min(u.Idle, other.Idle)}
}

// A meter counts requests. Its gate's lock guards it.
type meter struct {
	inFlight int
	// changed is when inFlight last changed, or idleness was otherwise ended.
	changed time.Time

	// Between the times sampled and summed, started requests began, and all requests together were in flight for busy.
	sampled, summed time.Time
	started         int
	busy            time.Duration
	last            usage
}

func newMeter(now time.Time) meter { return meter{changed: now, sampled: now, summed: now} }

// add notes that requests have begun or, if n is negative, ended. With zero it only ends idleness.
func (m *meter) add(n int, now time.Time) {
	m.sum(now)
	m.inFlight, m.started, m.changed = m.inFlight+n, m.started+max(n, 0), now
}

func (m *meter) sum(now time.Time) {
	m.busy, m.summed = m.busy+time.Duration(m.inFlight)*now.Sub(m.summed), now
}

// sample ends a tick.
func (m *meter) sample(now time.Time) {
	if span := now.Sub(m.sampled).Seconds(); span > 0 {
		m.sum(now)
		m.last = usage{Concurrency: m.busy.Seconds() / span, RPS: float64(m.started) / span}
		m.sampled, m.started, m.busy = now, 0, 0
	}
}

func (m *meter) usage(now time.Time) usage {
	u := m.last
	if m.inFlight == 0 {
		u.Idle = now.Sub(m.changed)
	}
	return u
}
