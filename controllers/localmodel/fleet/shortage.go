package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// placements returns those of the current version that came through the share, on nodes that are Ready.
func (s *share) placements() []*placement {
	return slices.DeleteFunc(slices.Clone(s.cache.current.placements), func(p *placement) bool { return p.share != s || !p.node.ready })
}

// reserved returns the most space that a node has set aside, or would if the group had one. It is nil for none.
func (s *share) reserved() (most *resource.Quantity) {
	placements := s.placements()
	if size := &s.cache.Spec.ModelSize; len(placements) == 0 && s.group != nil && bytesOf(size) <= s.group.limit {
		return new(size.DeepCopy())
	}
	for _, p := range placements {
		if bytesOf(p.size) > bytesOf(most) {
			most = p.size
		}
	}
	return most
}

// spaceState is False if no node has space for the cache, or one that needs the copy or holds it has too little.
func (s *share) spaceState() conditions.State {
	placements := s.placements()
	switch g := s.group; {
	case g == nil || !g.selects:
		if s.Reserved == nil {
			return conditions.FromError(s.fault())
		}
		return conditions.True("", "")
	case len(placements) == 0 && s.Reserved == nil:
		return conditions.FromError(failure.Stall(modelcache.ReasonOverLimit, "modelSize is %s, and the storageLimit of group %s is %s; raise the limit",
			new(s.cache.Spec.ModelSize.DeepCopy()), g.Name, g.quantity(g.limit)))
	case slices.ContainsFunc(placements, func(p *placement) bool { return p.plan.postponed }):
		return conditions.Pending("Evicting", "another copy is being evicted to make room")
	}
	for _, p := range placements {
		if p.isExpected() && bytesOf(p.size) < bytesOf(&s.cache.Spec.ModelSize) {
			return conditions.FromError(p.shortage())
		}
	}
	if s.Reserved != nil {
		return conditions.True("", "")
	}
	// Prefer a node that could make room, since a pod would go there.
	i := slices.IndexFunc(placements, func(p *placement) bool { return p.plan.obtainable })
	return conditions.FromError(placements[max(i, 0)].shortage())
}

// shortage says why a node has less space for a copy than it asks for, and what helps.
func (p *placement) shortage() error {
	g, owner, reason := p.group, p.cache.GetNamespace(), modelcache.ReasonOverLimit
	var advice string
	switch {
	case p.plan.size > g.limit:
		advice = "raise the limit"
	case p.version.State == v1alpha1.VersionFetching:
		advice = "a refresh needs that beside the earlier version, so raise the limit, or delete another cache"
	case !p.plan.obtainable:
		advice = fmt.Sprintf("the other copies there are in use or pinned, or the share of %s, which is %s, does not allow evicting them; delete another cache, or raise the limit or the share",
			cmp.Or(owner, "the cluster caches"), g.quantity(g.shares.bytes[owner]))
	default:
		advice = "it evicts another copy once a pod needs it; to fetch it now, pin it, delete another cache, or raise the limit"
	}
	if p.version.Downloaded && !p.isExpected() && p.plan.size <= g.limit {
		reason = modelcache.ReasonEvicted
	}
	return failure.Stall(reason, "modelSize is %s, and group %s has %s of its storageLimit %s left on %s; %s",
		new(p.cache.Spec.ModelSize.DeepCopy()), g.Name, g.quantity(p.left), g.quantity(g.limit), p.node.Name, advice)
}
