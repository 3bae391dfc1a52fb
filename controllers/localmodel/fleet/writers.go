package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// The chart's admission policy refuses a pod that would mount a cache's claim for writing. A read-only
// volume is not enough, because a container runtime makes the mount writable if the pod asks. This file
// finds the pods that escaped the policy because they are older than it, or than the cache.

const reasonWritable = "MountedForWriting"

// checkWriters returns an error if a pod mounts a serving claim for writing. Once none does, the admission
// policy keeps it that way, so the claim is not checked again.
func (p *pass) checkWriters(ctx context.Context, v *volume) error {
	id := "writers of " + v.key()
	if p.noWriters[v.key()] == v.cache.GetUID() {
		return nil
	}
	if err := p.refusal(id); err != nil {
		return err
	}
	if p.writers[v.claim.Namespace] == nil {
		found, err := p.listWriters(ctx, v.claim.Namespace)
		if err != nil {
			p.fail(err)
			return err
		}
		p.writers[v.claim.Namespace] = found
	}
	pod := p.writers[v.claim.Namespace][v.claim.Name]
	if pod == "" {
		p.noWriters[v.key()] = v.cache.GetUID()
		return nil
	}
	fault := failure.Wait(recheckInterval, reasonWritable, "pod %s/%s mounts claim %s for writing; delete that pod, and set readOnly on its volume", v.claim.Namespace, pod, v.claim.Name)
	p.refuse(id, fault)
	return fault
}

// listWriters maps each claim that is mounted for writing to one such pod. It asks the API server, because
// the cache has only Berth's pods.
func (p *pass) listWriters(ctx context.Context, namespace string) (map[string]string, error) {
	writers := map[string]string{}
	for next := ""; ; {
		var pods corev1.PodList
		if err := p.live.List(ctx, &pods, client.InNamespace(namespace), client.Limit(200), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("listing the pods of namespace %s: %w", namespace, err)
		}
		for i := range pods.Items {
			for _, claim := range writtenClaims(&pods.Items[i]) {
				writers[claim] = pods.Items[i].Name
			}
		}
		if next = pods.Continue; next == "" {
			return writers, nil
		}
	}
}

func writtenClaims(pod *corev1.Pod) (claims []string) {
	if hasEnded(pod) {
		return nil
	}
	containers, written := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), sets.New[string]()
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		for _, mount := range c.VolumeMounts {
			if !mount.ReadOnly {
				written.Insert(mount.Name)
			}
		}
	}
	for _, v := range pod.Spec.Volumes {
		switch claim := v.PersistentVolumeClaim; {
		case !written.Has(v.Name):
		case claim != nil && !claim.ReadOnly:
			claims = append(claims, claim.ClaimName)
		case v.Ephemeral != nil: // Its claim is named POD-VOLUME, which the author could make match a cache's.
			claims = append(claims, pod.Name+"-"+v.Name)
		}
	}
	return claims
}

// isGuarded reports whether the admission policy knows a claim's name, from the spec or the status of a cache, or by its suffix.
func (s *snapshot) isGuarded(claim client.ObjectKey) bool {
	return slices.ContainsFunc(s.caches, func(c *cache) bool {
		return c.serves(claim.Namespace) && (c.guards(claim.Name) || strings.HasSuffix(claim.Name, modelcache.VersionClaimSuffix))
	})
}

func (c *cache) guards(claim string) bool {
	return slices.ContainsFunc(c.Spec.NodeGroups, func(group string) bool { return c.GetName()+"-"+group == claim }) ||
		slices.ContainsFunc(c.Status.NodeGroups, func(s v1alpha1.NodeGroupShare) bool { return s.ClaimName == claim })
}
