package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

func TestTheWaitForKServesCopyEndsIfItsAgentIsGone(t *testing.T) {
	anHour := v1alpha1.LocalModelCopy{Adopted: true, Bytes: 3600 * modelcache.ChecksumRate, Reason: modelcache.ReasonUnread}
	n := &node{ready: true, stored: &v1alpha1.LocalModelNode{Status: v1alpha1.LocalModelNodeStatus{
		HostPath: "/models", Copies: map[string]v1alpha1.LocalModelCopy{"this": anHour, "another": anHour, "downloaded": {Bytes: 1 << 50}},
	}}}
	v := &version{copy: "this", placements: []*placement{{node: n, reported: anHour}}}
	p := &pass{snapshot: &snapshot{now: time.Unix(1e9, 0)}, memory: &memory{heldSince: map[modelcache.Copy]time.Time{}}}
	assert.Same(t, n, p.awaitedNode(v))
	assert.Equal(t, 4*time.Hour+startTimeout, p.recheck)

	p.now = p.now.Add(p.recheck)
	assert.Nil(t, p.awaitedNode(v))
}
