package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const reasonPathMismatch = "PathMismatch"

// A placement is one cache on one node.
type placement struct {
	*share
	node *node
	// reported is the copy's state according to the node's agent.
	reported v1alpha1.LocalModelCopy
	// blocker, if it has a reason, is what keeps the download from running.
	blocker conditions.State
}

// entry returns the node's stored entry for a cache, or nil.
func (n *node) entry(c *cache) *v1alpha1.LocalModelInfo {
	name, namespace := c.GetName(), c.GetNamespace()
	for i := range n.stored.Spec.LocalModels {
		if e := &n.stored.Spec.LocalModels[i]; e.ModelName == name && e.Namespace == namespace && e.SourceModelURI == c.Spec.SourceModelURI {
			return e
		}
	}
	return nil
}

// place puts each cache on the nodes of its groups. A node in several of them gets it through the
// first that has space.
func (s *snapshot) place() {
	for _, c := range s.caches {
		through := map[*node]*share{}
		for _, sh := range c.shares {
			for _, n := range s.nodesOf(sh) {
				if first := through[n]; first == nil || (first.Reserved == nil && sh.Reserved != nil) {
					through[n] = sh
				}
			}
		}
		for _, n := range s.nodes {
			if sh := through[n]; sh != nil {
				p := &placement{share: sh, node: n}
				if sh.Reserved != nil {
					p.reported = n.stored.Status.Copies[string(c.copy)]
				}
				c.placements, n.placements = append(c.placements, p), append(n.placements, p)
			}
		}
	}
}

// nodesOf returns the nodes that should hold a share. While its group is missing or broken, those are the
// nodes that hold it now: the cause is more often a mistake or a replacement than an intent to empty the
// disks.
func (s *snapshot) nodesOf(sh *share) []*node {
	if sh.group == nil || !sh.group.selects {
		return s.nodesListing(sh)
	}
	return sh.group.nodes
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

// isWhole reports whether pods may use the copy.
func (p *placement) isWhole() bool {
	return p.reported.State == v1alpha1.ModelDownloaded && p.mismatch() == nil &&
		(p.reported.Revision == "" || p.reported.Revision == p.cache.revision)
}

// pinRevisions chooses one version of each copy's source for all nodes.
func (s *snapshot) pinRevisions() {
	sharing := map[modelcache.Copy][]*cache{}
	for _, c := range s.caches {
		sharing[c.copy] = append(sharing[c.copy], c)
	}
	for _, caches := range sharing {
		var pinned string
		var copies []v1alpha1.LocalModelCopy
		for _, c := range caches {
			pinned = cmp.Or(pinned, c.Status.Revision)
			for _, p := range c.placements {
				if p.node.ready || p.node.entry(c) != nil { // Otherwise its report is about an earlier cache.
					copies = append(copies, p.reported)
				}
			}
		}
		pinned = chooseRevision(pinned, copies)
		for _, c := range caches {
			c.revision = pinned
		}
	}
}

// chooseRevision keeps the pinned revision, unless no node has it and the source no longer does. It then
// takes the revision that most nodes have. One complete copy outweighs any number of partial ones.
func chooseRevision(pinned string, copies []v1alpha1.LocalModelCopy) string {
	votes, lost := map[string]int{}, false
	for _, c := range copies {
		switch {
		case c.State == v1alpha1.ModelDownloadError:
			lost = lost || c.Reason == downloadjob.ReasonSourceChanged
		case c.Revision != "" && c.State == v1alpha1.ModelDownloaded:
			votes[c.Revision] += len(copies)
		case c.Revision != "":
			votes[c.Revision]++
		}
	}
	if pinned != "" && (votes[pinned] > 0 || !lost) {
		return pinned
	}
	best := ""
	for _, revision := range slices.Sorted(maps.Keys(votes)) {
		if votes[revision] > votes[best] {
			best = revision
		}
	}
	return best
}
