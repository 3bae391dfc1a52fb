// Package copies lists what the model cache holds on each node.
package copies

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// A State says in one word how a copy is.
type State string

// The states.
const (
	Ready       State = "Ready"
	Downloading State = "Downloading"
	Waiting     State = "Waiting"
	Failed      State = "Failed"
	// Absent is for a node that has no space for the copy, or has evicted it.
	Absent       State = "Absent"
	NodeNotReady State = "NodeNotReady"
)

// A Row is one version of a cache on one node.
type Row struct {
	Node      string `json:"node"`
	Namespace string `json:"namespace,omitempty"`
	Cache     string `json:"cache"`
	// Version is the part that the copy's version plays in the cache.
	Version  v1alpha1.VersionState `json:"version"`
	Revision string                `json:"revision,omitempty"`
	State    State                 `json:"state"`
	Message  string                `json:"message,omitempty"`

	Bytes      int64 `json:"bytes,omitempty"`
	TotalBytes int64 `json:"totalBytes,omitempty"`

	Pinned   bool              `json:"pinned,omitempty"`
	InUse    bool              `json:"inUse,omitempty"`
	LastUsed *metav1.MicroTime `json:"lastUsed,omitempty"`
}

// A Table has its rows by node, and then by cache.
type Table struct {
	Rows []Row `json:"rows"`
	// Notes say what the rows do not: what keeps a cache from being ready, and what could not be read.
	Notes []string `json:"notes,omitempty"`
	// Settled is true if no cache is downloading, refreshing or failing.
	Settled bool `json:"settled"`
}

// Read lists the copies of caches. A user who may not read LocalModelNodes gets what the caches' own status has.
func Read(ctx context.Context, c *cluster.Cluster, caches []cluster.Object) (*Table, error) {
	t := &Table{Rows: []Row{}, Settled: true}
	stored, err := c.All(ctx, kinds.Node.GVK())
	if apierrors.IsForbidden(err) {
		t.Notes = append(t.Notes, "Sizes, use and other versions are left out, because you may not list LocalModelNodes.")
	} else if err != nil {
		return nil, err
	}
	nodes := map[string]*v1alpha1.LocalModelNode{}
	for _, node := range stored {
		nodes[node.GetName()] = cluster.As[v1alpha1.LocalModelNode](node)
	}
	for _, obj := range caches {
		t.add(modelcache.From(cluster.As[v1alpha1.LocalModelCache](obj)), nodes, err == nil) // Both kinds have these fields.
	}
	slices.SortStableFunc(t.Rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Cache, b.Cache))
	})
	return t, nil
}

func (t *Table) add(c modelcache.Cache, nodes map[string]*v1alpha1.LocalModelNode, detailed bool) {
	t.note(c)
	for _, version := range c.History().Versions {
		for node, state := range c.Status.NodeStatus {
			isCurrent := version.State == v1alpha1.VersionCurrent
			row := Row{
				Node: node, Namespace: c.GetNamespace(), Cache: c.GetName(), Version: version.State, Revision: version.Revision,
				State: cmp.Or(cacheStates[state], Waiting), Pinned: isCurrent && c.Spec.Pinned,
			}
			held := nodes[node] != nil && row.describe(nodes[node], c.Copy(version.Name))
			if detailed && !held && state != v1alpha1.NodeNotReady {
				row.State = Absent
			}
			if held || isCurrent {
				t.Rows = append(t.Rows, row)
			}
		}
	}
}

// note adds why a cache is not at rest, if it is not. One that has been evicted is at rest.
func (t *Table) note(c modelcache.Cache) {
	if c.Status.ObservedGeneration != c.GetGeneration() {
		t.Settled, t.Notes = false, append(t.Notes, c.Key()+": localmodel-manager has not yet seen its spec")
	}
	for _, name := range []serving.ConditionType{serving.Ready, v1alpha1.Refreshed} {
		if condition := c.Status.Condition(name); condition != nil && condition.Status != metav1.ConditionTrue && condition.Reason != modelcache.ReasonEvicted {
			t.Settled, t.Notes = false, append(t.Notes, fmt.Sprintf("%s: %s: %s", c.Key(), condition.Reason, condition.Message))
		}
	}
}

var (
	cacheStates = map[v1alpha1.NodeStatus]State{
		v1alpha1.NodeDownloaded: Ready, v1alpha1.NodeDownloading: Downloading, v1alpha1.NodeDownloadError: Failed, v1alpha1.NodeNotReady: NodeNotReady,
	}
	agentStates = map[v1alpha1.ModelStatus]State{v1alpha1.ModelDownloaded: Ready, v1alpha1.ModelDownloading: Downloading, v1alpha1.ModelDownloadError: Failed}
)

// describe fills in what a node says of a copy, and reports whether the node has space for it.
func (r *Row) describe(node *v1alpha1.LocalModelNode, folder modelcache.Copy) bool {
	i := slices.IndexFunc(node.Spec.LocalModels, func(e v1alpha1.LocalModelInfo) bool {
		return e.ModelName == r.Cache && modelcache.CopyOfEntry(&e) == folder
	})
	if i < 0 {
		return false
	}
	entry, reported := node.Spec.LocalModels[i], node.Status.Copies[string(folder)]
	r.InUse, r.LastUsed = entry.InUse, entry.LastUsed
	r.Bytes, r.TotalBytes, r.Message = reported.Bytes, reported.TotalBytes, reported.Message
	if r.State != NodeNotReady {
		r.State = cmp.Or(agentStates[reported.State], Waiting)
	}
	return true
}
