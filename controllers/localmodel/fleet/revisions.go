package fleet

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// pinRevisions chooses one revision of the source for all copies of each version.
func (s *snapshot) pinRevisions() {
	sharing := map[modelcache.Copy][]*version{}
	for _, c := range s.caches {
		for _, v := range c.versions {
			v.compareWithAdopted()
			sharing[v.copy] = append(sharing[v.copy], v)
		}
	}
	for _, versions := range sharing {
		pinRevision(versions)
	}
}

// compareWithAdopted finds out whether the copies that came from KServe have the files of those that were downloaded
// since. No download can ask for their revision, since nobody recorded it.
func (v *version) compareWithAdopted() {
	adopted, downloaded := sets.New[string](), sets.New[string]()
	for _, p := range v.placements {
		if c := p.reported; c.State == v1alpha1.ModelDownloaded && c.Adopted {
			adopted.Insert(c.Checksum)
		} else if c.State == v1alpha1.ModelDownloaded && c.Checksum != "" {
			downloaded.Insert(c.Checksum)
		}
	}
	v.Unverified = !downloaded.IsSuperset(adopted)
	if known := sets.List(adopted.Clone().Delete("")); len(known) == 1 {
		v.adoptedChecksum = known[0]
	}
	if len(adopted) == 0 || adopted.Has("") {
		return
	}
	for _, p := range v.placements {
		p.differs = p.reported.Checksum != "" && !adopted.Has(p.reported.Checksum)
	}
}

// knownRevision is empty unless all copies have the version's.
func knownRevision(v v1alpha1.CacheVersion) string {
	if v.Unverified {
		return ""
	}
	return v.Revision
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
