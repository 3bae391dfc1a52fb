// Package isvc assembles isvc-manager from its controllers and webhooks.
package isvc

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferencegraph"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice"
	"github.com/berth-serving/berth/controllers/isvc/pod"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/controllers/isvc/storagecontainer"
	"github.com/berth-serving/berth/controllers/isvc/trainedmodel"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/version"
)

// Manager returns the definition of isvc-manager.
func Manager() manager.Definition {
	return manager.Definition{
		Name:    "isvc-manager",
		Summary: "Runs InferenceServices, InferenceGraphs and TrainedModels, and serves the webhooks for them and their runtimes",
		// KServe's own, so that the two never reconcile at the same time.
		Lease: "kserve-controller-manager-leader-lock",
		CRDs:  []string{"inferenceservices", "inferencegraphs", "trainedmodels", "servingruntimes", "clusterservingruntimes", "clusterstoragecontainers"},
		Scheme: runtime.NewSchemeBuilder(
			corev1.AddToScheme, appsv1.AddToScheme, autoscalingv2.AddToScheme, networkingv1.AddToScheme, discoveryv1.AddToScheme,
			gatewayv1.Install, thirdparty.AddToScheme, v1alpha1.AddToScheme, v1beta1.AddToScheme,
		),
		ChildLabel: v1beta1.ServiceLabel,
		Cache:      map[client.Object]cache.ByObject{&corev1.Pod{}: {Transform: podhealth.Strip}, &discoveryv1.EndpointSlice{}: activation.CacheRule()},
		Flags:      flags,
		Setup:      setup,
	}
}

func flags(set *pflag.FlagSet, in *settings.Installation) {
	set.StringVar(&in.SidecarImage, "sidecar-image", "ghcr.io/berth-serving/sidecar:"+version.Version,
		"Default image of the container that logs, batches and loads models.")
	set.StringVar(&in.RouterImage, "router-image", "ghcr.io/berth-serving/router:"+version.Version, "Default image of a graph's router.")
}

func setup(ctx context.Context, mgr *manager.Manager) error {
	for path, webhook := range map[string]http.Handler{
		"/mutate-pods":       pod.Mutator(mgr),
		"/mutate-pods-istio": pod.IstioMutator(),
		"/mutate-serving-kserve-io-v1beta1-inferenceservice":           inferenceservice.Defaulter(mgr.Settings),
		"/validate-serving-kserve-io-v1beta1-inferenceservice":         inferenceservice.Validator(mgr.GetCache(), mgr.Settings),
		"/validate-serving-kserve-io-v1alpha1-servingruntime":          servingruntime.Validator[v1alpha1.ServingRuntime](mgr.GetCache(), mgr.Settings),
		"/validate-serving-kserve-io-v1alpha1-clusterservingruntime":   servingruntime.Validator[v1alpha1.ClusterServingRuntime](mgr.GetCache(), mgr.Settings),
		"/validate-serving-kserve-io-v1alpha1-clusterstoragecontainer": storagecontainer.Validator(),
		"/validate-serving-kserve-io-v1alpha1-inferencegraph":          inferencegraph.Validator(mgr.Settings),
		"/validate-serving-kserve-io-v1alpha1-trainedmodel":            trainedmodel.Validator(),
	} {
		mgr.GetWebhookServer().Register(path, webhook)
	}
	if err := inferenceservice.Setup(ctx, mgr); err != nil {
		return err
	}
	return errors.Join(
		lateController{mgr: mgr, kind: &v1alpha1.InferenceGraph{}, setup: inferencegraph.Setup}.add(ctx),
		lateController{mgr: mgr, kind: &v1alpha1.TrainedModel{}, setup: trainedmodel.Setup, neededBy: trainedmodel.IsHost}.add(ctx),
	)
}
