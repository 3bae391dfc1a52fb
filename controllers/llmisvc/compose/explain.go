package compose

import (
	"context"
	"slices"
	"strings"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// A Verdict says why a service inherits a config, or does not.
type Verdict struct {
	Name   string
	Chosen bool
	Why    string
}

// Explain returns a verdict on each preset, and then on each of the service's baseRefs.
func (c Composer) Explain(ctx context.Context, svc *v1alpha2.LLMInferenceService) (verdicts []Verdict, _ error) {
	spec, bases, err := c.Inherit(ctx, svc)
	if err != nil {
		return nil, err
	}
	chosen, err := c.presetsFor(ctx, spec)
	if err != nil {
		return nil, err
	}
	for _, p := range Presets {
		verdicts = append(verdicts, Verdict{Name: c.Naming.nameFor(svc, p), Chosen: slices.Contains(chosen, p), Why: "is for " + p.purpose()})
	}
	for _, base := range bases {
		verdicts = append(verdicts, Verdict{Name: base.Name, Chosen: true, Why: "is in baseRefs, from namespace " + base.Namespace})
	}
	return verdicts, nil
}

// purpose puts the rules of presetsFor into words.
func (p Preset) purpose() string {
	switch p {
	case schedulerPreset:
		return "a router.scheduler with no pool.ref"
	case latencyPreset:
		return "a picker whose config has a predicted-latency-producer"
	case tokenizerPreset:
		return "a router.scheduler.tokenizer, or a picker whose config needs one"
	case tracingPreset:
		return "a service with tracing"
	case routePreset:
		return "a router.route with no http.refs"
	}
	workload, shape := "a service with no prefill", "no worker"
	if role, _, _ := strings.Cut(string(p), "-"); role == "prefill" || role == "decode" {
		workload = "the " + role + " pods of a service with prefill"
	}
	if strings.HasSuffix(string(p), "pipeline-parallel") {
		shape = "a worker and parallelism.pipeline"
	} else if strings.HasSuffix(string(p), "data-parallel") {
		shape = "a worker and no parallelism.pipeline"
	}
	return workload + ", given " + shape
}
