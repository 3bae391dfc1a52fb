package keys

import berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"

// A Limit is one field of a key's limits.
type Limit struct {
	// Flag is its name on the command line, and Help what it bounds.
	Flag, Help string
	Value      **int64
}

// LimitsOf returns each field of l.
func LimitsOf(l *berthv1alpha1.Limits) []Limit {
	return []Limit{
		{"requests-per-minute", "The most requests in a minute", &l.RequestsPerMinute},
		{"tokens-per-minute", "The most input and output tokens in a minute", &l.TokensPerMinute},
		{"concurrent-requests", "The most requests that run or wait at once", &l.ConcurrentRequests},
		{"tokens-per-day", "The budget of tokens for a day, UTC", &l.TokensPerDay},
		{"tokens-per-month", "The budget of tokens for a month, UTC", &l.TokensPerMonth},
	}
}
