// Package localmodel assembles localmodel-manager from its controller and webhooks.
package localmodel

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/localmodel/fleet"
	"github.com/berth-serving/berth/controllers/localmodel/validate"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// Manager returns the definition of localmodel-manager.
func Manager() manager.Definition {
	return manager.Definition{
		Name:    "localmodel-manager",
		Summary: "Caches models on the disks of nodes, and serves the webhooks for those caches",
		// KServe's own, so that the two never reconcile at the same time.
		Lease:       "kserve-local-model-manager-leader-lock",
		CRDs:        []string{"localmodelcaches", "localmodelnamespacecaches", "localmodelnodegroups", "localmodelnodes", "clusterstoragecontainers"},
		ClusterWide: true,
		ChildLabel:  modelcache.Label,
		Cache:       fleet.CacheOptions(),
		Setup:       setup,
	}
}

// Webhooks returns the manager's admission webhooks, by path.
func Webhooks(live client.Reader) map[string]*admission.Webhook {
	const prefix = "/validate-serving-kserve-io-v1alpha1-"
	return map[string]*admission.Webhook{
		prefix + "localmodelcache":          validate.Cache[v1alpha1.LocalModelCache](live),
		prefix + "localmodelnamespacecache": validate.Cache[v1alpha1.LocalModelNamespaceCache](live),
		prefix + "localmodelnodegroup":      validate.Group(),
	}
}

func setup(ctx context.Context, mgr *manager.Manager) error {
	for path, webhook := range Webhooks(mgr.GetAPIReader()) {
		mgr.GetWebhookServer().Register(path, webhook)
	}
	return fleet.Setup(ctx, mgr)
}
