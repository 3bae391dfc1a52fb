// Package compose merges an LLMInferenceService with its presets and configs, and fills in their templates.
package compose

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/zeros"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// Reasons of this package's errors.
const (
	ReasonNotFound = "ConfigNotFound"
	ReasonInvalid  = "CombineBaseError"
)

// MaxBaseRefs bounds the work of one merge.
const MaxBaseRefs = 32

// Spec is the spec of a service, of a config, and of their merge.
type Spec = v1alpha2.LLMInferenceServiceSpec

// A Composer reads configs. It changes none of them, so they may be a cache's own.
type Composer struct {
	Configs  credentials.Getter
	Naming   Naming
	Settings *settings.Settings
	// PickerConfig reads the text that a scheduler's config.ref refers to. It may be nil.
	PickerConfig func(context.Context, *corev1.ConfigMapKeySelector) (string, error)
}

// A Layer is a config that a service inherits.
type Layer struct {
	v1alpha2.AppliedConfig
	Spec *Spec
	// BuiltIn is true for those that Berth's chart ships.
	BuiltIn bool

	// Without names the inherited containers that it leaves out.
	Without []string
	// Cleared are those of its zeros that override something, once it has been merged.
	Cleared serving.Zeros
}

// A Result is a service with all that it inherits.
type Result struct {
	// Spec has no templates left, and a model name.
	Spec *Spec
	// Layers are in order of precedence, lowest first.
	Layers []Layer
	// Own is the service's own spec, over all of Layers.
	Own Layer
	// HasOwnRules is true if the rules of the route come from the service or its baseRefs, and not from a preset.
	HasOwnRules bool
}

// Compose returns the spec that svc stands for. With tls, its servers speak HTTPS.
func (c Composer) Compose(ctx context.Context, svc *v1alpha2.LLMInferenceService, tls bool) (*Result, error) {
	if fault := decode.Fault(svc); fault != nil {
		return nil, failure.Stall(ReasonInvalid, "the stored service cannot be read: %v", fault)
	}
	chosen, bases, err := c.Inherit(ctx, svc)
	if err != nil {
		return nil, err
	}
	result := &Result{HasOwnRules: len(routeSpec(chosen).Rules) > 0, Own: ownLayer(svc)}
	if result.Layers, err = c.findPresets(ctx, svc, chosen); err != nil {
		return nil, err
	}
	result.Layers = append(result.Layers, bases...)
	if result.Spec, err = mergeAll(result.Layers, &result.Own); err != nil {
		return nil, err
	}
	allowForStreams(&chosen.WorkloadSpec, &result.Spec.WorkloadSpec)
	allowForStreams(chosen.Prefill, result.Spec.Prefill)
	if err := expand(result.Spec, newValues(svc, chosen, c.Settings, tls), result.Own.Spec.Model.Name != nil); err != nil {
		return nil, failure.Stall(ReasonInvalid, "%v", err)
	}
	return result, nil
}

// allowForStreams gives pods that scale on their queue time to finish, unless the owner has chosen a grace period.
// Templates see chosen, and work out the server's own timeout from it. Both may be nil.
func allowForStreams(chosen, merged *v1alpha2.WorkloadSpec) {
	if chosen == nil || !ScalesOnQueue(chosen) {
		return
	}
	for given, pod := range map[**corev1.PodSpec]*corev1.PodSpec{&chosen.Template: merged.Template, &chosen.Worker: merged.Worker} {
		if pod != nil && (*given == nil || (*given).TerminationGracePeriodSeconds == nil) {
			*given = cmp.Or(*given, &corev1.PodSpec{})
			(*given).TerminationGracePeriodSeconds, pod.TerminationGracePeriodSeconds = new(int64(engine.StreamGrace)), new(int64(engine.StreamGrace))
		}
	}
}

// ScalesOnQueue reports whether the manager sets a workload's count, by its engines' load.
func ScalesOnQueue(w *v1alpha2.WorkloadSpec) bool {
	return w.Scaling != nil && ptr.Deref(w.Scaling.ScaleMetric, "") == serving.Queue
}

func (c Composer) findPresets(ctx context.Context, svc *v1alpha2.LLMInferenceService, chosen *Spec) (layers []Layer, _ error) {
	presets, err := c.presetsFor(ctx, chosen)
	for _, preset := range presets {
		layer, err := c.find(ctx, svc.Namespace, c.Naming.nameFor(svc, preset), "Preset")
		// KServe's presets have no tokenizer, and a service that did not ask for one has run without.
		if reason, _ := failure.Describe(err); reason == ReasonNotFound && preset == tokenizerPreset && Scheduler(chosen).Tokenizer == nil {
			continue
		} else if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	return layers, err
}

// ownLayer leaves out a model name that is the service's own. Admission fills that in, so it must not override a config's.
func ownLayer(svc *v1alpha2.LLMInferenceService) Layer {
	spec := svc.Spec
	if name := strings.TrimSpace(ptr.Deref(spec.Model.Name, "")); name == svc.Name || name == "" {
		spec.Model.Name = nil
	}
	return Layer{Spec: &spec, Without: Without(svc)}
}

// Inherit merges svc with its baseRefs alone. That decides which presets it gets, and is what templates see.
func (c Composer) Inherit(ctx context.Context, svc *v1alpha2.LLMInferenceService) (_ *Spec, bases []Layer, err error) {
	if len(svc.Spec.BaseRefs) > MaxBaseRefs {
		return nil, nil, failure.Stall(ReasonInvalid, "spec.baseRefs may have at most %d entries", MaxBaseRefs)
	}
	for _, ref := range svc.Spec.BaseRefs {
		layer, err := c.find(ctx, svc.Namespace, strings.TrimSpace(ref.Name), "UserRef")
		if err != nil {
			return nil, nil, err
		}
		bases = append(bases, layer)
	}
	merged, err := mergeAll(bases, new(ownLayer(svc)))
	return merged, bases, err
}

// find looks in the service's namespace, and then in the manager's.
func (c Composer) find(ctx context.Context, namespace, name, source string) (Layer, error) {
	system := c.Settings.Installation.Namespace
	places := slices.Compact([]string{namespace, system})
	for _, place := range places {
		config := &v1alpha2.LLMInferenceServiceConfig{}
		err := c.Configs.Get(ctx, client.ObjectKey{Namespace: place, Name: name}, config, client.UnsafeDisableDeepCopy)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return Layer{}, err
		}
		if fault := decode.Fault(config); fault != nil {
			return Layer{}, failure.Stall(ReasonInvalid, "fix LLMInferenceServiceConfig %s/%s: %v", place, name, fault)
		}
		return Layer{
			AppliedConfig: v1alpha2.AppliedConfig{Name: name, Namespace: place, Source: source},
			Spec:          &config.Spec,
			BuiltIn:       place == system && config.Labels[serving.BuiltInLabel] == name,
			Without:       Without(config),
		}, nil
	}
	remedy := "create it, or correct spec.baseRefs"
	if strings.Contains(name, infix+string(enginePrefix)) {
		remedy = "spec.engine needs it; the chart has vllm in every shape, and sglang and llamacpp with neither worker nor prefill"
	} else if source == "Preset" {
		remedy = "it is a preset, which the llmisvc-manager chart installs"
	}
	return Layer{}, failure.Stall(ReasonNotFound, "there is no LLMInferenceServiceConfig %q in namespace %s; %s", name, strings.Join(places, " or "), remedy)
}

// Without returns the containers that a service or a config leaves out of what it inherits.
func Without(obj client.Object) []string {
	return strings.Fields(strings.ReplaceAll(obj.GetAnnotations()[v1alpha2.WithoutContainersAnnotation], ",", " "))
}

// mergeAll also sets each layer's Cleared.
func mergeAll(layers []Layer, own *Layer) (*Spec, error) {
	merged, size := &Spec{}, decode.Size{}
	for i := range len(layers) + 1 {
		layer := own
		if i < len(layers) {
			layer = &layers[i]
		}
		removeContainers(merged, layer.Without)
		var err error
		if merged, err = Merge(merged, layer.Spec); err == nil {
			layer.Cleared = zeros.Clear(merged, layer.Spec.Zeros)
			// Each merge goes through all that is inherited so far, so each counts.
			if fault := size.Add(merged); fault != nil {
				err = fault
			}
		}
		if err != nil {
			what := "the service"
			if layer.Name != "" {
				what = "LLMInferenceServiceConfig " + layer.Name
			}
			return nil, failure.Stall(ReasonInvalid, "%s does not merge with what it inherits: %v", what, err)
		}
	}
	return merged, nil
}
