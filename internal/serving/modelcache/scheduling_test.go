package modelcache

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

func TestAPodFitsANodeThatLacksItsCopy(t *testing.T) {
	m := &Mount{Copy: CopyOf("", "s3://b/m")}
	own := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{termOf("zone", corev1.NodeSelectorOpIn, "a"), termOf("zone", corev1.NodeSelectorOpIn, "b"), {}},
	}}}
	for _, affinity := range []*corev1.Affinity{nil, own} {
		before := affinity.DeepCopy()
		pod := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Affinity: affinity}}
		m.Schedule(pod)
		assert.Equal(t, before, affinity, "the owner's spec stays")
		again := pod.DeepCopy()
		m.Schedule(again)
		assert.Equal(t, pod, again)

		preferred, err := nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		require.NoError(t, err)
		for _, zone := range []string{"a", "b", "c"} {
			for _, value := range []string{"", Whole, Unavailable} {
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"zone": zone}}}
				if value != "" {
					node.Labels[m.Copy.NodeLabel()] = value
				}
				fits, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod.Spec}).Match(node)
				require.NoError(t, err)
				assert.Equal(t, value != Unavailable && (affinity == nil || zone != "c"), fits, "%v", node.Labels)
				assert.Equal(t, value == Whole, preferred.Score(node) > 0, "%v", node.Labels)
			}
		}
	}
}
