package modelcache

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Schedule marks a pod, and has it prefer the nodes on which the copy is whole. It does not require one,
// because a node autoscaler adds no node for a label that new nodes lack. On any other node the pod waits,
// since its volume cannot be mounted until the copy's folder exists.
func (m *Mount) Schedule(pod *corev1.PodTemplateSpec) {
	m.mark(pod)
	label := m.Copy.NodeLabel()
	if m.isOfWholeDisk() { // The kubelet would create the missing subPath, and start the pod without its model.
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[label] = Whole
		return
	}
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{}) // It may share memory with the service's spec.
	affinity := cmp.Or(pod.Spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	pod.Spec.Affinity.NodeAffinity = affinity
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = appendOnce(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
		corev1.PreferredSchedulingTerm{Weight: 100, Preference: termOf(label, corev1.NodeSelectorOpIn, Whole)})
	addRequired(affinity, termOf(label, corev1.NodeSelectorOpNotIn, Unavailable))
}

// isOfWholeDisk reports whether the claim is the operator's own, which shows all copies.
func (m *Mount) isOfWholeDisk() bool {
	return strings.HasPrefix(m.SubPath, path.Join(ModelsDir, string(m.Copy)))
}

func termOf(label string, operator corev1.NodeSelectorOperator, value string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: operator, Values: []string{value}}}}
}

// addRequired adds a term's one expression to each of the owner's terms, since a node need only match one of those.
func addRequired(affinity *corev1.NodeAffinity, term corev1.NodeSelectorTerm) {
	required := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
		return
	}
	for i := range required.NodeSelectorTerms {
		// An empty term matches no node, and must stay so.
		if own := &required.NodeSelectorTerms[i]; len(own.MatchExpressions)+len(own.MatchFields) > 0 {
			own.MatchExpressions = appendOnce(own.MatchExpressions, term.MatchExpressions[0])
		}
	}
}

func appendOnce[T any](list []T, item T) []T {
	if slices.ContainsFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(item, other) }) {
		return list
	}
	return append(list, item)
}
