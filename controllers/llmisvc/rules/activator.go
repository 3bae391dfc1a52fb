package rules

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/settings"
)

var annotationsPath = field.NewPath("metadata", "annotations")

// ActivatorRequest returns what a service asks of the activator. TLS is whether its pods speak HTTPS.
func ActivatorRequest(spec *compose.Spec, annotations map[string]string, tls bool) activation.Request {
	w := requestOf(&spec.WorkloadSpec)
	switch {
	case (spec.Worker != nil || spec.Prefill != nil) && (w.Scales() || requestOf(cmp.Or(spec.Prefill, &spec.WorkloadSpec)).Scales()):
		w.Obstacle = "the activator serves only a model with neither worker nor prefill"
	case compose.Scheduler(spec) != nil:
		w.Obstacle = "the scheduler sends requests past the activator"
	case tls:
		w.Obstacle = "the activator cannot read the requests of pods that speak TLS"
	}
	return w.Annotated(func(key string) string { return annotations[key] })
}

func requestOf(workload *v1alpha2.WorkloadSpec) (w activation.Request) {
	s := workload.Scaling
	if s == nil {
		return w
	}
	w.Min = ptr.Deref(s.MinReplicas, 1)
	if w.Sleeps = w.Min == 0; s.WVA == nil && s.KEDA == nil && !compose.ScalesOnQueue(workload) {
		w.Metric, w.Max, w.PerPod = ptr.Deref(s.ScaleMetric, serving.Concurrency), s.MaxReplicas, ptr.Deref(s.ScaleTarget, 0)
	}
	return w
}

// Annotations checks the annotations of a service.
func Annotations(annotations map[string]string) field.ErrorList {
	_, errs := DevicesOf(annotations)
	for _, key := range append([]string{v1beta1.CanaryDeadlineAnnotation}, activation.Annotations...) {
		if value := annotations[key]; value != "" {
			if remedy := activation.CheckAnnotation(key, value); remedy != "" {
				errs = append(errs, field.Invalid(annotationsPath.Key(key), value, remedy))
			}
		}
	}
	return errs
}

// ActivatorWarnings lists what needs the activator and will not get it, in a service that is merged with its baseRefs.
func ActivatorWarnings(spec *compose.Spec, annotations map[string]string, cfg *settings.Settings) (warnings []string) {
	whole := ActivatorRequest(spec, annotations, bool(cfg.Ingress.LLMTLS))
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, at *field.Path) {
		request := requestOf(w)
		if why := whole.Unmet(cfg.Installation.Activator); request.Scales() && why != "" {
			warnings = append(warnings, fmt.Sprintf("%s neither goes to zero nor follows requests, since %s", at.Child("scaling"), why))
		}
		if w.Scaling != nil && w.Scaling.ScaleTarget != nil && request.Metric == "" && !compose.ScalesOnQueue(w) {
			warnings = append(warnings, fmt.Sprintf("%s has no effect beside wva or keda", at.Child("scaling", "scaleTarget")))
		}
	})
	if annotations[serving.IdleTimeoutAnnotation] != "" && !whole.Sleeps {
		warnings = append(warnings, fmt.Sprintf("%s has no effect unless spec.scaling.minReplicas is 0", annotationsPath.Key(serving.IdleTimeoutAnnotation)))
	}
	return warnings
}
