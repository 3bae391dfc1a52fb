package fleet

import "slices"

// makeRoom returns the copies to evict so that c gets its size, and whether there are such.
func (s *space) makeRoom(c *plannedCopy, n need) (victims []*plannedCopy, fits bool) {
	if fits := s.used()+c.size-c.granted <= s.limit; fits || n == notNeeded {
		return nil, fits
	}
	idle := slices.DeleteFunc(slices.Clone(s.byLastUse), func(other *plannedCopy) bool {
		return other == c || other.granted == 0 || other.kept || (other.owner() == c.owner() && other.need >= n)
	})
	if victims, fits = s.choose(idle, c); fits {
		return victims, true
	}
	return s.choose(slices.DeleteFunc(idle, func(other *plannedCopy) bool { return other.owner() != c.owner() }), c)
}

// choose takes idle copies in order until they suffice, and then spares those that it can do without. It takes
// another owner's only while that owner is above its share.
func (s *space) choose(idle []*plannedCopy, c *plannedCopy) (victims []*plannedCopy, fits bool) {
	t := s.try(c)
	for _, other := range idle {
		if !t.fits() && (other.owner() == c.owner() || s.shares.overlap || t.exceedsShare(other.owner())) {
			t.evict(other)
			victims = append(victims, other)
		}
	}
	if !t.fits() {
		return nil, false
	}
	for i, victim := range slices.Backward(victims) {
		if t.spare(victim); t.fits() {
			victims[i] = nil
		} else {
			t.evict(victim)
		}
	}
	return slices.DeleteFunc(victims, func(victim *plannedCopy) bool { return victim == nil }), true
}

// A trial is a node's space as it would be if one copy got its size, and some others were evicted.
type trial struct {
	*space
	owner   string
	total   int64
	byOwner map[string]int64
	// foreign counts the evicted copies of other owners.
	foreign int64
}

func (s *space) try(c *plannedCopy) *trial {
	more := c.size - c.granted
	t := &trial{space: s, owner: c.owner(), total: s.used() + more, byOwner: map[string]int64{}}
	for _, other := range s.copies {
		t.byOwner[other.owner()] = addBytes(t.byOwner[other.owner()], other.granted)
	}
	t.byOwner[t.owner] += more
	return t
}

func (t *trial) evict(c *plannedCopy) {
	t.total -= c.granted
	if t.byOwner[c.owner()] -= c.granted; c.owner() != t.owner {
		t.foreign++
	}
}

// spare undoes evict.
func (t *trial) spare(c *plannedCopy) {
	t.total += c.granted
	if t.byOwner[c.owner()] += c.granted; c.owner() != t.owner {
		t.foreign--
	}
}

// fits also requires an owner that evicts another's copy to stay within its share.
func (t *trial) fits() bool {
	return t.total <= t.limit && (t.foreign == 0 || !t.exceedsShare(t.owner))
}

func (t *trial) exceedsShare(owner string) bool { return t.byOwner[owner] > t.shares.bytes[owner] }
