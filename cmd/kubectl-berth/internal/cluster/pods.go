package cluster

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return llmOwner(&pod) != resource.GetName() })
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

// Selectors returns, for each of the kinds.Serving, what selects the children and pods of all its resources.
func Selectors() []client.ListOption {
	return []client.ListOption{client.HasLabels{v1beta1.ServiceLabel}, client.MatchingLabels{llm.PartOfLabel: llm.PartOf}, client.HasLabels{v1alpha1.GraphLabel}}
}

// OwnerOf returns the resource that a pod belongs to, as Ref names it, or nothing.
func OwnerOf(pod *corev1.Pod) string {
	kind, name := kinds.Service, pod.Labels[v1beta1.ServiceLabel]
	if pod.Labels[llm.PartOfLabel] == llm.PartOf {
		kind, name = kinds.LLMService, llmOwner(pod)
	} else if graph := pod.Labels[v1alpha1.GraphLabel]; graph != "" {
		kind, name = kinds.Graph, graph
	}
	if name == "" {
		return ""
	}
	return kind.Ref(name) + " -n " + pod.Namespace
}

func llmOwner(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[llm.ServiceLabel], pod.Labels[llm.NameLabel])
}

// ComponentPods returns the pods of Berth's own workloads, as Components does the workloads.
func (c *Cluster) ComponentPods(ctx context.Context, home string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.List(ctx, &pods, PartOfBerth)
	if apierrors.IsForbidden(err) {
		err = c.List(ctx, &pods, PartOfBerth, client.InNamespace(home))
	}
	return pods.Items, err
}

// LLMPort is where every model server of an LLMInferenceService listens.
const LLMPort = 8000

// IsLLMServer reports whether a pod of an LLMInferenceService takes callers' requests. Schedulers, workers and prefill pods do not.
func IsLLMServer(pod *corev1.Pod) bool {
	return pod.Labels["kserve.io/component"] != "" && pod.Labels[llm.RoleLabel] != "prefill"
}
