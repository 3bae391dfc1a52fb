package rules

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// scaling repeats the CRD's rules, which see each object alone and never their merge.
func scaling(w *v1alpha2.WorkloadSpec, parent *field.Path) (errs field.ErrorList) {
	s, at := w.Scaling, parent.Child("scaling")
	if s == nil {
		return nil
	}
	if w.Replicas != nil {
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, "replicas and scaling exclude each other; remove one"))
	}
	least := ptr.Deref(s.MinReplicas, 1)
	if least > s.MaxReplicas {
		errs = append(errs, field.Invalid(at.Child("minReplicas"), least, "must not exceed maxReplicas"))
	}
	if (s.WVA != nil || s.KEDA != nil) && s.ScaleMetric != nil {
		errs = append(errs, field.Forbidden(at.Child("scaleMetric"), "wva or keda already works out the number of copies; remove one"))
	}
	if compose.ScalesOnQueue(w) {
		errs = append(errs, engine.CheckQueueTarget(s.ScaleTarget, at.Child("scaleTarget"))...)
	}
	if s.KEDA != nil {
		return append(errs, directKEDA(s, least, at)...)
	}
	switch at = at.Child("wva"); {
	case s.WVA == nil && (least == 0 || s.ScaleMetric != nil):
	case actuator(w) == "":
		errs = append(errs, field.Required(at, "give it hpa or keda"))
	case s.WVA.HPA != nil && s.WVA.KEDA != nil:
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, "set exactly one of hpa and keda"))
	case s.WVA.KEDA != nil && least == 0:
		errs = append(errs, field.Forbidden(at.Child("keda"), "would undo every sleep; with minReplicas 0, use hpa or scaleMetric"))
	case s.WVA.KEDA != nil:
		errs = append(errs, keda(s.WVA.KEDA, least, at.Child("keda"))...)
		if ptr.Deref(s.WVA.KEDA.Advanced, v1alpha2.KEDAAdvanced{}).ScalingModifiers != (v1alpha2.KEDAScalingModifiers{}) {
			errs = append(errs, field.Forbidden(at.Child("keda", "advanced", "scalingModifiers"), "the variant autoscaler owns the formula; remove it"))
		}
	}
	return errs
}

func directKEDA(s *v1alpha2.ScalingSpec, least int32, at *field.Path) field.ErrorList {
	errs := keda(&s.KEDA.KEDAScalingSpec, least, at.Child("keda"))
	needsPods := func(t v1alpha2.KEDATrigger) bool { return t.Type == "cpu" || t.Type == "memory" }
	switch {
	case s.WVA != nil:
		errs = append(errs, field.Forbidden(at.Child("keda"), "wva already works out the number of copies; remove one"))
	case len(s.KEDA.Triggers) == 0:
		errs = append(errs, field.Required(at.Child("keda", "triggers"), "give at least one"))
	case least == 0 && !slices.ContainsFunc(s.KEDA.Triggers, func(t v1alpha2.KEDATrigger) bool { return !needsPods(t) }):
		errs = append(errs, field.Invalid(at.Child("minReplicas"), least, "KEDA cannot go to zero on cpu and memory; add another trigger, or set it to 1"))
	}
	return errs
}

func keda(k *v1alpha2.KEDAScalingSpec, least int32, at *field.Path) (errs field.ErrorList) {
	if idle := k.IdleReplicaCount; idle != nil && *idle >= least {
		errs = append(errs, field.Invalid(at.Child("idleReplicaCount"), *idle, "must be below minReplicas"))
	}
	advanced := ptr.Deref(k.Advanced, v1alpha2.KEDAAdvanced{})
	if hpa := advanced.HorizontalPodAutoscalerConfig; hpa != nil && hpa.Name != "" {
		errs = append(errs, field.Forbidden(at.Child("advanced", "horizontalPodAutoscalerConfig", "name"), "it is chosen by the controller; remove it"))
	}
	return errs
}

func actuator(w *v1alpha2.WorkloadSpec) string {
	switch s := w.Scaling; {
	case s == nil || s.WVA == nil:
	case s.WVA.HPA != nil:
		return "hpa"
	case s.WVA.KEDA != nil:
		return "keda"
	}
	return ""
}
