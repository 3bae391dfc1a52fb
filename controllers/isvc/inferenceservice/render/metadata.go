package render

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const berthPrefix = "berth.serving.kserve.io/"

// withheldAnnotations stay on the service. On a pod they would mislead, or restart it for nothing.
var withheldAnnotations = []string{
	corev1.LastAppliedConfigAnnotation, modelpod.SourceAnnotation, manifest.FormatAnnotation,
	serving.StopAnnotation, v1beta1.DisableAutoUpdateAnnotation, serving.OpenAIPathAnnotation,
	"autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/max-scale",
}

// signature matches the parts of a URL that may grant access: its user and its query.
var signature = regexp.MustCompile(`^(https?://)[^/]*@|\?.*`)

// propagated returns the service's annotations that its children get.
func (res *Resolved) propagated() map[string]string { return res.allowed(res.Service.Annotations) }

// allowed returns those of a tenant's annotations that may go on a child.
func (res *Resolved) allowed(annotations map[string]string) map[string]string {
	return without(annotations, withheldAnnotations, res.Settings.InferenceService.WithheldAnnotations)
}

// metadata merges the runtime's, the service's and the component's own, the last winning.
func (c *Component) metadata() metav1.ObjectMeta {
	svc := c.Resolved.Service
	meta := metav1.ObjectMeta{Name: c.ChildName(), Namespace: svc.Namespace}
	if c.runtime.Spec != nil {
		meta.Labels, meta.Annotations = c.runtime.Spec.Labels, c.runtime.Spec.Annotations
	}
	meta.Labels = merged(without(merged(meta.Labels, c.Resolved.labels, c.Labels)), c.identity())
	meta.Annotations = c.Resolved.allowed(merged(meta.Annotations, svc.Annotations, c.Annotations))
	if uri := strings.TrimSpace(c.Files().URI); uri != "" {
		meta.Annotations[modelpod.SourceAnnotation] = signature.ReplaceAllString(uri, "$1")
	}
	return meta
}

// withhold returns the labels that may go on a route or a Knative revision.
func (res *Resolved) withhold(labels map[string]string) map[string]string {
	return without(labels, []string{serving.KnativeVisibilityLabel}, res.Settings.InferenceService.WithheldLabels)
}

// merged returns a new map, in which later layers win.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// without returns a copy of m that lacks the listed keys, and Berth's own.
func without(m map[string]string, lists ...[]string) map[string]string {
	kept := merged(m)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return strings.HasPrefix(key, berthPrefix) || slices.ContainsFunc(lists, func(list []string) bool { return slices.Contains(list, key) })
	})
	return kept
}
