package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// The scheduler may send a pod to a node at any time, and a pod whose folder is deleted under it never
// recovers. So a copy leaves in steps: the node's label turns new pods away, the manager waits for those that
// were on their way, and it then asks the API server whether any pod there mounts the copy.

const (
	// schedulingDelay is long enough for the scheduler to see a label, and to bind the pods that it had placed before.
	schedulingDelay = 2 * time.Second
	// mountMemory is how long a copy counts as in use after a pod was found that the manager does not watch.
	mountMemory = time.Minute
)

type copyOnNode struct {
	node string
	copy modelcache.Copy
}

// evictions is what passes remember of the copies that are leaving. After a restart their steps begin again.
type evictions struct {
	// closed has the time since which a node's label has turned pods away. Earlier is that of the last pass.
	closed, earlier map[copyOnNode]time.Time
	mountedUntil    map[copyOnNode]time.Time
}

// beginPass forgets the copies that the last pass no longer wanted to remove.
func (e *evictions) beginPass(now time.Time) {
	e.closed, e.earlier = map[copyOnNode]time.Time{}, e.closed
	if e.mountedUntil == nil {
		e.mountedUntil = map[copyOnNode]time.Time{}
	}
	maps.DeleteFunc(e.mountedUntil, func(_ copyOnNode, until time.Time) bool { return now.After(until) })
}

func (e *evictions) isMounted(n *node, c modelcache.Copy) bool {
	_, found := e.mountedUntil[copyOnNode{n.Name, c}]
	return found
}

// holdBackRemovals keeps the copies that the plan removes until that is safe, and has others wait for their space.
func (p *pass) holdBackRemovals(ctx context.Context, n *node, s *space, placements []*placement) {
	for _, placed := range placements {
		if c := placed.plan; c.isRemoved() && !p.mayRemove(ctx, placed) {
			c.granted, c.leaving = min(c.held, c.size), true
		} else if p.evictions.isMounted(n, c.copy) {
			p.recheckAfter(recheckInterval) // No watch reports that pod's end.
		}
	}
	s.postpone()
}

func (p *pass) mayRemove(ctx context.Context, placed *placement) bool {
	key := copyOnNode{placed.node.Name, placed.version.copy}
	if placed.node.Labels[key.copy.NodeLabel()] != modelcache.Unavailable {
		return false // This pass sets the label, which starts another.
	}
	since := cmp.Or(p.evictions.earlier[key], p.now)
	p.evictions.closed[key] = since
	if wait := schedulingDelay - p.now.Sub(since); wait > 0 {
		p.recheckAfter(wait)
		return false
	}
	var pods corev1.PodList
	if err := p.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": key.node}); err != nil {
		p.fail(fmt.Errorf("listing the pods of node %s: %w", key.node, err))
		return false
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return placed.version.isMountedBy(&pod) }) {
		p.evictions.mountedUntil[key] = p.now.Add(mountMemory)
		p.recheckAfter(maxPause)
		return false
	}
	return true
}

// isMountedBy also knows the pods that Berth did not make, by their claims.
func (v *version) isMountedBy(pod *corev1.Pod) bool {
	if hasEnded(pod) || !mayMount(pod, v.copy) {
		return false
	}
	if m := modelcache.MountOf(pod); m != nil && m.Copy == v.copy {
		return true
	}
	return mountsClaim(&pod.Spec, func(claim string) bool {
		return slices.ContainsFunc(v.cache.shares, func(sh *share) bool {
			return claim == modelcache.ClaimOf(sh.ClaimName, v.Name) || (v.Name == "" && claim == v.cache.GetName()+"-"+sh.Name)
		})
	})
}

func mountsClaim(pod *corev1.PodSpec, matches func(name string) bool) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && matches(v.PersistentVolumeClaim.ClaimName)
	})
}
