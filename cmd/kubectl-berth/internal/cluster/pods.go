package cluster

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	llm "github.com/berth-serving/berth/controllers/llmisvc/render"
)

// ChildLabels returns the labels that select a resource's children and pods. All LLMInferenceServices of a
// namespace have the same ones. The resource must be of one of the kinds.Serving.
func ChildLabels(resource Object) client.MatchingLabels {
	switch KindOf(resource) {
	case kinds.Graph:
		return client.MatchingLabels{v1alpha1.GraphLabel: resource.GetName()}
	case kinds.LLMService:
		return client.MatchingLabels{llm.PartOfLabel: llm.PartOf}
	}
	return client.MatchingLabels{v1beta1.ServiceLabel: resource.GetName()}
}

// Pods returns a resource's pods, oldest first. The resource must be of one of the kinds.Serving.
func (c *Cluster) Pods(ctx context.Context, resource Object) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.List(ctx, &pods, client.InNamespace(resource.GetNamespace()), ChildLabels(resource))
	if resource.GetKind() == kinds.LLMService.Name {
		pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return cmp.Or(pod.Labels[llm.ServiceLabel], pod.Labels[llm.NameLabel]) != resource.GetName()
		})
	}
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods.Items, err
}

// IsReady reports whether a pod takes requests, and is not about to stop.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Ref names one of Berth's resources as kubectl's arguments.
func Ref(resource Object) string {
	kind := KindOf(resource)
	if resource.GetNamespace() == "" {
		return kind.Ref(resource.GetName())
	}
	return kind.Ref(resource.GetName()) + " -n " + resource.GetNamespace()
}
