package fleet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// kserveFinalizers are on caches that KServe has seen. Berth adds no finalizer, so that a cache or its
// namespace can be deleted while Berth is down. It finds the leftovers later by their label.
var kserveFinalizers = []string{"localmodel.kserve.io/finalizer", "localmodelnamespacecache.kserve.io/finalizer"}

// finalize does the clean-up that KServe's finalizers wait for, and removes them.
func (r *reconciler) finalize(p *pass) {
	for _, c := range p.leaving {
		rest := slices.DeleteFunc(slices.Clone(c.GetFinalizers()), func(f string) bool { return slices.Contains(kserveFinalizers, f) })
		if len(rest) == len(c.GetFinalizers()) {
			continue
		}
		p.run(func(ctx context.Context) error {
			if err := p.removeKServeVolumes(ctx, c); err != nil {
				return err
			}
			update := r.statuses.Begin(c.Object)
			defer update.Settle(ctx)
			return update.Finalizers(ctx, rest)
		})
	}
}

// removeKServeVolumes deletes the volumes of a namespace cache, which have neither owner nor label.
func (p *pass) removeKServeVolumes(ctx context.Context, c modelcache.Cache) error {
	namespace := c.GetNamespace()
	for _, group := range c.Spec.NodeGroups {
		base := c.GetName() + "-" + group
		download := base + "-" + namespace + "-download"
		if namespace == "" || len(validation.IsDNS1123Subdomain(download)) > 0 {
			continue
		}
		for name, claim := range map[string]client.ObjectKey{
			download:               {Namespace: p.cfg.LocalModel.JobNamespace, Name: download},
			base + "-" + namespace: {Namespace: namespace, Name: base},
		} {
			if err := p.removeKServeVolume(ctx, name, claim); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// removeKServeVolume checks more than the volume's name, because a tenant could choose a cache's name to
// match another volume.
func (p *pass) removeKServeVolume(ctx context.Context, name string, claim client.ObjectKey) error {
	var pv corev1.PersistentVolume
	if err := p.live.Get(ctx, client.ObjectKey{Name: name}, &pv); err != nil {
		return err
	}
	if claimOf(&pv) != claim || len(pv.Labels) > 0 || len(pv.OwnerReferences) > 0 || (pv.Spec.Local == nil && pv.Spec.HostPath == nil) {
		return nil
	}
	err := p.client.Delete(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return p.client.Delete(ctx, &pv)
}
