// Package admission has the webhooks of LLMInferenceService and its Config, in both versions.
package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
)

type validator struct {
	client   client.Reader
	dryRun   client.Writer
	settings *settings.Store
	llminferenceservice.Options
}

// Webhooks returns the handler of each path. DryRun has the API server check a service's route, and may be nil.
func Webhooks(cache client.Reader, dryRun client.Writer, store *settings.Store, opts llminferenceservice.Options) map[string]*admission.Webhook {
	v := validator{cache, dryRun, store, opts}
	const prefix = "/validate-serving-kserve-io-"
	return map[string]*admission.Webhook{
		"/mutate-serving-kserve-io-v1alpha2-llminferenceservice": defaulter(),
		"/mutate-serving-kserve-io-v1alpha1-llminferenceservice": defaulter(),

		prefix + "v1alpha2-llminferenceservice":       admit.Validator(v.service),
		prefix + "v1alpha1-llminferenceservice":       admit.Validator(v.olderService),
		prefix + "v1alpha2-llminferenceserviceconfig": v.withDeletion(admit.Validator(v.config)),
		prefix + "v1alpha1-llminferenceserviceconfig": v.withDeletion(admit.Validator(raised[v1alpha1.LLMInferenceServiceConfig](v.config))),
	}
}

func (v validator) service(ctx context.Context, old, svc *v1alpha2.LLMInferenceService) (verdict admit.Verdict, _ error) {
	cfg, err := engine.SettingsWithActivator(ctx, v.client, v.settings)
	if err != nil {
		return verdict, err
	}
	verdict.Errors = slices.Concat(rules.Name(svc.Name), rules.Annotations(svc.Annotations), rules.Service(&svc.Spec, len(svc.Spec.BaseRefs) > 0),
		rules.IngressRefs(&svc.Spec, svc.Namespace), rules.ExtraPaths(&svc.Spec, svc.Namespace))
	if len(verdict.Errors) > 0 {
		return verdict, nil
	}

	// Configs may be applied a moment later, so what is wrong only with them is a warning.
	composer := compose.Composer{Configs: v.client, Naming: v.Presets, Settings: cfg}
	whole, _, err := composer.Inherit(ctx, svc)
	if reason, _ := failure.Describe(err); err != nil && reason != failure.ReconcileFailed {
		verdict.Warnings = []string{err.Error()}
		return verdict, nil
	} else if err != nil {
		return verdict, err
	}
	var before *compose.Spec
	if old != nil {
		before, _, _ = composer.Inherit(ctx, old) // Without its configs there is nothing to compare with.
	}
	if verdict.Warnings, err = v.engineWarnings(ctx, composer, svc, before, whole); err != nil {
		return verdict, err
	}
	verdict.Warnings = slices.Concat(verdict.Warnings, rules.CanaryWarnings(whole, svc.Annotations, cfg), rules.Warnings(whole), rules.RouteWarnings(whole, svc.Labels), rules.ActivatorWarnings(whole, svc.Annotations, cfg))
	if len(svc.Spec.BaseRefs) > 0 {
		for _, fault := range rules.Service(whole, false) {
			verdict.Warnings = append(verdict.Warnings, "with its baseRefs the service is invalid: "+fault.Error())
		}
	}
	if before != nil {
		verdict.Errors = append(rules.Update(before, whole), rules.CanaryUpdate(before, whole)...)
	}
	if fault := composer.CheckOwnTemplates(svc, whole); fault != nil {
		verdict.Errors = append(verdict.Errors, fault)
	}
	if v.dryRun != nil {
		verdict.Errors = append(verdict.Errors, v.tryRoute(ctx, composer, svc)...)
	}
	return verdict, nil
}

// engineWarnings are those that depend on the presets. It also gives whole its engine's profile. Before may be nil.
func (v validator) engineWarnings(ctx context.Context, composer compose.Composer, svc *v1alpha2.LLMInferenceService, before, whole *compose.Spec) ([]string, error) {
	if whole.Engine == "" && whole.Model.LoRA == nil && (before == nil || before.Model.LoRA == nil) {
		return nil, nil
	}
	composed, err := composer.Compose(ctx, svc, false)
	if reason, _ := failure.Describe(err); reason == compose.ReasonNotFound && whole.Engine != "" {
		return []string{err.Error()}, nil
	} else if err != nil {
		return nil, nil //nolint:nilerr // Other checks, or else status, report it.
	}
	whole.EngineProfile = composed.Spec.EngineProfile
	var containers v1alpha1.ClusterStorageContainerList
	err = v.client.List(ctx, &containers, client.UnsafeDisableDeepCopy)
	return rules.AdapterWarnings(before, composed.Spec, containers.Items), err
}

func (v validator) olderService(ctx context.Context, old, svc *v1alpha1.LLMInferenceService) (admit.Verdict, error) {
	verdict, err := raised[v1alpha1.LLMInferenceService](func(ctx context.Context, old, svc *v1alpha2.LLMInferenceService) (admit.Verdict, error) {
		verdict, err := v.service(ctx, old, svc)
		if len(verdict.Errors) == 0 && rules.NamesParentsTwice(&svc.Spec) {
			verdict.Errors = field.ErrorList{rules.ParentsTwice()}
		}
		return verdict, err
	})(ctx, old, svc)
	if svc.Spec.Model.Criticality != nil {
		verdict.Warnings = append(verdict.Warnings, "spec.model.criticality has no effect")
	}
	return verdict, err
}

func (v validator) config(ctx context.Context, old, config *v1alpha2.LLMInferenceServiceConfig) (verdict admit.Verdict, _ error) {
	cfg, err := v.settings.Get(ctx)
	if err != nil {
		return verdict, err
	}
	verdict.Errors = rules.Config(&config.Spec)
	if fault := compose.CheckTemplates(&config.Spec, cfg); fault != nil {
		verdict.Errors = append(verdict.Errors, fault)
	}
	if old != nil && v.isPreset(config.Name) && !equality.Semantic.DeepEqual(old.Spec, config.Spec) {
		verdict.Warnings = append(verdict.Warnings, fmt.Sprintf("%s is a preset, so this changes every service that has its shape; baseRefs would change only some", config.Name))
	}
	return verdict, nil
}

func (v validator) isPreset(name string) bool {
	return slices.ContainsFunc(compose.Presets, func(p compose.Preset) bool { return v.Presets.Current(p) == name })
}

// raised returns a validator for the older version of a kind, from that for the newer one.
func raised[Old, New any](validate func(context.Context, *New, *New) (admit.Verdict, error)) func(context.Context, *Old, *Old) (admit.Verdict, error) {
	return func(ctx context.Context, old, obj *Old) (admit.Verdict, error) {
		var converted [2]*New
		for i, from := range []*Old{old, obj} {
			data, err := json.Marshal(from)
			if err == nil && from != nil {
				if data, err = conversion.Convert(data, v1alpha2.GroupVersion.String()); err == nil {
					err = json.Unmarshal(data, &converted[i])
				}
			}
			if err != nil {
				return admit.Verdict{}, fmt.Errorf("converting to %s: %w", v1alpha2.GroupVersion.Version, err)
			}
		}
		return validate(ctx, converted[0], converted[1])
	}
}
