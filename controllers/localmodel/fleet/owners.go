package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// ownerShares divide a group's storageLimit among the owners of its caches. An owner is a namespace, or ""
// for all cluster caches. A share limits evictions and new pins, and not the use of free space.
type ownerShares struct {
	bytes map[string]int64
	// overlap is true if the administrator has given out more than the limit. No share can then be kept safe.
	overlap bool
}

// divide takes the space that each owner's caches ask for, and the shares that the group lists. The other
// owners get equal parts of the rest, and what one does not ask for goes to the others.
func divide(limit int64, asked, listed map[string]int64) ownerShares {
	shares, left := ownerShares{bytes: map[string]int64{}}, limit
	var others []string
	for owner, size := range asked {
		if share, found := listed[owner]; found {
			shares.bytes[owner], left = share, max(left-min(share, size), -1)
		} else {
			others = append(others, owner)
		}
	}
	shares.overlap, left = left < 0, max(left, 0)
	slices.SortFunc(others, func(a, b string) int { return cmp.Or(cmp.Compare(asked[a], asked[b]), cmp.Compare(a, b)) })
	for i, owner := range others {
		shares.bytes[owner] = min(asked[owner], left/int64(len(others)-i))
		left -= shares.bytes[owner]
	}
	return shares
}

// divideAmong sets the group's shares and pins. Caches are oldest first, and the older pins count first.
func (g *group) divideAmong(caches []*cache) {
	asked, listed, seen := map[string]int64{}, map[string]int64{}, sets.New[modelcache.Copy]()
	var pinned []*version
	for _, c := range caches {
		if c.share(g.Name) == nil {
			continue
		}
		for _, v := range c.versions {
			if !v.isObsolete() && !seen.Has(v.copy) {
				seen.Insert(v.copy)
				asked[c.GetNamespace()] = addBytes(asked[c.GetNamespace()], bytesOf(&c.Spec.ModelSize))
			}
			if v.isPinned() || v.isIrreplaceable() {
				pinned = append(pinned, v)
			}
		}
	}
	for _, share := range g.Spec.NamespaceShares {
		listed[share.Namespace] = bytesOf(&share.Size)
	}
	g.shares, g.pins = divide(g.limit, asked, listed), sets.New[modelcache.Copy]()
	taken := map[string]int64{}
	grant := func(v *version, most int64) {
		owner := v.cache.GetNamespace()
		// Cluster caches are the administrator's, who may pin them all.
		if sum := addBytes(taken[owner], bytesOf(&v.cache.Spec.ModelSize)); !g.pins.Has(v.copy) && (owner == "" || sum <= most) {
			taken[owner] = sum
			g.pins.Insert(v.copy)
		}
	}
	// A share shrinks when another tenant creates a cache. That must not cost a pin that is in force, or a last copy.
	for _, v := range pinned {
		if v.isIrreplaceable() || v.cache.hasPinIn(g) {
			grant(v, g.ceiling(v.cache.GetNamespace()))
		}
	}
	for _, v := range pinned {
		grant(v, g.shares.bytes[v.cache.GetNamespace()])
	}
}

// ceiling is the most that an owner's share can be, whatever caches the others have. Only the administrator can lower it.
func (g *group) ceiling(owner string) int64 {
	left := g.limit
	for _, share := range g.Spec.NamespaceShares {
		if share.Namespace == owner {
			return bytesOf(&share.Size)
		}
		left = max(left-bytesOf(&share.Size), 0)
	}
	return left
}

// hasPinIn reports whether the cache's status says that a group honours its pin, at its present size.
func (c *cache) hasPinIn(g *group) bool {
	stored := c.Share(g.Name)
	return c.Status.IsTrue(v1alpha1.Pinned) && stored != nil && bytesOf(stored.Reserved) >= bytesOf(&c.Spec.ModelSize)
}

func (v *version) isPinned() bool { return v.cache.Spec.Pinned && v.State == v1alpha1.VersionCurrent }

// isIrreplaceable reports whether a service needs files that the source may no longer have. One copy of those is pinned.
func (v *version) isIrreplaceable() bool { return v.State == v1alpha1.VersionSuperseded && v.used }

// pinState says whether every group honours the cache's pin.
func (c *cache) pinState() conditions.State {
	for _, sh := range c.shares {
		if g := sh.group; g != nil && c.current.isPinned() && !g.pins.Has(c.current.copy) && c.GetNamespace() != "" {
			return conditions.False("ShareExceeded", fmt.Sprintf("the namespace can pin %s in group %s, so this cache may be evicted; unpin another, or have the group's namespaceShares raised",
				g.quantity(g.shares.bytes[c.GetNamespace()]), g.Name))
		}
	}
	return conditions.True(string(v1alpha1.Pinned), "no copy of the current version is evicted")
}
