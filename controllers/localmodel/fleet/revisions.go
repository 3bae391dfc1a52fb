package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// pinRevisions chooses one revision of the source for all copies of each version.
func (s *snapshot) pinRevisions() {
	sharing := map[modelcache.Copy][]*version{}
	for _, c := range s.caches {
		for _, v := range c.versions {
			sharing[v.copy] = append(sharing[v.copy], v)
		}
	}
	for _, versions := range sharing {
		pinRevision(versions)
	}
}

// pinRevision takes versions that have one folder. Once a pod may have served their files, the revision stays.
func pinRevision(versions []*version) {
	var pinned string
	var downloaded bool
	var copies []v1alpha1.LocalModelCopy
	for _, v := range versions {
		pinned, downloaded = cmp.Or(pinned, v.Revision), downloaded || v.Downloaded
		for _, p := range v.placements {
			copies = append(copies, p.reported)
		}
	}
	chosen := chooseRevision(pinned, copies)
	lost := downloaded && pinned != "" && chosen != pinned
	if lost {
		chosen = pinned
	}
	for _, v := range versions {
		v.Revision, v.lost = chosen, lost
		v.Downloaded = downloaded || v.hasCopy()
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
