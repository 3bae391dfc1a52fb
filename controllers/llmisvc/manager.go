// Package llmisvc assembles llmisvc-manager from its controller and webhooks.
package llmisvc

import (
	"cmp"
	"context"
	"os"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/admission"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// Manager returns the definition of llmisvc-manager.
func Manager() manager.Definition {
	return manager.Definition{
		Name:    "llmisvc-manager",
		Summary: "Runs LLMInferenceServices, and serves the webhooks for them and their configs",
		// KServe's own, so that the two never reconcile at the same time.
		Lease:          "llminferenceservice-kserve-controller-manager",
		CRDs:           []string{"llminferenceservices", "llminferenceserviceconfigs", "clusterstoragecontainers"},
		ConversionPath: conversion.Path,
		Scheme: runtime.NewSchemeBuilder(
			corev1.AddToScheme, appsv1.AddToScheme, autoscalingv2.AddToScheme, networkingv1.AddToScheme, discoveryv1.AddToScheme, rbacv1.AddToScheme,
			admissionv1.AddToScheme, apiextensionsv1.AddToScheme, gatewayv1.Install, thirdparty.AddToScheme, v1alpha1.AddToScheme, v1alpha2.AddToScheme,
		),
		ChildLabel: serving.LLMChildSelector,
		Cache:      map[client.Object]cache.ByObject{&corev1.Pod{}: {Transform: podhealth.Strip}, &discoveryv1.EndpointSlice{}: activation.CacheRule()},
		Setup:      setup,
	}
}

// Options are read from the variables that KServe has.
func Options(getenv func(string) string) llminferenceservice.Options {
	variable := func(name, fallback string) string { return cmp.Or(strings.TrimSpace(getenv(name)), fallback) }
	return llminferenceservice.Options{
		Presets: compose.Naming{
			Prefix: variable("LLM_INFERENCE_SERVICE_CONFIG_PREFIX", "kserve-"),
			Pin:    !strings.EqualFold(variable("LLM_INFERENCE_SERVICE_VERSIONED_CONFIG", "true"), "false"),
		},
		Wildcard: variable("GATEWAY_API_WILDCARD_HOSTNAME", "inference"),
	}
}

func setup(_ context.Context, mgr *manager.Manager) error {
	opts := Options(os.Getenv)
	mgr.GetWebhookServer().Register(conversion.Path, conversion.Webhook())
	for path, webhook := range admission.Webhooks(mgr.GetClient(), mgr.Settings, opts.Presets) {
		mgr.GetWebhookServer().Register(path, webhook)
	}
	return mgr.Add(ctrlmanager.RunnableFunc(func(ctx context.Context) error {
		start := func() error {
			return mgr.SetupWhileRunning(ctx, func(ctx context.Context, mgr *manager.Manager) error {
				return llminferenceservice.Setup(ctx, mgr, opts)
			})
		}
		if mgr.Namespaces.IsLimited() { // A migration is for all namespaces or none.
			return start()
		}
		return conversion.Migrate(ctx, mgr, start)
	}))
}
