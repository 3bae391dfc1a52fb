// Package llmisvc assembles llmisvc-manager from its controller and webhooks.
package llmisvc

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/controllers/llmisvc/admission"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/controllers/llmisvc/llmconfig"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// Manager returns the definition of llmisvc-manager.
func Manager() manager.Definition {
	return manager.Definition{
		Name:    "llmisvc-manager",
		Summary: "Runs LLMInferenceServices, and serves the webhooks for them and their configs",
		// KServe's own, so that the two never reconcile at the same time.
		Lease:          "llminferenceservice-kserve-controller-manager",
		CRDs:           []string{"llminferenceservices", "llminferenceserviceconfigs", "clusterstoragecontainers", "signaturepolicies.berth", "clustersignaturepolicies.berth"},
		ConversionPath: conversion.Path,
		ChildLabel:     serving.LLMChildSelector,
		Cache:          engine.CacheRules(llminferenceservice.Kind),
		Flags:          manager.SidecarFlag,
		Setup:          setup,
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
		Wildcard:       variable("GATEWAY_API_WILDCARD_HOSTNAME", "inference"),
		ProtectPresets: !strings.EqualFold(variable("PREVENT_WELL_KNOWN_CONFIG_DELETION", "true"), "false"),
	}
}

func setup(_ context.Context, mgr *manager.Manager) error {
	opts := Options(os.Getenv)
	mgr.GetWebhookServer().Register(conversion.Path, conversion.Webhook())
	for path, webhook := range admission.Webhooks(mgr.GetClient(), mgr.GetClient(), mgr.Settings, opts) {
		mgr.GetWebhookServer().Register(path, webhook)
	}
	return mgr.Add(ctrlmanager.RunnableFunc(func(ctx context.Context) error {
		start := func() error {
			return mgr.SetupWhileRunning(ctx, func(ctx context.Context, mgr *manager.Manager) error {
				return errors.Join(llminferenceservice.Setup(ctx, mgr, opts), llmconfig.Setup(mgr))
			})
		}
		if mgr.Namespaces.IsLimited() { // A migration is for all namespaces or none.
			return start()
		}
		return conversion.Migrate(ctx, mgr, start)
	}))
}
