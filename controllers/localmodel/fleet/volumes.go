package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/digest"
)

// volumePhaseAnnotation holds the phase that a claim's volume had when retryBinding last touched the claim.
const volumePhaseAnnotation = "berth.serving.kserve.io/volume-phase"

// syncVolumes makes the volumes that downloads and users need, and deletes all others.
func (p *pass) syncVolumes(ctx context.Context) {
	volumes, claims := map[string]*corev1.PersistentVolume{}, map[string]*corev1.PersistentVolumeClaim{}
	for i := range p.volumes {
		pv := &p.volumes[i]
		volumes[volumeKey(pv.Labels[shareLabel], claimOf(pv))] = pv
	}
	for i := range p.claims {
		claim := &p.claims[i]
		claims[volumeKey(claim.Labels[shareLabel], client.ObjectKeyFromObject(claim))] = claim
	}
	planned := sets.New[string]()
	for _, c := range p.caches {
		for _, v := range c.versions {
			v.planVolumes(p.cfg.LocalModel.JobNamespace)
		}
		for _, v := range c.volumes {
			key := v.key()
			if planned.Insert(key); v.fault() == nil && p.mayExpose(ctx, v, volumes[key]) {
				p.syncVolume(v, volumes[key], claims[key])
			}
			delete(volumes, key)
			delete(claims, key)
		}
	}
	maps.DeleteFunc(p.noWriters, func(key string, _ types.UID) bool { return !planned.Has(key) })
	// A pod cannot start with a claim that is being deleted, so keep a claim while pods refer to it. The
	// exception is one that the admission policy no longer protects: deleting that keeps new pods from
	// mounting it for writing, and running pods keep it until they end.
	for _, claim := range claims {
		key := client.ObjectKeyFromObject(claim)
		if _, needed := p.mounted[key]; (!needed || !p.isGuarded(key)) && claim.Labels[shareLabel] != "" {
			p.remove(claim)
		}
	}
	for _, pv := range volumes {
		if _, needed := p.mounted[claimOf(pv)]; !needed && pv.Labels[shareLabel] != "" {
			p.remove(pv)
		}
	}
}

// mayExpose holds back a new serving volume until no pod can mount it for writing. One that exists
// stays, since models may run from it.
func (p *pass) mayExpose(ctx context.Context, v *volume, stored *corev1.PersistentVolume) bool {
	if v == v.version.downloads[v.share] {
		return true
	}
	if !v.cache.guards(v.ClaimName) {
		return stored != nil // The policy knows the name once this pass has written it to status.
	}
	v.exposed = p.checkWriters(ctx, v)
	return v.exposed == nil || stored != nil
}

func claimOf(pv *corev1.PersistentVolume) client.ObjectKey {
	if ref := pv.Spec.ClaimRef; ref != nil {
		return client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	}
	return client.ObjectKey{}
}

func (v *version) planVolumes(jobNamespace string) {
	if v.isObsolete() {
		return
	}
	c := v.cache
	for _, sh := range c.shares {
		v.downloads[sh] = sh.downloadVolume(v, jobNamespace)
		c.volumes = append(c.volumes, v.downloads[sh])
	}
	slices.SortFunc(v.users, func(a, b user) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.group, b.group))
	})
	for _, u := range v.users {
		if sh := c.share(u.group); sh != nil {
			serving := sh.servingVolume(v, u.namespace)
			if !slices.ContainsFunc(c.volumes, func(other *volume) bool { return other.claim == serving.claim }) {
				c.volumes = append(c.volumes, serving)
			}
		}
	}
}

// syncVolume takes the next step towards a PersistentVolume and a claim that are bound to each other.
// Either stored object may be nil.
func (p *pass) syncVolume(v *volume, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	var stored []client.Object
	mustReplace := false
	if pv != nil {
		stored, mustReplace = append(stored, pv), pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
	}
	if claim != nil {
		stored, mustReplace = append(stored, claim), mustReplace || pv == nil
	}
	hash := v.hash()
	mustReplace = mustReplace || slices.ContainsFunc(stored, func(obj client.Object) bool {
		return obj.GetDeletionTimestamp() != nil || obj.GetAnnotations()[hashAnnotation] != hash
	})

	switch {
	case mustReplace && claim != nil && p.mounted[v.claim]:
		v.usable, v.outdated = true, true
	case mustReplace: // Neither can be edited.
		for _, obj := range stored {
			p.remove(obj)
		}
	case pv == nil:
		p.create(v.key(), v.renderVolume(v.name), func(ctx context.Context) (client.Object, error) { return p.renamed(ctx, v) })
	case claim == nil:
		p.create(v.key(), v.renderClaim(pv.Name), nil)
	default:
		v.usable = true
		p.retryBinding(pv, claim)
	}
}

// retryBinding touches a pending claim, once for each phase of its volume, so that Kubernetes tries to
// bind it again. The binder has a race over claims that name a volume (kubernetes/kubernetes#85659), after
// which it would wait up to 15 seconds for its next resync.
func (p *pass) retryBinding(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	phase := string(pv.Status.Phase)
	if claim.Status.Phase == corev1.ClaimPending && pv.Status.Phase != corev1.VolumePending && claim.Annotations[volumePhaseAnnotation] != phase {
		p.patch(claim, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, volumePhaseAnnotation, phase)))
	}
}

// renamed returns the PersistentVolume under another name, for when its own is taken by a different
// volume. It returns nil if the existing volume is this one.
func (p *pass) renamed(ctx context.Context, v *volume) (client.Object, error) {
	var holder corev1.PersistentVolume
	if err := p.live.Get(ctx, client.ObjectKey{Name: v.name}, &holder); err != nil || volumeKey(holder.Labels[shareLabel], claimOf(&holder)) == v.key() {
		return nil, err
	}
	return v.renderVolume(v.name + "-" + digest.Bytes([]byte(v.key()))[:8]), nil
}
