package fleet

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// reserve decides which copies have space on each node.
func (p *pass) reserve(ctx context.Context) {
	for _, n := range p.nodes {
		for _, placed := range n.placements {
			placed.size = placed.held()
		}
	}
	for _, g := range p.groups {
		g.divideAmong(p.caches)
		for _, n := range g.nodes {
			p.reserveOn(ctx, g, n)
		}
	}
	for _, n := range p.nodes {
		for _, placed := range n.placements {
			if placed.size != nil {
				placed.reported = n.stored.Status.Copies[string(placed.version.copy)]
			}
		}
	}
}

// held returns the space that a copy had before this pass, or nil.
func (p *placement) held() *resource.Quantity {
	size := new(p.cache.Spec.ModelSize.DeepCopy())
	switch {
	case p.stored != nil && p.stored.ModelSize != nil && bytesOf(p.stored.ModelSize) < bytesOf(size):
		return p.stored.ModelSize
	case p.stored != nil: // KServe's entries have no size.
		return size
	case p.node.stored.UID == "" && p.node.Labels[p.version.copy.NodeLabel()] == modelcache.Whole:
		return size // The LocalModelNode was deleted, and pods may still run from the copy.
	}
	return nil
}

// reserveOn plans a group's space on a node. One that is not Ready keeps what it has, and gets nothing new.
func (p *pass) reserveOn(ctx context.Context, g *group, n *node) {
	placements := slices.DeleteFunc(slices.Clone(n.placements), func(placed *placement) bool { return placed.group != g })
	slices.SortStableFunc(placements, func(a, b *placement) int { return cmp.Compare(b.demand(), a.demand()) })
	s := p.spaceOf(g, n, placements)
	if s.keep(); n.ready {
		s.plan()
		p.holdBackRemovals(ctx, n, s, placements)
	}
	used := s.used()
	g.used = max(g.used, used)
	for _, placed := range placements {
		switch placed.left = g.limit - used; {
		case placed.plan.granted == 0:
			placed.size = nil
		case placed.plan.granted >= bytesOf(&placed.cache.Spec.ModelSize):
			placed.size = new(placed.cache.Spec.ModelSize.DeepCopy())
		}
	}
}

// demand orders the copies that wait for free space. Among equals, the oldest cache goes first.
func (p *placement) demand() int {
	switch {
	case !p.pending.since.IsZero():
		return 2
	case p.version.used:
		return 1
	}
	return 0
}

// spaceOf describes what a node holds and needs for a group. Caches that share a folder share its space.
func (p *pass) spaceOf(g *group, n *node, placements []*placement) *space {
	s, byCopy := &space{limit: g.limit, shares: g.shares}, map[modelcache.Copy]*plannedCopy{}
	add := func(name modelcache.Copy, size, held int64) *plannedCopy {
		c := byCopy[name]
		if c == nil {
			c = &plannedCopy{copy: name, obsolete: true}
			byCopy[name], s.copies = c, append(s.copies, c)
		}
		c.size, c.held = max(c.size, size), max(c.held, held)
		return c
	}
	for _, placed := range placements {
		v := placed.version
		c := add(v.copy, bytesOf(&placed.cache.Spec.ModelSize), bytesOf(placed.size))
		c.need, c.obsolete = max(c.need, placed.need()), c.obsolete && v.isObsolete()
		c.ahead = c.ahead || v.State == v1alpha1.VersionCurrent || v.inherited
		c.kept = c.kept || placed.isKept() || p.evictions.isMounted(n, v.copy)
		if last := placed.lastUsed(p.now); last != nil && last.After(c.lastUsed) {
			c.lastUsed = last.Time
		}
		placed.plan = c
	}
	for _, e := range p.retained(n) {
		if e.NodeGroup == g.Name {
			add(modelcache.CopyOfEntry(&e), bytesOf(e.ModelSize), bytesOf(e.ModelSize)).kept = true
		}
	}
	return s
}

func (p *placement) need() need {
	switch v := p.version; {
	case p.hasPods() && !v.isObsolete():
		return neededByPod
	case v.isPinned() && p.group.pins.Has(v.copy):
		return neededByPin
	case p.pending.needLabel || p.isBeingRefreshed():
		return neededSoon
	}
	return notNeeded
}

// isBeingRefreshed is true for both versions of a refresh on a node that has either, so that the new one does
// not evict the old.
func (p *placement) isBeingRefreshed() bool {
	c := p.cache
	if c.next == nil || p.version.State == v1alpha1.VersionSuperseded {
		return false
	}
	return p.stored != nil || (p.version == c.next && p.node.entry(func(e *v1alpha1.LocalModelInfo) bool {
		return e.Version == c.current.Name && c.isOf(e)
	}) != nil)
}

// isKept reports whether the copy must not be evicted. A pod from KServe's template would start on an empty
// folder, on whichever node it came to.
func (p *placement) isKept() bool {
	v := p.version
	if p.hasPods() || v.inherited {
		return true
	}
	return p.group.pins.Has(v.copy) && (v.isPinned() || (v.isIrreplaceable() && p == v.firstOnDisk()))
}

// firstOnDisk returns the first whole copy on a node that is Ready, or nil.
func (v *version) firstOnDisk() *placement {
	if i := slices.IndexFunc(v.placements, func(p *placement) bool { return p.node.ready && p.stored != nil && p.isOnDisk() }); i >= 0 {
		return v.placements[i]
	}
	return nil
}
