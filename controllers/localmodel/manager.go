// Package localmodel assembles localmodel-manager from its controller and webhooks.
package localmodel

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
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
		Scheme:      runtime.NewSchemeBuilder(corev1.AddToScheme, batchv1.AddToScheme, v1alpha1.AddToScheme, v1alpha2.AddToScheme, v1beta1.AddToScheme),
		ChildLabel:  modelcache.Label,
		Cache:       fleet.CacheOptions(),
		Setup:       setup,
	}
}

func setup(ctx context.Context, mgr *manager.Manager) error {
	const prefix = "/validate-serving-kserve-io-v1alpha1-"
	live, server := mgr.GetAPIReader(), mgr.GetWebhookServer()
	server.Register(prefix+"localmodelcache", validate.Cache[v1alpha1.LocalModelCache](live))
	server.Register(prefix+"localmodelnamespacecache", validate.Cache[v1alpha1.LocalModelNamespaceCache](live))
	server.Register(prefix+"localmodelnodegroup", validate.Group())
	return fleet.Setup(ctx, mgr)
}
