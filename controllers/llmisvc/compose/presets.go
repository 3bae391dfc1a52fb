package compose

import (
	"cmp"
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/config/presets"
	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// A Preset is a config that a service inherits because of its shape.
type Preset string

const (
	schedulerPreset Preset = "scheduler"
	latencyPreset   Preset = "scheduler-latency-predictor"
	tokenizerPreset Preset = "tokenizer"
	routePreset     Preset = "router-route"
	tracingPreset   Preset = "tracing"
	enginePrefix    Preset = "engine-"

	pinPrefix = "serving.kserve.io/"
	infix     = "config-llm-"
)

// Presets lists them all, apart from those of engines.
var Presets = []Preset{
	schedulerPreset, latencyPreset, tokenizerPreset, routePreset, tracingPreset,
	"template", "worker-data-parallel", "worker-pipeline-parallel",
	"decode-template", "decode-worker-data-parallel", "decode-worker-pipeline-parallel",
	"prefill-template", "prefill-worker-data-parallel", "prefill-worker-pipeline-parallel",
}

// Naming says what the presets are called.
type Naming struct {
	Prefix string
	// Pin keeps a service on the names that it first used, whatever the prefix becomes.
	Pin bool
}

// IsPreset reports whether name is a preset's under any prefix.
func IsPreset(name string) bool { return strings.Contains(name, infix) }

// Current returns a preset's name under the present prefix.
func (n Naming) Current(p Preset) string { return n.Prefix + infix + string(p) }

func (n Naming) nameFor(svc *v1alpha2.LLMInferenceService, p Preset) string {
	if pinned := svc.Status.Annotations[pinPrefix+infix+string(p)]; n.Pin && pinned != "" && p != routePreset {
		return pinned
	}
	return n.Current(p)
}

// Pins returns a copy of a status's annotations, in which every preset is pinned.
func (n Naming) Pins(annotations map[string]string) map[string]string {
	pins := map[string]string{}
	for _, p := range Presets {
		if n.Pin {
			pins[pinPrefix+infix+string(p)] = n.Current(p)
		}
	}
	maps.Copy(pins, annotations)
	return pins
}

// presetsFor returns the presets of a spec, lowest precedence first.
func (c Composer) presetsFor(ctx context.Context, spec *Spec) (presets []Preset, err error) {
	if s := Scheduler(spec); s != nil && PoolRef(spec) == "" {
		if presets, err = c.schedulerPresets(ctx, s); err != nil {
			return nil, err
		}
	}
	if router := spec.Router; router != nil && router.Route != nil && (router.Route.HTTP == nil || len(router.Route.HTTP.Refs) == 0) {
		presets = append(presets, routePreset)
	}
	if spec.Tracing != nil {
		presets = append(presets, tracingPreset)
	}
	return append(presets, enginePresets(spec)...), nil
}

// enginePresets returns those that give a spec its model server. An engine's own has its profile and
// its plain pod, and any other shape needs one more. The shapes of vLLM keep the names that KServe gave them.
func enginePresets(spec *Spec) []Preset {
	shapes := []Preset{workloadPreset("", &spec.WorkloadSpec)}
	if spec.Prefill != nil {
		shapes = []Preset{workloadPreset("prefill-", spec.Prefill), workloadPreset("decode-", &spec.WorkloadSpec)}
	}
	name := Engine(spec)
	own := enginePrefix + Preset(name)
	switch {
	case strings.TrimSpace(spec.Engine) == "":
		return shapes
	case name == presets.DefaultEngine:
		return append([]Preset{own}, shapes...)
	case shapes[0] == "template":
		return []Preset{own}
	}
	for i := range shapes {
		shapes[i] = own + "-" + shapes[i]
	}
	return append([]Preset{own}, shapes...)
}

// Engine returns the name of a spec's engine as its preset has it, so that llama.cpp is llamacpp.
func Engine(spec *Spec) string {
	return cmp.Or(strings.ToLower(strings.ReplaceAll(strings.TrimSpace(spec.Engine), ".", "")), presets.DefaultEngine)
}

// Profile describes the engine of a spec that is merged with its presets. Do not change it.
func Profile(spec *Spec) *v1alpha2.EngineProfile {
	return cmp.Or(spec.EngineProfile, presets.DefaultProfile())
}

// schedulerPresets adds those that the plugins of the picker's config need, wherever that config is.
func (c Composer) schedulerPresets(ctx context.Context, s *v1alpha2.SchedulerSpec) ([]Preset, error) {
	var text string
	switch config := ptr.Deref(s.Config, v1alpha2.SchedulerConfigSpec{}); {
	case config.Inline != nil:
		text = string(config.Inline.Raw)
	case config.Ref != nil && c.PickerConfig != nil:
		var err error
		if text, err = c.PickerConfig(ctx, config.Ref); failure.IsOutage(err) { // Its name may still be a template.
			return nil, err
		}
	}
	presets, needs := []Preset{schedulerPreset}, picker.NeedsOf(text, podspec.Container(ptr.Deref(s.Template, corev1.PodSpec{}).Containers, "main"))
	if needs.LatencyPredictor {
		presets = append(presets, latencyPreset)
	}
	if needs.Tokenizer || s.Tokenizer != nil {
		presets = append(presets, tokenizerPreset)
	}
	return presets, nil
}

func workloadPreset(role Preset, w *v1alpha2.WorkloadSpec) Preset {
	switch {
	case w.Worker == nil:
		return role + "template"
	case w.Parallelism != nil && w.Parallelism.Pipeline != nil:
		return role + "worker-pipeline-parallel"
	}
	return role + "worker-data-parallel"
}

// Scheduler returns a spec's scheduler, or nil.
func Scheduler(spec *Spec) *v1alpha2.SchedulerSpec {
	if spec.Router == nil {
		return nil
	}
	return spec.Router.Scheduler
}

// PoolRef returns the name of the existing pool that a spec uses, or "".
func PoolRef(spec *Spec) string {
	if s := Scheduler(spec); s != nil && s.Pool != nil && s.Pool.Ref != nil {
		return strings.TrimSpace(s.Pool.Ref.Name)
	}
	return ""
}

// PoolName is the name of the pool that a service makes or uses.
func PoolName(service string, spec *Spec) string {
	return cmp.Or(PoolRef(spec), names.Child(service, "-inference-pool"))
}
