package command_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An API server alone forwards no port, so the figures of traffic are tested on the real cluster.
func TestTopShowsReplicasAndGPUs(t *testing.T) {
	h := start(t)
	contains(t, h.berth(0, "top"), "No models found in namespace")
	contains(t, h.berth(2, "top --interval 1ms"), "at least 1s")

	template := h.serve().Spec.Template
	template.Spec.NodeName = "a"
	template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("2")}}
	h.RunPod(template, `{conditions: [{type: Ready, status: "True"}]}`)
	h.RunPod(template, `{conditions: [{type: Ready, status: "False"}]}`)
	assert.Regexp(t, `isvc/m +1/2 +4 +- +- +- +- +-\nSome figures are missing: reading pod `, h.berth(0, "top --interval 1s"))
}
