package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/rollout"
	"github.com/berth-serving/berth/controllers/isvc/inferencegraph"
	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// maxBranches is how many related resources are followed to their pods. The healthy ones come last.
const maxBranches = 20

// An Inspector makes reports.
type Inspector struct {
	cluster *cluster.Cluster
	// home is where to look for the managers, if the user may not look everywhere.
	home string
	// served remembers which kinds the cluster has, so that each report need not ask discovery again.
	served func() ([]childKind, error)

	mu     sync.Mutex
	unseen sets.Set[string]
}

// NewInspector returns an Inspector, which makes one report at a time.
func NewInspector(c *cluster.Cluster, home string) *Inspector {
	return &Inspector{cluster: c, home: home, served: sync.OnceValues(func() (served []childKind, _ error) {
		for _, kind := range childKinds() {
			if is, err := c.Serves(kind.GroupVersionKind); err != nil {
				return nil, err
			} else if is {
				served = append(served, kind)
			}
		}
		return served, nil
	})}
}

// Inspect reports on one of Berth's resources.
func (in *Inspector) Inspect(ctx context.Context, obj cluster.Object) (*Report, error) {
	in.unseen = sets.New[string]()
	r := &Report{Resource: resourceNode(obj), Notes: notes(obj)}
	r.URL, _, _ = unstructured.NestedString(obj.Object, "status", "url")
	if err := in.addDescendants(ctx, r.Resource); err != nil {
		return nil, err
	}
	if health := r.Resource.Health; health != "" && health != Ready {
		r.Cause = in.explain(ctx, r.Resource)
	}
	if in.unseen.Len() > 0 {
		r.Notes = append(r.Notes, "You may not read these, so they are left out: "+strings.Join(sets.List(in.unseen), ", "))
	}
	return r, nil
}

// noteIfForbidden turns a permission error into a note, because the rest of the tree is still useful.
func (in *Inspector) noteIfForbidden(err error, what string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.unseen.Insert(what)
	return nil
}

// addDescendants adds the children of a resource's node.
func (in *Inspector) addDescendants(ctx context.Context, n *Node) error {
	switch obj := n.resource; cluster.KindOf(obj) {
	case kinds.Service, kinds.LLMService:
		return in.addChildren(ctx, n)
	case kinds.Graph:
		return cmp.Or(in.addChildren(ctx, n), in.addServices(ctx, n, inferencegraph.ServiceNames(cluster.As[v1alpha1.InferenceGraph](obj))...))
	case kinds.TrainedModel:
		return in.addServices(ctx, n, strings.TrimSpace(cluster.As[v1alpha1.TrainedModel](obj).Spec.InferenceService))
	case kinds.Cache, kinds.NamespaceCache:
		return in.addCopies(ctx, n)
	case kinds.Node:
		node := cluster.As[v1alpha1.LocalModelNode](obj)
		return in.addRelated(ctx, n, "", func(cache cluster.Object) bool {
			_, has := node.Status.ModelStatus[modelcache.StatusKey(cache.GetNamespace(), cache.GetName())]
			return has
		}, kinds.Cache, kinds.NamespaceCache)
	case kinds.NodeGroup:
		return in.addRelated(ctx, n, "", func(cache cluster.Object) bool {
			return slices.Contains(cluster.As[v1alpha1.LocalModelCache](cache).Spec.NodeGroups, n.Name)
		}, kinds.Cache, kinds.NamespaceCache)
	case kinds.Runtime, kinds.ClusterRuntime:
		return in.addRelated(ctx, n, n.Namespace, func(user cluster.Object) bool {
			s := cluster.As[v1beta1.InferenceService](user).Status
			return (n.Namespace != "" && s.ServingRuntimeName == n.Name) || (n.Namespace == "" && s.ClusterServingRuntimeName == n.Name)
		}, kinds.Service)
	case kinds.LLMConfig:
		return in.addRelated(ctx, n, n.Namespace, func(user cluster.Object) bool {
			return slices.Contains(cluster.As[v1alpha2.LLMInferenceService](user).Spec.BaseRefs, corev1.LocalObjectReference{Name: n.Name})
		}, kinds.LLMService)
	}
	return nil
}

func (in *Inspector) addChildren(ctx context.Context, n *Node) error {
	served, err := in.served()
	if err != nil {
		return err
	}
	var group errgroup.Group
	found := make([][]*Node, len(served))
	for i, kind := range served {
		group.Go(func() error {
			all, err := in.cluster.All(ctx, kind.GroupVersionKind, client.InNamespace(n.Namespace), cluster.ChildLabels(n.resource))
			for _, obj := range all {
				if metav1.IsControlledBy(obj, n.resource) {
					found[i] = append(found[i], kind.node(obj))
				}
			}
			return in.noteIfForbidden(err, kind.Kind)
		})
	}
	pods, err := in.cluster.Pods(ctx, n.resource)
	if err := cmp.Or(group.Wait(), in.noteIfForbidden(err, "Pod")); err != nil {
		return err
	}
	n.Children = slices.Concat(found...)
	in.addPods(ctx, n, pods)
	return nil
}

// addPods puts each pod below its workload.
func (in *Inspector) addPods(ctx context.Context, n *Node, pods []corev1.Pod) {
	isCanary := rollout.CanaryPods(n.resource)
	for i := range pods {
		pod, leaf := &pods[i], podNode(&pods[i])
		if container := downloading(pod); container != "" {
			// The initializer logs its progress.
			for _, line := range in.log(ctx, pod, container, false, 1) {
				leaf.Summary += ": " + line
			}
		}
		parent := cmp.Or(n.find(func(other *Node) bool { return other.String() == workloadOf(pod) }), n)
		leaf.Canary = isCanary(pod)
		parent.Children = append(parent.Children, leaf)
	}
	for _, workload := range n.Children {
		workload.Canary = workload.Canary || (len(workload.Children) > 0 && !slices.ContainsFunc(workload.Children, func(pod *Node) bool { return !pod.Canary }))
	}
}

// addServices adds the InferenceServices that n relies on.
func (in *Inspector) addServices(ctx context.Context, n *Node, names ...string) error {
	var related []*Node
	for _, name := range names {
		obj, err := in.cluster.One(ctx, kinds.Service.GVK(), client.ObjectKey{Namespace: n.Namespace, Name: name})
		switch {
		case obj != nil:
			related = append(related, resourceNode(obj))
		case err == nil:
			related = append(related, &Node{Kind: kinds.Service.Name, Namespace: n.Namespace, Name: name, Health: Failing, Summary: "does not exist"})
		case in.noteIfForbidden(err, kinds.Service.Name) != nil:
			return err
		}
	}
	return in.branch(ctx, n, related)
}

func (in *Inspector) addRelated(ctx context.Context, n *Node, namespace string, isRelated func(cluster.Object) bool, among ...kinds.Kind) error {
	all, err := in.cluster.Resources(ctx, namespace, among...)
	var related []*Node
	for _, obj := range all {
		if isRelated(obj) {
			related = append(related, resourceNode(obj))
		}
	}
	return cmp.Or(in.noteIfForbidden(err, among[0].Name), in.branch(ctx, n, related))
}

var urgency = []Health{Failing, Progressing, Stopped, Ready}

func (in *Inspector) branch(ctx context.Context, n *Node, related []*Node) error {
	slices.SortStableFunc(related, func(a, b *Node) int { return slices.Index(urgency, a.Health) - slices.Index(urgency, b.Health) })
	for i, other := range related {
		if other.Namespace != n.Namespace {
			other.Summary = strings.TrimSuffix("in namespace "+other.Namespace+", "+other.Summary, ", ")
		}
		if i < maxBranches && other.resource != nil {
			if err := in.addDescendants(ctx, other); err != nil {
				return err
			}
		}
	}
	n.Children = append(n.Children, related...)
	return nil
}

var copyHealth = map[v1alpha1.NodeStatus]Health{v1alpha1.NodeDownloaded: Ready, v1alpha1.NodeDownloadError: Failing, v1alpha1.NodeNotReady: Stopped}

// addCopies adds a cache's nodes, each with its download.
func (in *Inspector) addCopies(ctx context.Context, n *Node) error {
	cache := modelcache.From(cluster.As[v1alpha1.LocalModelCache](n.resource)) // Both kinds have these fields.
	folder := cache.Copy(cache.History().Current().Name)
	ofCache := []client.ListOption{client.InNamespace(n.Namespace), client.MatchingLabels{modelcache.Label: folder.ID()}}
	var jobs batchv1.JobList
	var pods corev1.PodList
	nodes, err := in.cluster.All(ctx, kinds.Node.GVK())
	err = cmp.Or(in.noteIfForbidden(err, kinds.Node.Name), in.noteIfForbidden(in.cluster.List(ctx, &jobs, ofCache...), "Job"),
		in.noteIfForbidden(in.cluster.List(ctx, &pods, ofCache...), "Pod"))
	copies := map[string]v1alpha1.LocalModelCopy{}
	for _, node := range nodes {
		copies[node.GetName()] = cluster.As[v1alpha1.LocalModelNode](node).Status.Copies[string(folder)]
	}
	for _, name := range slices.Sorted(maps.Keys(cache.Status.NodeStatus)) {
		state, held := cache.Status.NodeStatus[name], copies[name]
		node := &Node{Kind: kinds.Node.Name, Name: name, Health: cmp.Or(copyHealth[state], Progressing), Summary: cmp.Or(held.Message, string(state))}
		if state == v1alpha1.NodeDownloading && held.TotalBytes > 0 {
			node.Summary = fmt.Sprintf("%s of %s", bytesize.Size(held.Bytes), bytesize.Size(held.TotalBytes))
		}
		for i, job := range jobs.Items {
			if job.Labels[modelcache.JobNodeLabel] == modelcache.JobNode(name) {
				node.Children = append(node.Children, jobNode(&jobs.Items[i]))
			}
		}
		n.Children = append(n.Children, node)
	}
	// The pods that mount the copy have the label too.
	in.addPods(ctx, n, slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Labels[batchv1.JobNameLabel] == "" }))
	return err
}
