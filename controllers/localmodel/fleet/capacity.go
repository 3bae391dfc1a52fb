package fleet

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/localmodel/validate"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	reasonNoGroup      = "NodeGroupNotFound"
	reasonInvalidGroup = "InvalidNodeGroup"
	reasonOverLimit    = "StorageLimitExceeded"
)

type group struct {
	*v1alpha1.LocalModelNodeGroup
	// selects is false if the group's node selector is invalid, so that its nodes are unknown.
	selects bool
	nodes   []*node
	path    string
	fault   error
	// reserved is the space set aside for each copy. It is counted once for caches that share a copy.
	reserved map[modelcache.Copy]resource.Quantity
}

func newGroup(stored *v1alpha1.LocalModelNodeGroup, nodes []*node) *group {
	g := &group{LocalModelNodeGroup: stored, path: validate.Path(&stored.Spec), reserved: map[modelcache.Copy]resource.Quantity{}}
	selector, err := validate.NodeSelector(&g.Spec)
	err = cmp.Or(decode.Fault(g), err)
	if g.selects = err == nil; g.selects {
		g.nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !selector.Match(n.Node) })
	}
	if err := cmp.Or(err, validate.Volume(&g.Spec)); err != nil {
		g.fault = failure.Stall(reasonInvalidGroup, "fix LocalModelNodeGroup %s: %v", g.Name, err)
	}
	return g
}

func (g *group) used() (sum resource.Quantity) {
	for _, size := range g.reserved {
		sum.Add(size)
	}
	sum.Format = g.Spec.StorageLimit.Format
	return sum
}

func (g *group) available() resource.Quantity {
	left := g.Spec.StorageLimit.DeepCopy()
	if left.Sub(g.used()); left.Sign() < 0 {
		return resource.Quantity{}
	}
	return left
}

func (g *group) hold(c modelcache.Copy, size resource.Quantity) {
	if size.Cmp(g.reserved[c]) > 0 {
		g.reserved[c] = size
	}
}

// A share is one cache's use of one node group: the space reserved there, and the volume to download into.
type share struct {
	v1alpha1.NodeGroupShare
	cache *cache
	// group is nil if it does not exist.
	group *group
	// shortfall says why less than modelSize is reserved.
	shortfall error
	download  *volume
}

// fault says why the group cannot be used.
func (s *share) fault() error {
	if s.group == nil {
		return failure.Stall(reasonNoGroup, "there is no LocalModelNodeGroup %s; create it, or take it out of spec.nodeGroups", s.Name)
	}
	return s.group.fault
}

// reserve divides each group's storageLimit among the caches. A cache keeps what it has even if the limit
// is lowered, since models may be running from it. What remains goes to the oldest caches that fit.
func (s *snapshot) reserve() {
	var all []*share
	for _, c := range s.caches {
		all = append(all, c.shares...)
	}
	for _, sh := range all {
		if sh.Reserved = s.held(sh); sh.Reserved != nil && sh.group != nil {
			sh.group.hold(sh.cache.copy, *sh.Reserved)
		}
	}
	for _, sh := range all {
		size, g := sh.cache.Spec.ModelSize.DeepCopy(), sh.group
		if g == nil {
			continue
		}
		more, available := size.DeepCopy(), g.available()
		if more.Sub(g.reserved[sh.cache.copy]); more.Cmp(available) > 0 {
			sh.shortfall = failure.Stall(reasonOverLimit, "modelSize is %s, and group %s has %s of its storageLimit %s left; delete another cache, or raise the limit",
				&size, g.Name, &available, &g.Spec.StorageLimit)
			continue
		}
		sh.Reserved = &size
		g.hold(sh.cache.copy, size)
	}
}

// held returns the space that a share had before this pass, or nil.
func (s *snapshot) held(sh *share) *resource.Quantity {
	size, before := sh.cache.Spec.ModelSize.DeepCopy(), sh.cache.Share(sh.Name)
	switch {
	case before == nil && len(s.nodesListing(sh)) > 0: // KServe placed it, or its status was lost.
		return &size
	case before == nil || before.Reserved == nil:
		return nil
	case before.Reserved.Cmp(size) < 0:
		return new(before.Reserved.DeepCopy())
	}
	return &size
}

// nodesListing returns the nodes that already have an entry for a share.
func (s *snapshot) nodesListing(sh *share) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool {
		e := n.entry(sh.cache)
		return e == nil || (e.NodeGroup != "" && e.NodeGroup != sh.Name)
	})
}
