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
	p.wait() // Each write of a cache needs the resourceVersion that the one before it left.
	for _, c := range p.caches {
		r.backUpHistory(p, c)
	}
}

// backUpHistory repeats a cache's versions in its annotation, once there are files that a restore must not replace.
func (r *reconciler) backUpHistory(p *pass, c *cache) {
	text := c.history.String()
	if text == c.GetAnnotations()[modelcache.HistoryAnnotation] || !slices.ContainsFunc(c.versions, func(v *version) bool { return v.Downloaded }) {
		return
	}
	p.run(func(ctx context.Context) error {
		update := r.statuses.Begin(c.Object)
		defer update.Settle(ctx)
		return update.Annotate(ctx, modelcache.HistoryAnnotation, text)
	})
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
	status := v1alpha1.LocalModelNodeGroupStatus{Status: *g.Status.Status.DeepCopy(), Used: g.quantity(g.used), Available: g.quantity(g.limit - g.used)}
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
		Status: *c.Status.Status.DeepCopy(), Revision: knownRevision(c.history.Current()), Refresh: c.history.Refresh, Versions: c.history.Versions,
		Waits: c.waits(), InferenceServices: sorted(c.services), LLMInferenceServices: sorted(c.llmServices),
	}
	status.NodeStatus, status.Copies = c.current.nodeStatus()
	space := conditions.True("", "")
	for _, sh := range c.shares {
		sh.Reserved, sh.Available = sh.reserved(), p.available(sh)
		status.NodeGroups, space = append(status.NodeGroups, sh.NodeGroupShare), worse(space, sh.spaceState())
	}
	if errs := validate.CacheSize(c.Spec); len(errs) > 0 { // A copy that exists goes on serving.
		space = conditions.FromError(failure.Stall(apply.ReasonRejected, "%v", errs.ToAggregate()))
	}
	if c.invalid != nil {
		space, status.NodeGroups = conditions.FromError(c.invalid), c.Status.NodeGroups
	}
	var set conditions.Set
	set.Require(v1alpha1.SpaceReserved, "", space)
	set.Require(v1alpha1.VolumesReady, "", p.volumesState(c))
	set.Require(v1alpha1.Downloaded, "", c.current.downloadState())
	if c.Spec.Refresh != "" {
		set.Inform(v1alpha1.Refreshed, c.refreshState())
	}
	if c.Spec.Pinned {
		set.Inform(v1alpha1.Pinned, c.pinState())
	}
	set.Commit(&status.Status, c.GetGeneration(), metav1.NewTime(p.now))
	return status
}

// available counts the whole copies of the current version on a share's nodes, through whichever group they came.
func (s *snapshot) available(sh *share) (copies int32) {
	for _, n := range s.nodesOf(sh) {
		if n.ready && slices.ContainsFunc(n.placements, func(p *placement) bool { return p.version == sh.cache.current && p.isWhole() }) {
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
