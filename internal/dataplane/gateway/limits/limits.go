// Package limits counts what each key and namespace uses, and refuses a request past a limit.
package limits

import (
	"math"
	"time"

	"k8s.io/utils/ptr"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

// A Kind is one of the limits.
type Kind int

// The kinds, with the longest wait first.
const (
	TokensPerMonth Kind = iota
	TokensPerDay
	TokensPerMinute
	RequestsPerMinute
	ConcurrentRequests
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"tokensPerMonth", "tokensPerDay", "tokensPerMinute", "requestsPerMinute", "concurrentRequests"}[k]
}

// Unlimited is above any limit, and small enough for the numbers of Valkey's scripts.
const Unlimited = 1 << 52

// Bounds has a limit of each kind.
type Bounds [kinds]int64

// None bounds nothing.
var None = Bounds{Unlimited, Unlimited, Unlimited, Unlimited, Unlimited}

// Lower returns the lower of each bound and the given limit.
func (b Bounds) Lower(l berthv1alpha1.Limits) Bounds {
	for kind, limit := range [kinds]*int64{l.TokensPerMonth, l.TokensPerDay, l.TokensPerMinute, l.RequestsPerMinute, l.ConcurrentRequests} {
		b[kind] = min(b[kind], ptr.Deref(limit, Unlimited))
	}
	return b
}

// An Account is a namespace, or one of its keys.
type Account struct {
	Namespace string `json:"namespace"`
	Key       string `json:"key,omitempty"`
}

// A Subject is an account with its limits.
type Subject struct {
	Account
	Bounds Bounds
	// Day and Month are the tokens that its UsageReports have. Its counts are never taken to be lower.
	Day, Month int64
}

// A Period numbers the windows that a moment is in.
type Period struct{ Minute, Day, Month int64 }

// PeriodOf goes by UTC.
func PeriodOf(now time.Time) Period {
	year, month, _ := now.UTC().Date()
	return Period{now.Unix() / 60, now.Unix() / (24 * 60 * 60), int64(year)*12 + int64(month) - 1}
}

// A window counts this minute and the last one. The last counts as far as it is within the past 60 seconds.
type window struct{ last, present int64 }

func lastWeight(now time.Time) float64 { return 1 - float64(now.UnixMilli()%60_000)/60_000 }

func (w window) at(now time.Time) int64 {
	return int64(math.Ceil(float64(w.last)*lastWeight(now))) + w.present
}

// wait returns how long it takes until the count is below a limit.
func (w window) wait(limit int64, now time.Time) time.Duration {
	left := lastWeight(now)
	if w.present >= limit {
		w, left = window{last: w.present}, left+1
	}
	return time.Duration((left - float64(limit-1-w.present)/float64(max(w.last, 1))) * float64(time.Minute))
}

// counts are what an account has used.
type counts struct {
	month, day       int64
	tokens, requests window
	inFlight         int64
}

func (c counts) at(now time.Time) Bounds {
	return Bounds{c.month, c.day, c.tokens.at(now), c.requests.at(now), c.inFlight}
}

// A Verdict says whether a request may run.
type Verdict struct {
	// Refusal is nil if it may.
	Refusal *Refusal
	// Limit and Remaining are of the account that has the least left of each kind.
	Limit, Remaining Bounds
}

// A Refusal names the limit that has been reached.
type Refusal struct {
	Account
	Kind  Kind
	Limit int64
	// RetryAfter is zero if the limit allows nothing at all.
	RetryAfter time.Duration
}

// judge takes the counts of each subject from before the request.
func judge(subjects []Subject, used []counts, now time.Time) Verdict {
	v := Verdict{Limit: None, Remaining: None}
	for i, s := range subjects {
		for kind, count := range used[i].at(now) {
			limit := s.Bounds[kind]
			if left := max(limit-count, 0); limit != Unlimited && left < v.Remaining[kind] {
				v.Limit[kind], v.Remaining[kind] = limit, left
			}
			if count >= limit && (v.Refusal == nil || Kind(kind) < v.Refusal.Kind) {
				v.Refusal = &Refusal{s.Account, Kind(kind), limit, used[i].wait(Kind(kind), limit, now)}
			}
		}
	}
	return v
}

func (c counts) wait(kind Kind, limit int64, now time.Time) time.Duration {
	year, month, day := now.UTC().Date()
	switch {
	case limit == 0:
		return 0
	case kind == TokensPerMonth:
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).Sub(now)
	case kind == TokensPerDay:
		return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC).Sub(now)
	case kind == TokensPerMinute:
		return c.tokens.wait(limit, now) + time.Millisecond
	case kind == RequestsPerMinute:
		return c.requests.wait(limit, now) + time.Millisecond
	}
	return time.Second
}
