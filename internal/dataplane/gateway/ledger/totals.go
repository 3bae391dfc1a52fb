package ledger

import (
	"sync"
	"time"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
)

// Totals adds up the tokens of the stored reports. The zero value is empty, and it is safe for concurrent use.
type Totals struct {
	mu     sync.RWMutex
	tokens map[span]int64
}

// A span is a day or a month of one account.
type span struct {
	limits.Account
	isMonth bool
	number  int64
}

// Replace takes a change to a report. Either may be nil.
func (t *Totals) Replace(before, now *berthv1alpha1.UsageReport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tokens == nil {
		t.tokens = map[span]int64{}
	}
	t.add(before, -1)
	t.add(now, 1)
}

func (t *Totals) add(report *berthv1alpha1.UsageReport, sign int64) {
	if report == nil {
		return
	}
	day, err := time.Parse(time.DateOnly, report.Name)
	if err != nil {
		return
	}
	period := limits.PeriodOf(day)
	for _, row := range report.Rows {
		for _, key := range []string{"", row.Key} {
			account := limits.Account{Namespace: report.Namespace, Key: key}
			for _, s := range []span{{account, false, period.Day}, {account, true, period.Month}} {
				if t.tokens[s] += sign * max(row.Tokens(), 0); t.tokens[s] == 0 {
					delete(t.tokens, s)
				}
			}
		}
	}
}

// Subject returns an account with its limits and its stored tokens.
func (t *Totals) Subject(account limits.Account, bounds limits.Bounds, now time.Time) limits.Subject {
	t.mu.RLock()
	defer t.mu.RUnlock()
	period := limits.PeriodOf(now)
	return limits.Subject{Account: account, Bounds: bounds, Day: t.tokens[span{account, false, period.Day}], Month: t.tokens[span{account, true, period.Month}]}
}
