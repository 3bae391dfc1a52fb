package usage

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

const monthOnly = "2006-01"

// A Period is whole days in UTC, as dates. Both ends belong to it.
type Period struct {
	Since string `json:"since"`
	Until string `json:"until"`
}

// ParsePeriod takes a date or a month for each end. Without until it ends today, and without since it starts with the month of its end.
func ParsePeriod(since, until string, now time.Time) (Period, error) {
	_, last, err := days(cmp.Or(until, now.UTC().Format(time.DateOnly)))
	if err != nil {
		return Period{}, err
	}
	first, _, err := days(cmp.Or(since, last.Format(monthOnly)))
	if err != nil {
		return Period{}, err
	}
	p := Period{first.Format(time.DateOnly), last.Format(time.DateOnly)}
	if first.After(last) {
		return p, fmt.Errorf("the period starts on %s, after its end on %s", p.Since, p.Until)
	}
	return p, nil
}

// days returns the first and the last day of a date or a month.
func days(text string) (first, last time.Time, _ error) {
	text = strings.TrimSpace(text)
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day, day, nil
	}
	month, err := time.Parse(monthOnly, text)
	if err != nil {
		return first, last, fmt.Errorf("%q is neither a date such as 2026-03-31 nor a month such as 2026-03", text)
	}
	return month, month.AddDate(0, 1, -1), nil
}

// has takes a report's name. Like the gateway, it ignores one that is no date.
func (p Period) has(day string) bool {
	_, err := time.Parse(time.DateOnly, day)
	return err == nil && p.Since <= day && day <= p.Until
}
