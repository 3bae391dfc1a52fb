package rollout

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

// CanaryPods returns a function that tells which of a resource's pods belong to a canary. A revision
// stays a canary until its promotion is over, since until then it can still be rolled back.
func CanaryPods(obj cluster.Object) func(*corev1.Pod) bool {
	var revisions []string
	for _, c := range canaries(obj) {
		revisions = append(revisions, c.revision)
	}
	for _, r := range ProgressOf(obj).Rollouts {
		revisions = append(revisions, r.Canary.Name)
	}
	svc := &v1beta1.InferenceService{}
	if cluster.KindOf(obj) == kinds.Service {
		cluster.Convert(obj, svc)
	}
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(revisions, func(revision string) bool { return revision != "" && isOf(pod, revision) }) || isOfNamedCanary(pod, svc)
	}
}

func isOfNamedCanary(pod *corev1.Pod, svc *v1beta1.InferenceService) bool {
	return slices.ContainsFunc(svc.Spec.Canary, func(c v1beta1.CanarySpec) bool {
		return render.IsPodOf(pod, manifest.Parts(manifest.Alone(svc, c.Predictor))[0])
	})
}

// isOf reports whether a pod runs the revision of that name in status. In Standard mode the name ends with
// the first characters of the template's ID.
func isOf(pod *corev1.Pod, revision string) bool {
	if name, inKnative := pod.Labels[modelpod.RevisionLabel]; inKnative {
		return name == revision
	}
	return strings.HasPrefix(pod.Labels[modelpod.TemplateLabel], revision[strings.LastIndexByte(revision, '-')+1:])
}
