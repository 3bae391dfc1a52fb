package fleet

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// syncLabels tells the scheduler which copies a node has, and which it cannot get.
func (p *pass) syncLabels(n *node) {
	wanted := labelsOf(n)
	changes := map[string]*string{} // nil removes a label
	for label := range n.Labels {
		if strings.HasPrefix(label, modelcache.NodeLabelPrefix) && wanted[label] == "" {
			changes[label] = nil
		}
	}
	for label, value := range wanted {
		if n.Labels[label] != value {
			changes[label] = &value
		}
	}
	if len(changes) > 0 {
		value, _ := json.Marshal(changes) // it always marshals
		p.patch(n.Node, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, value)))
	}
}

// labelsOf lets the later of its rules win, where caches share a folder.
func labelsOf(n *node) map[string]string {
	labels := map[string]string{}
	set := func(value string, applies func(*placement) bool) {
		for _, p := range n.placements {
			if applies(p) {
				labels[p.version.copy.NodeLabel()] = value
			}
		}
	}
	set(modelcache.Unavailable, (*placement).turnsPodsAway)
	set(modelcache.Whole, (*placement).isWhole)
	set(modelcache.Unavailable, func(p *placement) bool { return p.plan != nil && p.plan.leaving })
	return labels
}

// turnsPodsAway reports whether a new pod is better off on another node. A node that may have been added for
// a pod takes that pod in any case, or else the autoscaler would go on adding nodes that fail alike.
func (p *placement) turnsPodsAway() bool {
	if p.size == nil && p.isOnDisk() {
		return true // The agent is about to delete it.
	}
	hasUsers := p.version.State == v1alpha1.VersionCurrent || p.version.used
	return hasUsers && p.node.ready && !p.isWhole() && !p.isForPendingPod() && p.isStuck()
}

// isStuck reports whether a copy that is not whole is unlikely to become so unless someone acts.
func (p *placement) isStuck() bool {
	if p.size == nil && (p.plan == nil || !p.plan.obtainable) {
		return true
	}
	return p.mismatch() != nil || !p.hasAgent() || p.reported.Failures > 0 || (p.size != nil && p.state().Status == metav1.ConditionFalse)
}

func (p *placement) hasAgent() bool { return p.node.stored.Status.HostPath != "" }
