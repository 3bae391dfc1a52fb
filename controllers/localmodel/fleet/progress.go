package fleet

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

func (v *version) nodeStatus() (map[string]v1alpha1.NodeStatus, *v1alpha1.ModelCopies) {
	byNode, copies := map[string]v1alpha1.NodeStatus{}, &v1alpha1.ModelCopies{Total: int32(len(v.placements))}
	for _, p := range v.placements {
		byNode[p.node.Name] = p.nodeStatus()
		switch byNode[p.node.Name] {
		case v1alpha1.NodeDownloaded:
			copies.Available++
		case v1alpha1.NodeDownloadError:
			copies.Failed++
		}
	}
	return byNode, copies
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

// waits tells the controllers of services, which may not read LocalModelNodes, why their pods do not start.
func (c *cache) waits() (waits []v1alpha1.CopyWait) {
	for _, v := range c.versions {
		for _, p := range v.placements {
			if p.node.ready && p.hasPods() && !p.isWhole() {
				state := p.state()
				waits = append(waits, v1alpha1.CopyWait{Node: p.node.Name, Version: v.Name, Failing: state.Status == metav1.ConditionFalse, Message: conditions.Note(state.Message)})
			}
		}
	}
	return waits
}

// downloadState describes the node in the worst state. Among equals, it prefers one that is downloading.
func (v *version) downloadState() conditions.State {
	var worst conditions.State
	var whole, adopted, expected, ready int
	for _, p := range v.placements {
		if p.node.ready {
			ready++
		}
		if !p.isExpected() {
			continue
		}
		if expected++; p.isWhole() {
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
	case expected == 0:
		return conditions.Pending(reasonQueued, summary+"; the download waits for space")
	case whole < expected:
		worst.Message = summary + "; " + worst.Message
		return worst
	case whole < ready:
		summary += "; the others make room when a pod needs it"
	}
	if adopted > 0 {
		summary += fmt.Sprintf("; %d came from KServe, and their revision is unknown", adopted)
	}
	return conditions.True(string(v1alpha1.Downloaded), summary)
}

// state says why a copy is not whole.
func (p *placement) state() conditions.State {
	reported := p.reported
	switch mismatch := p.mismatch(); {
	case p.differs:
		return conditions.False(downloadjob.ReasonSourceChanged, "the source gave other files than those of the copies from KServe; give spec.refresh a new value, and then release the services")
	case p.size == nil && p.plan == nil:
		return conditions.FromError(p.fault())
	case p.size == nil && p.plan.postponed:
		return conditions.Pending(reasonQueued, "the download waits while another copy is evicted")
	case p.size == nil:
		return conditions.FromError(p.shortage())
	case mismatch != nil:
		return conditions.FromError(mismatch)
	case reported.State == "" && !p.hasAgent():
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
