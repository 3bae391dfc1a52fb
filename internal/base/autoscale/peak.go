// Package autoscale works out replica counts from a load. Everything in it is pure, so a whole day can be simulated.
package autoscale

import (
	"slices"
	"time"
)

// A peak remembers the greatest count that was needed lately. Its entries are in falling order.
type peak []need

type need struct {
	at    time.Time
	count int32
}

// add returns the greatest count within the delay, which includes the given one.
func (p *peak) add(now time.Time, count int32, delay time.Duration) int32 {
	*p = slices.DeleteFunc(*p, func(n need) bool { return n.count <= count || now.Sub(n.at) >= delay })
	*p = append(*p, need{now, count})
	return (*p)[0].count
}
