// Package isvc assembles isvc-manager from its controllers and webhooks.
package isvc

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferencegraph"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice"
	"github.com/berth-serving/berth/controllers/isvc/pod"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/controllers/isvc/storagecontainer"
	"github.com/berth-serving/berth/controllers/isvc/trainedmodel"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/version"
)

// Manager returns the definition of isvc-manager.
func Manager() manager.Definition {
	return manager.Definition{
		Name:    "isvc-manager",
		Summary: "Runs InferenceServices, InferenceGraphs and TrainedModels, and serves the webhooks for them and their runtimes",
		// KServe's own, so that the two never reconcile at the same time.
		Lease:      "kserve-controller-manager-leader-lock",
		CRDs:       []string{"inferenceservices", "inferencegraphs", "trainedmodels", "servingruntimes", "clusterservingruntimes", "clusterstoragecontainers", "signaturepolicies.berth", "clustersignaturepolicies.berth"},
		ChildLabel: v1beta1.ServiceLabel,
		Cache:      engine.CacheRules(inferenceservice.Kind),
		Flags:      flags,
		Setup:      setup,
	}
}

func flags(set *pflag.FlagSet, in *settings.Installation) {
	manager.SidecarFlag(set, in)
	set.StringVar(&in.RouterImage, "router-image", "ghcr.io/berth-serving/router:"+version.Version, "Default image of a graph's router.")
}

// Webhooks returns the admission webhooks of the manager's own kinds, by path.
func Webhooks(cache client.Reader, store *settings.Store) map[string]*admission.Webhook {
	return map[string]*admission.Webhook{
		"/mutate-serving-kserve-io-v1beta1-inferenceservice":           inferenceservice.Defaulter(cache, store),
		"/validate-serving-kserve-io-v1beta1-inferenceservice":         inferenceservice.Validator(cache, store),
		"/validate-serving-kserve-io-v1alpha1-servingruntime":          servingruntime.Validator[v1alpha1.ServingRuntime](cache, store),
		"/validate-serving-kserve-io-v1alpha1-clusterservingruntime":   servingruntime.Validator[v1alpha1.ClusterServingRuntime](cache, store),
		"/validate-serving-kserve-io-v1alpha1-clusterstoragecontainer": storagecontainer.Validator(),
		"/validate-serving-kserve-io-v1alpha1-inferencegraph":          inferencegraph.Validator(store),
		"/validate-serving-kserve-io-v1alpha1-trainedmodel":            trainedmodel.Validator(),
	}
}

func setup(ctx context.Context, mgr *manager.Manager) error {
	server := mgr.GetWebhookServer()
	server.Register("/mutate-pods", pod.Mutator(mgr))
	server.Register("/mutate-pods-istio", pod.IstioMutator())
	for path, webhook := range Webhooks(mgr.GetCache(), mgr.Settings) {
		server.Register(path, webhook)
	}
	if err := inferenceservice.Setup(ctx, mgr); err != nil {
		return err
	}
	return errors.Join(
		lateController{mgr: mgr, kind: &v1alpha1.InferenceGraph{}, setup: inferencegraph.Setup}.add(ctx),
		lateController{mgr: mgr, kind: &v1alpha1.TrainedModel{}, setup: trainedmodel.Setup, neededBy: trainedmodel.IsHost}.add(ctx),
	)
}
