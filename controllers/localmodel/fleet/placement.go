package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
)

const reasonPathMismatch = "PathMismatch"

// A placement is one version of a cache on one node, whether or not it has space there.
type placement struct {
	*share
	version *version
	node    *node
	// stored is the node's entry before this pass, or nil.
	stored *v1alpha1.LocalModelInfo
	// pending describes the pods that fit no node yet, and may run on this one.
	pending pendingPods

	// size is the space that the copy gets. Without it the node has no entry, and so no copy.
	size *resource.Quantity
	// plan says how the copy has fared in the node's space. It is nil while the group is missing or broken.
	plan *plannedCopy
	// left is what remains of the group's storageLimit on the node.
	left int64

	// reported is the copy's state according to the node's agent.
	reported v1alpha1.LocalModelCopy
	// differs is true for a download with other files than the copies from KServe, which pods have served first.
	differs bool
	// blocker, if it has a reason, is what keeps the download from running.
	blocker conditions.State
}

// isOf reports whether an entry is for any version of the cache.
func (c *cache) isOf(e *v1alpha1.LocalModelInfo) bool {
	return e.ModelName == c.GetName() && e.Namespace == c.GetNamespace() && e.SourceModelURI == c.Spec.SourceModelURI
}

// entry returns the node's first stored entry that matches, or nil.
func (n *node) entry(matches func(*v1alpha1.LocalModelInfo) bool) *v1alpha1.LocalModelInfo {
	for i := range n.stored.Spec.LocalModels {
		if e := &n.stored.Spec.LocalModels[i]; matches(e) {
			return e
		}
	}
	return nil
}

// place puts each version of each cache on the nodes of its groups.
func (s *snapshot) place() {
	for _, c := range s.caches {
		shares := map[*node][]*share{}
		for _, sh := range c.shares {
			for _, n := range s.nodesOf(sh) {
				shares[n] = append(shares[n], sh)
			}
		}
		for _, n := range s.nodes {
			if len(shares[n]) == 0 {
				continue
			}
			for _, v := range c.versions {
				v.placeOn(n, shares[n])
			}
		}
	}
}

// placeOn takes the cache's shares of the groups that have the node.
func (v *version) placeOn(n *node, shares []*share) {
	p := &placement{share: chooseShare(n, shares), version: v, node: n}
	p.stored = n.entry(func(e *v1alpha1.LocalModelInfo) bool { return e.Version == v.Name && v.cache.isOf(e) })
	if v.isObsolete() && p.stored == nil && !p.isOnDisk() {
		return
	}
	for _, sh := range shares {
		p.pending = p.pending.plus(v.pending[sh.Name])
	}
	v.placements, n.placements = append(v.placements, p), append(n.placements, p)
}

// chooseShare picks the group through which a node gets a cache: the one that it came through, or else the
// first that has free space.
func chooseShare(n *node, shares []*share) *share {
	if len(shares) == 1 {
		return shares[0]
	}
	c := shares[0].cache
	held := n.entry(c.isOf)
	i := slices.IndexFunc(shares, func(sh *share) bool { return held != nil && held.NodeGroup == sh.Name })
	if i < 0 {
		i = slices.IndexFunc(shares, func(sh *share) bool { return sh.group != nil && sh.group.freeOn(n) >= bytesOf(&c.Spec.ModelSize) })
	}
	return shares[max(i, 0)]
}

// nodesOf returns the nodes that should hold a share. While its group is missing or broken, those are the
// nodes that hold it now: the cause is more often a mistake or a replacement than an intent to empty the
// disks.
func (s *snapshot) nodesOf(sh *share) []*node {
	if sh.group != nil && sh.group.selects {
		return sh.group.nodes
	}
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool {
		e := n.entry(sh.cache.isOf)
		return e == nil || (e.NodeGroup != "" && e.NodeGroup != sh.Name)
	})
}

// mismatch returns an error if the group's volume and the node's agent use different folders, so that pods
// would not see the copy.
func (p *placement) mismatch() error {
	hostPath := p.node.stored.Status.HostPath
	if p.group == nil || p.group.path == "" || hostPath == "" || hostPath == p.group.path {
		return nil
	}
	return failure.Stall(reasonPathMismatch, "the agent looks after %s, and the volume of group %s is at %s; set the agent chart's hostPath and the volume's path to one folder",
		hostPath, p.Name, p.group.path)
}

// download returns the volume that the copy's Jobs write to. It is nil for a version that nobody needs.
func (p *placement) download() *volume { return p.version.downloads[p.share] }

// isOnDisk reports whether the agent has the copy, even if it has been told to delete it.
func (p *placement) isOnDisk() bool {
	return p.node.stored.Status.Copies[string(p.version.copy)].State == v1alpha1.ModelDownloaded
}

// isWhole reports whether pods may use the copy.
func (p *placement) isWhole() bool {
	return p.reported.State == v1alpha1.ModelDownloaded && p.mismatch() == nil && !p.differs &&
		(p.reported.Revision == "" || p.reported.Revision == p.version.Revision)
}

// hasPods reports whether a pod on the node uses the copy, or waits for it.
func (p *placement) hasPods() bool { return p.node.inUse.Has(p.version.copy) }

// isForPendingPod reports whether the node came after a pod that still fits no node. An autoscaler may then
// have added it for that pod.
func (p *placement) isForPendingPod() bool {
	return !p.pending.since.IsZero() && !p.node.CreationTimestamp.Time.Before(p.pending.since)
}

// isAwaited reports whether a pod waits for this download.
func (p *placement) isAwaited() bool {
	return p.hasPods() || p.pending.needLabel || p.isForPendingPod()
}

// isExpected reports whether the node should have a copy now: it has space for one, or it needs one.
func (p *placement) isExpected() bool {
	return p.node.ready && (p.size != nil || (p.plan != nil && p.plan.need > notNeeded))
}

// lastUsed returns when the copy's last pod on the node ended, or nil.
func (p *placement) lastUsed(now time.Time) *metav1.MicroTime {
	switch {
	case p.stored == nil:
		return nil
	case p.stored.InUse && !p.hasPods():
		return new(metav1.NewMicroTime(now))
	}
	return p.stored.LastUsed
}
