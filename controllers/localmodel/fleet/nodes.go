package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// syncNodes lists in each LocalModelNode what its agent should hold, and forgets the nodes that have left.
func (p *pass) syncNodes() {
	for _, n := range p.nodes {
		n.entries = p.entries(n)
		p.syncEntries(n)
	}
	for _, orphan := range p.orphans {
		p.remove(orphan)
	}
}

func (s *snapshot) entries(n *node) []v1alpha1.LocalModelInfo {
	entries := append([]v1alpha1.LocalModelInfo{}, s.retained(n)...)
	for _, p := range n.placements {
		if c, v := p.cache, p.version; p.size != nil {
			entries = append(entries, v1alpha1.LocalModelInfo{
				ModelName: c.GetName(), Namespace: c.GetNamespace(), SourceModelURI: c.Spec.SourceModelURI, NodeGroup: p.Name,
				ModelSize: p.size, Revision: v.Revision, Version: v.Name, VersionState: v.State,
				InUse: p.hasPods(), LastUsed: p.lastUsed(s.now), LocalModelCredentials: c.Spec.LocalModelCredentials,
			})
		}
	}
	slices.SortFunc(entries, func(a, b v1alpha1.LocalModelInfo) int {
		return cmp.Or(cmp.Compare(a.ModelName, b.ModelName), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.SourceModelURI, b.SourceModelURI), cmp.Compare(a.Version, b.Version))
	})
	return entries
}

// retained returns the stored entries that no cache asks for, but that stay: because a pod uses the copy, or
// because their cache is invalid or lacks a group.
func (s *snapshot) retained(n *node) (entries []v1alpha1.LocalModelInfo) {
	for i := range n.stored.Spec.LocalModels {
		old := &n.stored.Spec.LocalModels[i]
		if slices.ContainsFunc(n.placements, func(p *placement) bool { return p.stored == old }) {
			continue
		}
		c := s.byKey[modelcache.StatusKey(old.Namespace, old.ModelName)]
		if (c != nil && (c.invalid != nil || c.missesGroup() && c.isOf(old))) || n.inUse.Has(modelcache.CopyOfEntry(old)) {
			entries = append(entries, *old)
		}
	}
	return entries
}

// syncEntries writes a node's list of models. An empty LocalModelNode is kept, because an agent frees its
// disk only when it sees an empty list.
func (p *pass) syncEntries(n *node) {
	spec := v1alpha1.LocalModelNodeSpec{LocalModels: n.entries, NodeUID: n.UID, CheckPeriodSeconds: *p.cfg.LocalModel.CheckPeriod.Count()}
	switch {
	case n.stored.UID == "" && len(n.entries) > 0:
		p.create(n.Name, &v1alpha1.LocalModelNode{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: spec}, ignoreExisting)
	case n.stored.UID != "" && !equality.Semantic.DeepEqual(n.stored.Spec, spec):
		value, _ := json.Marshal(spec) // it always marshals
		p.patch(n.stored, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, value)))
	}
}
