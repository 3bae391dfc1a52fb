package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/localmodel/validate"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// A snapshot is the cluster at the start of a pass. Its API objects share memory with the cache.
type snapshot struct {
	cfg *settings.Settings
	now time.Time

	// caches are sorted oldest first. Those that are being deleted are left out.
	caches  []*cache
	byKey   map[string]*cache
	leaving []modelcache.Cache
	groups  map[string]*group
	// nodes are sorted by name. Orphans are the LocalModelNodes whose Node is gone, or was replaced.
	nodes   []*node
	orphans []*v1alpha1.LocalModelNode

	volumes []corev1.PersistentVolume
	claims  []corev1.PersistentVolumeClaim
	jobs    []batchv1.Job
	jobPods map[client.ObjectKey][]corev1.Pod
	// mounted has the claims that existing service pods mount. The value is true if such a pod has been scheduled.
	mounted   map[client.ObjectKey]bool
	scheduled []scheduledPod
}

type cache struct {
	modelcache.Cache
	shares []*share
	// invalid is a mistake in the spec, which is possible if the cache was stored without the webhook.
	invalid error

	services, llmServices []v1alpha1.NamespacedName

	history modelcache.History
	// versions are sorted newest first. Next is the one that a refresh is fetching, or nil.
	versions      []*version
	current, next *version

	volumes []*volume
	// template is rendered when a Job is first needed.
	template *jobTemplate
}

type node struct {
	*corev1.Node
	ready bool
	// stored is never nil. It has no UID if there is no LocalModelNode yet.
	stored *v1alpha1.LocalModelNode
	// inUse are the copies that pods on this node have mounted, or wait for.
	inUse      sets.Set[modelcache.Copy]
	placements []*placement
	// entries are those that this pass has decided on.
	entries []v1alpha1.LocalModelInfo
}

func (r *reconciler) read(ctx context.Context) (s *snapshot, err error) {
	s = &snapshot{now: time.Now(), byKey: map[string]*cache{}, groups: map[string]*group{}}
	if s.cfg, err = r.Settings.Get(ctx); err != nil {
		return nil, err
	}
	var (
		groups  v1alpha1.LocalModelNodeGroupList
		stored  v1alpha1.LocalModelNodeList
		nodes   corev1.NodeList
		volumes corev1.PersistentVolumeList
		claims  corev1.PersistentVolumeClaimList
		jobs    batchv1.JobList
		pods    corev1.PodList
	)
	caches, err := modelcache.List(ctx, r.Client, "")
	for _, list := range []client.ObjectList{&groups, &stored, &nodes, &volumes, &claims, &jobs, &pods} {
		err = errors.Join(err, r.Client.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	if err != nil {
		return nil, err
	}
	s.volumes, s.claims, s.jobs = volumes.Items, claims.Items, jobs.Items
	s.addNodes(nodes.Items, stored.Items)
	for i := range groups.Items {
		s.groups[groups.Items[i].Name] = newGroup(&groups.Items[i], s.nodes)
	}
	for _, c := range caches {
		s.addCache(c)
	}
	s.addPods(pods.Items)
	if len(s.caches) == 0 {
		return s, nil
	}
	return s, errors.Join(
		r.readServices(ctx, s, &v1beta1.InferenceService{}, &v1beta1.InferenceServiceList{}),
		r.readServices(ctx, s, &v1alpha2.LLMInferenceService{}, &v1alpha2.LLMInferenceServiceList{}),
	)
}

func (s *snapshot) addNodes(nodes []corev1.Node, stored []v1alpha1.LocalModelNode) {
	for i := range nodes {
		s.nodes = append(s.nodes, &node{Node: &nodes[i], ready: isReady(&nodes[i]), stored: &v1alpha1.LocalModelNode{}, inUse: sets.New[modelcache.Copy]()})
	}
	slices.SortFunc(s.nodes, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	for i := range stored {
		if n := s.node(stored[i].Name); n != nil && cmp.Or(stored[i].Spec.NodeUID, n.UID) == n.UID {
			n.stored = &stored[i]
		} else {
			s.orphans = append(s.orphans, &stored[i])
		}
	}
}

// node returns the node of the given name, or nil.
func (s *snapshot) node(name string) *node {
	if i, found := slices.BinarySearchFunc(s.nodes, name, func(n *node, name string) int { return cmp.Compare(n.Name, name) }); found {
		return s.nodes[i]
	}
	return nil
}

func (s *snapshot) addCache(stored modelcache.Cache) {
	if stored.GetDeletionTimestamp() != nil {
		s.leaving = append(s.leaving, stored)
		return
	}
	c := &cache{Cache: stored}
	c.addVersions()
	s.caches, s.byKey[c.Key()] = append(s.caches, c), c
	if err := cmp.Or(decode.Fault(c), error(validate.Spec(c.Spec).ToAggregate())); err != nil {
		c.invalid = failure.Stall(apply.ReasonRejected, "%v", err)
		return
	}
	for _, name := range c.Spec.NodeGroups {
		if c.share(name) == nil {
			c.shares = append(c.shares, &share{NodeGroupShare: v1alpha1.NodeGroupShare{Name: name}, cache: c, group: s.groups[name]})
		}
	}
}

// share returns the cache's share of a group, or of its first for "", or nil.
func (c *cache) share(group string) *share {
	if i := slices.IndexFunc(c.shares, func(s *share) bool { return s.Name == group || group == "" }); i >= 0 {
		return c.shares[i]
	}
	return nil
}

// serves reports whether services in a namespace may use the cache. A namespace cache serves only its own,
// whatever another service's annotations say.
func (c *cache) serves(namespace string) bool {
	return c.GetNamespace() == "" || c.GetNamespace() == namespace
}

// missesGroup reports whether a group that the cache names is missing or broken.
func (c *cache) missesGroup() bool {
	return slices.ContainsFunc(c.shares, func(sh *share) bool { return sh.group == nil || !sh.group.selects })
}
