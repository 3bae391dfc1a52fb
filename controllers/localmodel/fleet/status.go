package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/localmodel/validate"
	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	reasonNoNodes     = "NoNodes"
	reasonNoAgent     = "WaitingForAgent"
	reasonDownloading = "Downloading"

	// nodesSelected is a group's only condition beside Ready.
	nodesSelected serving.ConditionType = "NodesSelected"
)

// publish writes the statuses that have changed.
func (r *reconciler) publish(p *pass) {
	write := func(obj client.Object, before, now *serving.Status, status any) {
		p.run(func(ctx context.Context) error {
			update := r.statuses.Begin(obj)
			defer update.Settle(ctx)
			if err := update.Status(ctx, status); err != nil {
				return fmt.Errorf("writing the status of %s: %w", obj.GetName(), err)
			}
			r.announce(obj, ptr.Deref(before.Condition(serving.Ready), serving.Condition{}), *now.Condition(serving.Ready))
			return nil
		})
	}
	for _, c := range p.caches {
		if status := p.cacheStatus(c); !equality.Semantic.DeepEqual(*c.Status, status) {
			write(c.Object, &c.Status.Status, &status.Status, status)
		}
	}
	for _, g := range p.groups {
		if status := p.groupStatus(g); !equality.Semantic.DeepEqual(g.Status, status) {
			write(g.LocalModelNodeGroup, &g.Status.Status, &status.Status, status)
		}
	}
}

func (r *reconciler) announce(obj client.Object, before, now serving.Condition) {
	switch {
	case now.Status == before.Status && now.Reason == before.Reason:
	case now.Status == metav1.ConditionTrue:
		r.events.Eventf(obj, nil, corev1.EventTypeNormal, "Ready", "Cache", "It is ready")
	case now.Status == metav1.ConditionFalse:
		r.events.Eventf(obj, nil, corev1.EventTypeWarning, now.Reason, "Cache", "%s", conditions.Note(now.Message))
	}
}

func (s *snapshot) groupStatus(g *group) v1alpha1.LocalModelNodeGroupStatus {
	status := v1alpha1.LocalModelNodeGroupStatus{Status: *g.Status.Status.DeepCopy(), Used: new(g.used()), Available: new(g.available())}
	state := conditions.True("", "")
	if g.fault != nil {
		state = conditions.FromError(g.fault)
	} else if errs := validate.GroupSizes(&g.Spec); len(errs) > 0 {
		state = conditions.FromError(failure.Stall(reasonInvalidGroup, "%v", errs.ToAggregate()))
	} else if len(g.nodes) == 0 {
		state = conditions.False(reasonNoNodes, "no node matches spec.persistentVolumeSpec.nodeAffinity")
	}
	var set conditions.Set
	set.Require(nodesSelected, "", state)
	set.Commit(&status.Status, g.Generation, metav1.NewTime(s.now))
	return status
}

func (p *pass) cacheStatus(c *cache) v1alpha1.LocalModelCacheStatus {
	status := v1alpha1.LocalModelCacheStatus{
		Status: *c.Status.Status.DeepCopy(), Revision: c.revision,
		NodeStatus: map[string]v1alpha1.NodeStatus{}, Copies: &v1alpha1.ModelCopies{Total: int32(len(c.placements))},
		InferenceServices: sorted(c.services), LLMInferenceServices: sorted(c.llmServices),
	}
	space := conditions.True("", "")
	for _, sh := range c.shares {
		sh.Available = p.available(sh)
		status.NodeGroups = append(status.NodeGroups, sh.NodeGroupShare)
		if err := sh.shortfall; err != nil || sh.Reserved == nil {
			space = worse(space, conditions.FromError(cmp.Or(err, sh.fault())))
		}
	}
	if errs := validate.CacheSize(c.Spec); len(errs) > 0 { // A copy that exists goes on serving.
		space = conditions.FromError(failure.Stall(apply.ReasonRejected, "%v", errs.ToAggregate()))
	}
	if c.invalid != nil {
		space, status.NodeGroups = conditions.FromError(c.invalid), c.Status.NodeGroups
	}
	for _, placed := range c.placements {
		state := placed.nodeStatus()
		status.NodeStatus[placed.node.Name] = state
		switch state {
		case v1alpha1.NodeDownloaded:
			status.Copies.Available++
		case v1alpha1.NodeDownloadError:
			status.Copies.Failed++
		}
	}
	var set conditions.Set
	set.Require(v1alpha1.SpaceReserved, "", space)
	set.Require(v1alpha1.VolumesReady, "", p.volumesState(c))
	set.Require(v1alpha1.Downloaded, "", c.downloadState())
	set.Commit(&status.Status, c.GetGeneration(), metav1.NewTime(p.now))
	return status
}

// available counts the whole copies on a share's nodes, through whichever group they came.
func (s *snapshot) available(sh *share) (copies int32) {
	for _, n := range s.nodesOf(sh) {
		if n.ready && slices.ContainsFunc(n.placements, func(p *placement) bool { return p.cache == sh.cache && p.isWhole() }) {
			copies++
		}
	}
	return copies
}

func sorted(names []v1alpha1.NamespacedName) []v1alpha1.NamespacedName {
	slices.SortFunc(names, func(a, b v1alpha1.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return names
}

func worse(a, b conditions.State) conditions.State {
	if b.IsWorseThan(a) {
		return b
	}
	return a
}

func (p *pass) volumesState(c *cache) conditions.State {
	state := conditions.True("", "")
	for _, sh := range c.shares {
		if err := sh.fault(); err != nil {
			return conditions.FromError(err)
		}
	}
	for _, v := range c.volumes {
		switch err := p.refusal(v.key()); {
		case v.exposed != nil:
			state = worse(state, conditions.FromError(v.exposed))
		case v.outdated:
			state = worse(state, conditions.Progressing("VolumeInUse", fmt.Sprintf("claim %s is made again for the edit of group %s once no pod uses it", v.claim, v.Name)))
		case v.usable:
		case err != nil:
			state = worse(state, conditions.FromError(err))
		default:
			state = worse(state, conditions.Pending("CreatingVolumes", fmt.Sprintf("claim %s is being made", v.claim)))
		}
	}
	return state
}

func (p *placement) nodeStatus() v1alpha1.NodeStatus {
	switch {
	case !p.node.ready:
		return v1alpha1.NodeNotReady
	case p.isWhole():
		return v1alpha1.NodeDownloaded
	case p.reported.State == v1alpha1.ModelDownloadError || p.mismatch() != nil:
		return v1alpha1.NodeDownloadError
	case p.reported.State == v1alpha1.ModelDownloading:
		return v1alpha1.NodeDownloading
	}
	return v1alpha1.NodeDownloadPending
}

// downloadState describes the node in the worst state. Among equals, it prefers one that is downloading.
func (c *cache) downloadState() conditions.State {
	var worst conditions.State
	var whole, adopted, ready int
	for _, p := range c.placements {
		if !p.node.ready {
			continue
		}
		if ready++; p.isWhole() {
			if whole++; p.reported.Adopted {
				adopted++
			}
		} else if state := p.state(); state.IsWorseThan(worst) || (worst.Reason == reasonQueued && state.Reason == reasonDownloading) {
			worst, worst.Message = state, fmt.Sprintf("on %s, %s", p.node.Name, state.Message)
		}
	}
	summary := fmt.Sprintf("%d of %d ready nodes have a whole copy", whole, ready)
	switch {
	case ready == 0:
		return conditions.False(reasonNoNodes, "the cache's groups have no node that is Ready")
	case whole < ready:
		worst.Message = summary + "; " + worst.Message
		return worst
	case adopted > 0:
		summary += fmt.Sprintf("; %d came from KServe, and their revision is unknown", adopted)
	}
	return conditions.True(string(v1alpha1.Downloaded), summary)
}

// state says why a copy is not whole.
func (p *placement) state() conditions.State {
	reported := p.reported
	switch mismatch := p.mismatch(); {
	case p.Reserved == nil:
		return conditions.Pending(reasonQueued, "the download waits for space in group "+p.Name)
	case mismatch != nil:
		return conditions.FromError(mismatch)
	case reported.State == "" && p.node.stored.Status.HostPath == "":
		return conditions.Pending(reasonNoAgent, "localmodel-agent has not reported; check that its DaemonSet selects this node")
	case p.blocker.Status == metav1.ConditionFalse:
		return p.blocker
	case reported.State == v1alpha1.ModelDownloadError && reported.Failures > 0:
		return conditions.False(reported.Reason, fmt.Sprintf("attempt %d failed: %s", reported.Failures, reported.Message))
	case reported.State == v1alpha1.ModelDownloadError || reported.Reason == modelcache.ReasonNoSpace:
		return conditions.False(cmp.Or(reported.Reason, failure.ReconcileFailed), reported.Message)
	case p.blocker.Reason != "":
		return p.blocker
	case reported.Reason != "":
		return conditions.Pending(reported.Reason, reported.Message)
	case reported.TotalBytes > 0:
		return conditions.Pending(reasonDownloading, fmt.Sprintf("%s of %s have arrived", bytesize.Size(reported.Bytes), bytesize.Size(reported.TotalBytes)))
	}
	return conditions.Pending(reasonDownloading, "the download has begun")
}
