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

// nudgeAnnotation holds the phase of the volume at which a claim was last nudged.
const nudgeAnnotation = "berth.serving.kserve.io/volume-phase"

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
		c.planVolumes(p.cfg.LocalModel.JobNamespace)
		for _, v := range c.volumes {
			key := v.key()
			if planned.Insert(key); v.fault() == nil && p.mayExpose(ctx, v, volumes[key]) {
				p.syncVolume(v, volumes[key], claims[key])
			}
			delete(volumes, key)
			delete(claims, key)
		}
	}
	maps.DeleteFunc(p.cleared, func(key string, _ types.UID) bool { return !planned.Has(key) })
	// A claim that is being deleted keeps new pods from starting, so it stays while there are any.
	// One that no cache guards must do just that, and the pods that run keep it until they end.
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
	if v == v.download {
		return true
	}
	if !v.cache.guards(v.claim.Name) {
		return stored != nil // The next pass finds the name in status.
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

func (c *cache) planVolumes(jobNamespace string) {
	for _, sh := range c.shares {
		if sh.Reserved != nil {
			sh.download = sh.downloadVolume(jobNamespace)
			c.volumes = append(c.volumes, sh.download)
		}
	}
	slices.SortFunc(c.users, func(a, b user) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.group, b.group))
	})
	for _, u := range c.users {
		if sh := c.share(u.group); sh != nil {
			v := sh.servingVolume(u.namespace)
			if !slices.ContainsFunc(c.volumes, func(other *volume) bool { return other.claim == v.claim }) {
				c.volumes = append(c.volumes, v)
			}
		}
	}
}

// syncVolume takes one step towards a bound pair. Either stored object may be nil.
func (p *pass) syncVolume(v *volume, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	var stored []client.Object
	spent := false
	if pv != nil {
		stored, spent = append(stored, pv), pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
	}
	if claim != nil {
		stored, spent = append(stored, claim), spent || pv == nil
	}
	hash := v.hash()
	spent = spent || slices.ContainsFunc(stored, func(obj client.Object) bool {
		return obj.GetDeletionTimestamp() != nil || obj.GetAnnotations()[hashAnnotation] != hash
	})

	switch {
	case spent && claim != nil && p.mounted[v.claim]:
		v.usable, v.outdated = true, true
	case spent: // Neither can be edited.
		for _, obj := range stored {
			p.remove(obj)
		}
	case pv == nil:
		p.create(v.key(), v.renderVolume(v.name), func(ctx context.Context) (client.Object, error) { return p.renamed(ctx, v) })
	case claim == nil:
		p.create(v.key(), v.renderClaim(pv.Name), nil)
	default:
		v.usable = true
		p.nudge(pv, claim)
	}
}

// nudge has Kubernetes look at a pending claim again, once for each phase of its volume. Its binder
// races with itself over a claim that names a volume (kubernetes/kubernetes#85659), and the loser
// waits up to 15 seconds for the next resync.
func (p *pass) nudge(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	phase := string(pv.Status.Phase)
	if claim.Status.Phase == corev1.ClaimPending && pv.Status.Phase != corev1.VolumePending && claim.Annotations[nudgeAnnotation] != phase {
		p.patch(claim, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, nudgeAnnotation, phase)))
	}
}

// renamed returns the PersistentVolume under another name, since joined names can collide. It
// returns nil if the one in the way is this very volume.
func (p *pass) renamed(ctx context.Context, v *volume) (client.Object, error) {
	var holder corev1.PersistentVolume
	if err := p.live.Get(ctx, client.ObjectKey{Name: v.name}, &holder); err != nil || volumeKey(holder.Labels[shareLabel], claimOf(&holder)) == v.key() {
		return nil, err
	}
	return v.renderVolume(v.name + "-" + digest.Bytes([]byte(v.key()))[:8]), nil
}
