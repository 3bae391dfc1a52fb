package fleet

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const maxJobsPerNode = 2

// A download is a Job that exists or that an agent asks for, as the planner of the slots sees it.
type download struct {
	node string
	copy modelcache.Copy
	// awaited is true if a pod waits for it.
	awaited bool
	// Of a Job that exists: stuck is true if its pod cannot run, and ending if it is being deleted. Either may
	// still fetch bytes, so both keep their node's slot.
	stuck, ending bool
	// Of one that is asked for: gaveWay is true if it was stopped lately, and alone if no node has reached its
	// source yet. One node then goes first, to learn the revision that the others must fetch.
	gaveWay, alone bool
	// onNewNode is true if the node has joined lately, so that the models of its pods come before all others.
	onNewNode bool
}

func (d *download) owner() string { return d.copy.Namespace() }

// slots plans downloads so that at most maxNodes nodes have any. Its methods read and write nothing else.
type slots struct {
	// maxNodes is 0 for no limit.
	maxNodes int
	byNode   map[string][]*download
	// tried are the copies that some node is fetching.
	tried sets.Set[modelcache.Copy]
	// promised maps each node whose slot is about to be free to the node that gets it.
	promised map[string]string

	start []*download
	stop  sets.Set[*download]
	// waits say why the others do not start.
	waits map[*download]string
}

// planSlots decides which downloads start, and which stop so that others can. A slot is given out only after
// its last download has gone. Finished are the copies whose Job has ended without its agent having reported yet.
func planSlots(maxNodes int, running, queued []*download, finished sets.Set[modelcache.Copy]) *slots {
	s := &slots{
		maxNodes: maxNodes, byNode: map[string][]*download{}, tried: finished.Clone(), promised: map[string]string{},
		stop: sets.New[*download](), waits: map[*download]string{},
	}
	for _, d := range running {
		s.add(d)
	}
	for _, d := range s.inOrder(queued) {
		switch {
		case d.alone && s.tried.Has(d.copy):
			s.waits[d] = "the download waits until another node has learnt the source's revision"
		case s.isCrowded(d):
			s.waits[d] = "the download waits for others on this node"
		case !s.hasSlot(d.node):
			s.waits[d] = "the download waits for other nodes, of which localModel.maxDownloadingNodes may download at once"
			s.freeSlot(d)
		default:
			s.start = append(s.start, d)
			s.add(d)
		}
	}
	return s
}

func (s *slots) add(d *download) {
	if s.byNode[d.node] = append(s.byNode[d.node], d); s.isActive(d) {
		s.tried.Insert(d.copy)
	}
}

func (s *slots) isActive(d *download) bool { return !d.stuck && !d.ending && !s.stop.Has(d) }

// inOrder puts first what pods wait for, the owners with the fewest slots leading. An owner without a slot comes
// before those that have one even if no pod waits, so that a tenant's slow source cannot hold up all others.
func (s *slots) inOrder(queued []*download) []*download {
	rank, last := make(map[*download]int, len(queued)), 2*len(s.byNode)+2
	for _, d := range queued {
		switch held := s.nodesOf(d.owner()); {
		case d.gaveWay:
			rank[d] = last + 1
		case d.awaited:
			rank[d] = 2 * held
		case held == 0:
			rank[d] = 1
		default:
			rank[d] = last
		}
	}
	return slices.SortedStableFunc(slices.Values(queued), func(a, b *download) int { return cmp.Compare(rank[a], rank[b]) })
}

// nodesOf counts the nodes on which an owner downloads.
func (s *slots) nodesOf(owner string) (nodes int) {
	for _, downloads := range s.byNode {
		if slices.ContainsFunc(downloads, func(d *download) bool { return d.owner() == owner && s.isActive(d) }) {
			nodes++
		}
	}
	return nodes
}

// isCrowded reports whether a download must wait for others on its node. One owner alone cannot make another
// wait for long, and one that a pod waits for counts only its owner's of that kind.
func (s *slots) isCrowded(d *download) bool {
	ahead, owners := 0, sets.New[string]()
	for _, other := range s.byNode[d.node] {
		switch own := other.owner() == d.owner(); {
		case !s.isActive(other):
		case other.awaited && !d.awaited && (own || d.onNewNode):
			return true
		case !d.awaited || (other.awaited && own):
			ahead++
			owners.Insert(other.owner())
		}
	}
	return ahead >= maxJobsPerNode && (owners.Has(d.owner()) || owners.Len() > 1)
}

func (s *slots) hasSlot(node string) bool {
	nodes := len(s.byNode)
	if len(s.byNode[node]) == 0 {
		nodes++
	}
	return s.maxNodes == 0 || (nodes <= s.maxNodes && s.promised[node] == "")
}

// freeSlot finds a node whose downloads are ending anyway, or else one whose downloads must give way to d.
func (s *slots) freeSlot(d *download) {
	if d.gaveWay || slices.Contains(slices.Collect(maps.Values(s.promised)), d.node) {
		return
	}
	nodes := slices.Sorted(maps.Keys(s.byNode))
	for _, goes := range []func(*download) bool{
		func(other *download) bool { return other.ending },
		func(other *download) bool { return other.ending || other.stuck },
		func(other *download) bool { return s.givesWay(other, d) },
	} {
		for _, node := range nodes {
			if s.promised[node] == "" && !slices.ContainsFunc(s.byNode[node], func(other *download) bool { return !goes(other) }) {
				s.promise(node, d.node)
				return
			}
		}
	}
}

func (s *slots) promise(node, to string) {
	s.promised[node] = to
	for _, d := range s.byNode[node] {
		if !d.ending {
			s.stop.Insert(d)
		}
	}
}

// givesWay reports whether d takes the slot of another download: of one that no pod waits for, or of an
// owner that has more than its part.
func (s *slots) givesWay(other, d *download) bool {
	switch mine, theirs := s.nodesOf(d.owner()), s.nodesOf(other.owner()); {
	case !s.isActive(other):
		return true
	case slices.Contains(s.start, other):
		return false
	case d.awaited && !other.awaited:
		return other.owner() == d.owner() || theirs > 1 || mine == 0
	default:
		return theirs > mine+1 && (d.awaited || mine == 0)
	}
}
