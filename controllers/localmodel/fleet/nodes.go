package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// syncNodes lists in each LocalModelNode what its agent should hold, and labels each Node with what it does hold.
func (p *pass) syncNodes() {
	for _, n := range p.nodes {
		n.entries = p.entries(n)
		p.syncEntries(n)
		p.syncLabels(n)
	}
	for _, orphan := range p.orphans {
		p.remove(orphan)
	}
}

func (s *snapshot) entries(n *node) []v1alpha1.LocalModelInfo {
	entries := []v1alpha1.LocalModelInfo{}
	for _, p := range n.placements {
		if c := p.cache; p.Reserved != nil && (n.ready || n.entry(c) != nil) {
			entries = append(entries, v1alpha1.LocalModelInfo{
				ModelName: c.GetName(), Namespace: c.GetNamespace(), SourceModelURI: c.Spec.SourceModelURI, NodeGroup: p.Name,
				ModelSize: p.Reserved, Revision: c.revision, LocalModelCredentials: c.Spec.LocalModelCredentials,
			})
		}
	}
	// Keep an old entry while a pod uses its copy, or while its cache is invalid or lacks a group.
	for _, old := range n.stored.Spec.LocalModels {
		if slices.ContainsFunc(entries, func(e v1alpha1.LocalModelInfo) bool { return compareEntries(e, old) == 0 }) {
			continue
		}
		c := s.byKey[modelcache.StatusKey(old.Namespace, old.ModelName)]
		if (c != nil && (c.invalid != nil || c.missesGroup() && n.entry(c) != nil)) || slices.Contains(n.inUse, modelcache.CopyOf(old.Namespace, old.SourceModelURI)) {
			entries = append(entries, old)
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

func compareEntries(a, b v1alpha1.LocalModelInfo) int {
	return cmp.Or(strings.Compare(a.ModelName, b.ModelName), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.SourceModelURI, b.SourceModelURI))
}

// syncEntries writes a node's list of models. An empty LocalModelNode is kept, because an agent frees its
// disk only when it sees an empty list.
func (p *pass) syncEntries(n *node) {
	spec := v1alpha1.LocalModelNodeSpec{LocalModels: n.entries, CheckPeriodSeconds: *p.cfg.LocalModel.CheckPeriod.Count()}
	switch {
	case n.stored.UID == "" && len(n.entries) > 0:
		p.create(n.Name, &v1alpha1.LocalModelNode{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: spec}, ignoreExisting)
	case n.stored.UID != "" && !equality.Semantic.DeepEqual(n.stored.Spec, spec):
		value, _ := json.Marshal(spec) // it always marshals
		p.patch(n.stored, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, value)))
	}
}

func (p *pass) syncLabels(n *node) {
	changes := map[string]*string{} // nil removes a label
	for label := range n.Labels {
		if strings.HasPrefix(label, modelcache.NodeLabelPrefix) {
			changes[label] = nil
		}
	}
	for _, placed := range n.placements {
		if !placed.isWhole() {
			continue
		}
		if label := placed.cache.copy.NodeLabel(); n.Labels[label] == modelcache.NodeLabelValue {
			delete(changes, label)
		} else {
			changes[label] = new(modelcache.NodeLabelValue)
		}
	}
	if len(changes) > 0 {
		value, _ := json.Marshal(changes) // it always marshals
		p.patch(n.Node, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, value)))
	}
}
