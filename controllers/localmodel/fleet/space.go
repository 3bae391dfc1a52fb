package fleet

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// maxBytes is more than any disk holds, and small enough for a sum of two to fit an int64.
const maxBytes = 1 << 61

// bytesOf returns 0 for nil.
func bytesOf(size *resource.Quantity) int64 {
	if size == nil {
		return 0
	}
	if own := size.DeepCopy(); own.CmpInt64(maxBytes) < 0 { // A comparison may write to its receiver.
		return max(own.Value(), 0)
	}
	return maxBytes
}

func addBytes(a, b int64) int64 { return min(a+b, maxBytes) }

// A need says how much a node needs a copy. Only a copy that is needed evicts others.
type need int

const (
	notNeeded need = iota
	// neededSoon is for a refresh, and for a pod that cannot be scheduled without the copy.
	neededSoon
	neededByPin
	neededByPod
)

// A plannedCopy is one folder in the plan for a node's space.
type plannedCopy struct {
	copy modelcache.Copy
	// size is what it asks for, and held what it has, which is 0 if the node has no entry for it.
	size, held int64
	need       need
	// ahead is true if it is worth fetching into free space, before any pod needs it.
	ahead bool
	// kept is true if it must not be evicted. One that is obsolete goes unless it is kept.
	kept, obsolete bool
	lastUsed       time.Time

	// granted is the space that it gets.
	granted int64
	// obtainable is true if it has its space, or would get it for a pod.
	obtainable bool
	// leaving is true while it is about to be removed, and postponed while it waits for such a copy's space.
	leaving, postponed bool
}

func (c *plannedCopy) owner() string { return c.copy.Namespace() }

// isRemoved reports whether the plan takes the copy off the node.
func (c *plannedCopy) isRemoved() bool { return c.held > 0 && c.granted == 0 }

// A space is one group's storageLimit on one node. Its methods read and write nothing else.
type space struct {
	limit  int64
	shares ownerShares
	// copies are in the order in which they get free space.
	copies []*plannedCopy
	// grown are the copies that get more than they hold, in the order in which they got it.
	grown []*plannedCopy
	// byLastUse are the copies in the order in which they are evicted.
	byLastUse []*plannedCopy
}

// keep grants each copy what it holds, even above the limit, since models may run from it.
func (s *space) keep() {
	for _, c := range s.copies {
		c.granted = min(c.held, c.size)
	}
}

// plan makes room for the copies that are needed, and fills what remains.
func (s *space) plan() {
	s.keep()
	for _, c := range s.copies {
		if c.obsolete && !c.kept {
			c.granted = 0
		}
	}
	s.byLastUse = slices.Clone(s.copies)
	slices.Reverse(s.byLastUse) // Of two that were never used, the one that got its space last goes first.
	slices.SortStableFunc(s.byLastUse, func(a, b *plannedCopy) int { return a.lastUsed.Compare(b.lastUsed) })
	byNeed := slices.Clone(s.copies)
	slices.SortStableFunc(byNeed, func(a, b *plannedCopy) int { return cmp.Compare(b.need, a.need) })
	for _, c := range byNeed {
		if c.granted == c.size || c.isRemoved() || (c.need == notNeeded && !c.ahead) {
			continue
		}
		if victims, fits := s.makeRoom(c, c.need); fits {
			for _, victim := range victims {
				victim.granted = 0
			}
			c.granted, s.grown = c.size, append(s.grown, c)
		}
	}
	for _, c := range s.copies {
		if c.obtainable = c.granted == c.size; !c.obtainable {
			_, c.obtainable = s.makeRoom(c, neededByPod)
		}
	}
}

// postpone takes back the latest grants until the rest fit beside the copies that have yet to leave.
func (s *space) postpone() {
	for _, c := range slices.Backward(s.grown) {
		if s.used() > s.limit && c.granted > c.held {
			c.granted, c.postponed = c.held, true
		}
	}
}

func (s *space) used() (sum int64) {
	for _, c := range s.copies {
		sum = addBytes(sum, c.granted)
	}
	return sum
}
