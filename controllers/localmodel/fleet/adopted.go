package fleet

import (
	"cmp"
	"time"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// awaitedNode returns a node whose checksum of KServe's copy a download of the version must wait for, or nil. A download
// that began before could not be compared with that copy until pods had started on it. The wait is limited, since that
// node's agent may be gone.
func (p *pass) awaitedNode(v *version) *node {
	if v.adoptedChecksum != "" {
		return nil
	}
	for _, placed := range v.placements {
		if !placed.node.ready || !placed.hasUnreadCopy() {
			continue
		}
		p.heldSince[v.copy] = cmp.Or(p.heldSince[v.copy], p.now)
		if left := startTimeout + 2*placed.node.timeToReadAdopted() - p.now.Sub(p.heldSince[v.copy]); left > 0 {
			p.recheckAfter(left)
			return placed.node
		}
	}
	return nil
}

// hasUnreadCopy goes by KServe's own report until Berth's agent has replaced it.
func (p *placement) hasUnreadCopy() bool {
	if p.hasAgent() {
		return modelcache.IsUnread(p.reported)
	}
	return p.version.Name == "" && p.node.stored.Status.ModelStatus[p.cache.Key()] == v1alpha1.ModelDownloaded
}

// timeToReadAdopted covers all copies from KServe on the node, since its agent reads one after another.
func (n *node) timeToReadAdopted() time.Duration {
	var bytes int64
	for _, c := range n.stored.Status.Copies {
		if c.Adopted {
			bytes += c.Bytes
		}
	}
	return time.Duration(bytes/modelcache.ChecksumRate) * time.Second
}
