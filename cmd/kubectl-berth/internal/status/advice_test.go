package status

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

func TestTheAdviceCuresTheCauseBehindAReason(t *testing.T) {
	service := &unstructured.Unstructured{}
	service.SetGroupVersionKind(kinds.Service.GVK())
	for want, c := range map[string]Cause{
		"Create the PersistentVolumeClaim models,": {Reason: "Unschedulable", Message: `no node can run the pod: persistentvolumeclaim "models" not found`},
		"Lower the requests":                       {Reason: "Unschedulable", Message: "no node can run the pod: 2 Insufficient cpu"},
		"Create the ServiceAccount modles,":        {Reason: "PodRejected", Message: `error looking up service account a/modles: serviceaccount "modles" not found`},
		"Create the Secret or ConfigMap tls,":      {Reason: "Starting", Events: []string{`FailedMount: MountVolume.SetUp failed for volume "v" : secret "tls" not found`}},
		"Nothing listens on port 8080.":            {Reason: "Starting", Events: []string{`FailedMount: MountVolume.SetUp failed: secret "old" not found`, "Unhealthy: Readiness probe failed: dial tcp 10.0.0.7:8080: connect: connection refused"}},
	} {
		c.advise(&Node{resource: service})
		assert.Contains(t, c.Advice, want)
	}
}
