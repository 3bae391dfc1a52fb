package modelversion

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/origin"
)

// Describe returns the status of the revisions that run. A source appears twice while ready pods differ in it.
func (held Held) Describe(revisions []Revision) (all []serving.ModelVersion) {
	for _, r := range revisions {
		if r.Name == "" || (!r.Current && len(r.Pods) == 0) {
			continue
		}
		sources := origin.ParseVersions(held[r.Key])
		for _, pod := range readyByAge(r.Pods) {
			for _, s := range slices.Concat(r.Cached, Reported(&pod), imagesOf(&pod)) {
				if !slices.ContainsFunc(sources, func(known origin.Source) bool { return known.ID == s.ID && known.Version == s.Version }) {
					sources = append(sources, s)
				}
			}
		}
		for _, s := range sources[:min(len(sources), origin.MaxSources)] {
			all = append(all, serving.ModelVersion{Revision: r.Name, Source: s.URI, Version: s.Version, SignedBy: s.Signer})
		}
	}
	return all
}

// imagesOf returns a pod's modelcars. The kubelet pulls those, so their digests can be shown and not held.
func imagesOf(pod *corev1.Pod) (images origin.Versions) {
	for _, c := range pod.Status.InitContainerStatuses {
		if repository, digest, found := strings.Cut(c.ImageID, "@"); found && strings.HasPrefix(c.Name, origin.ModelcarInitName) {
			images = append(images, origin.Source{ID: c.Name, Version: digest, URI: origin.Shorten("oci://" + repository)})
		}
	}
	return images
}
