package balance

import (
	"math/bits"
	"net/http"
	"net/netip"
	"time"

	"github.com/berth-serving/berth/internal/base/autoscale"
)

const (
	// firstLimit is how many requests a pod gets before its engine has said whether it has room.
	firstLimit = 16
	// engineQueue is how many may wait inside an engine, so that it is never idle. The rest wait here, where they take turns.
	engineQueue = 4
	// reportLife is how long an engine's figures count.
	reportLife = 2 * time.Second
	// unreachableTime is how long a pod that refused a connection is skipped.
	unreachableTime = 500 * time.Millisecond
)

// A Pod is one ready server. Its Service's lock guards all but the exported fields.
type Pod struct {
	Address netip.AddrPort
	// URL has its scheme and address.
	URL       string
	Transport http.RoundTripper

	identity        uint64
	inFlight, limit int
	// recent counts its recent requests.
	recent      float64
	prefixes    prefixTable
	unreachable time.Time

	last     engineReport
	scraping bool
	// scraped is when it was last asked, and silent is true if it had no metrics then.
	scraped time.Time
	silent  bool
}

// An engineReport is what an engine has said of itself.
type engineReport struct {
	autoscale.EngineLoad
	at time.Time
	// others counts those of its requests that came another way, such as through another replica.
	others int
}

func (p *Pod) report(now time.Time) engineReport {
	if now.Sub(p.last.at) > reportLife {
		return engineReport{}
	}
	return p.last
}

func (p *Pod) load(now time.Time) int { return p.inFlight + p.report(now).others }

func (p *Pod) hasRoom(now time.Time) bool { return p.inFlight < p.limit && !now.Before(p.unreachable) }

// rank is the pod's score for a conversation in rendezvous hashing.
func (p *Pod) rank(conversation uint64) uint64 {
	hi, lo := bits.Mul64(p.identity^conversation, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// learn sets the pod's limit from its engine's queue: it doubles until requests wait there. InFlight is from when the engine was asked.
func (p *Pod) learn(r engineReport, inFlight int) {
	r.others = max(r.Running+r.Waiting-inFlight, 0)
	if p.last, p.silent = r, false; r.Waiting == 0 {
		p.limit = max(p.limit, 2*min(inFlight, r.Running), engineQueue)
	} else {
		p.limit = max(inFlight+engineQueue-r.Waiting, 1)
	}
}
