package reverseproxy

import (
	"math/rand/v2"
)

// A Turn is one destination's part in a weighted rotation. Its owner guards it.
type Turn struct {
	Weight int64
	// credit grows by the weight with each request, and a request costs the sum of the weights.
	credit int64
}

// Next returns the index of the destination whose turn it is, or -1 if none has a weight. Over any
// run of requests, each gets its share to within one or two. Turn returns nil for one that is not available.
func Next(count int, turn func(int) *Turn) int {
	var total int64
	var chosen *Turn
	index := -1
	for i := range count {
		t := turn(i)
		if t == nil || t.Weight <= 0 {
			continue
		}
		total, t.credit = total+t.Weight, t.credit+t.Weight
		if chosen == nil || t.credit > chosen.credit {
			chosen, index = t, i
		}
	}
	if chosen != nil {
		chosen.credit -= total
	}
	return index
}

// ByChance reports whether a request goes to a canary that is being judged. In a rotation, a caller
// whose every tenth request fails could send all those to one revision, and get it blamed.
func ByChance(percent int64) bool { return rand.Int64N(100) < percent }
