package fleet

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/localmodel/validate"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	reasonNoGroup      = "NodeGroupNotFound"
	reasonInvalidGroup = "InvalidNodeGroup"
)

type group struct {
	*v1alpha1.LocalModelNodeGroup
	// selects is false if the group's node selector is invalid, so that its nodes are unknown.
	selects bool
	nodes   []*node
	path    string
	fault   error

	limit  int64
	shares ownerShares
	// pins are the copies whose pin is within their owner's share.
	pins sets.Set[modelcache.Copy]
	// used is the space that is set aside on the fullest node.
	used int64
}

func newGroup(stored *v1alpha1.LocalModelNodeGroup, nodes []*node) *group {
	g := &group{LocalModelNodeGroup: stored, path: validate.Path(&stored.Spec), limit: min(bytesOf(&stored.Spec.StorageLimit), maxBytes-1)}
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

// freeOn returns the space that a node's stored entries leave.
func (g *group) freeOn(n *node) int64 {
	var used int64
	for _, e := range n.stored.Spec.LocalModels {
		if e.NodeGroup == g.Name {
			used = addBytes(used, bytesOf(e.ModelSize))
		}
	}
	return g.limit - used
}

// quantity writes bytes in the units of the group's storageLimit.
func (g *group) quantity(bytes int64) *resource.Quantity {
	return resource.NewQuantity(max(bytes, 0), g.Spec.StorageLimit.Format)
}

// A share is one cache's use of one node group.
type share struct {
	v1alpha1.NodeGroupShare
	cache *cache
	// group is nil if it does not exist.
	group *group
}

// fault says why the group cannot be used.
func (s *share) fault() error {
	if s.group == nil {
		return failure.Stall(reasonNoGroup, "there is no LocalModelNodeGroup %s; create it, or take it out of spec.nodeGroups", s.Name)
	}
	return s.group.fault
}
