package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
)

const (
	// ReasonScaling is the reason of the error for an autoscaler that cannot be set up.
	ReasonScaling = "ReconcileScalingError"

	acceleratorLabel = "inference.optimization/acceleratorName"
	// desiredReplicas is the metric in which the variant autoscaler publishes its result.
	desiredReplicas = "wva_desired_replicas"
)

func (w *Workload) scalerMeta(kind string) metav1.ObjectMeta {
	return w.Resolved.meta(w.ScalerName(kind), "workload")
}

// ScalerName returns the name of the workload's "va", "hpa" or "keda".
func (w *Workload) ScalerName(kind string) string {
	return w.Resolved.name("-kserve" + w.suffix() + "-" + kind)
}

// AwakeReplicas is the least number of copies while the workload does not sleep.
func (w *Workload) AwakeReplicas() int32 {
	return max(ptr.Deref(ptr.Deref(w.Spec.Scaling, v1alpha2.ScalingSpec{}).MinReplicas, 1), 1)
}

// UsesKEDA reports whether a ScaledObject scales the workload.
func (w *Workload) UsesKEDA() bool {
	s := w.Spec.Scaling
	return s != nil && (s.KEDA != nil || (s.WVA != nil && s.WVA.KEDA != nil))
}

// variantMeta is that of an autoscaler which asks the variant autoscaler for the workload's best size.
func (w *Workload) variantMeta(kind string) metav1.ObjectMeta {
	meta := w.scalerMeta(kind)
	meta.Labels[acceleratorLabel] = cmp.Or(w.Spec.Labels[acceleratorLabel], "unknown")
	meta.Annotations = map[string]string{"llm-d.ai/managed": "true", "llm-d.ai/model-id": *w.Resolved.Spec.Model.Name}
	if cost := w.Spec.Scaling.WVA.VariantCost; cost != "" {
		meta.Annotations["llm-d.ai/variant-cost"] = cost
	}
	return meta
}

// variantNames returns those under which that size may be published: after the object that the variant autoscaler has read.
func (w *Workload) variantNames(kind string) []string {
	if w.Variants {
		return []string{w.ScalerName("va"), w.ScalerName(kind)}
	}
	return []string{w.ScalerName(kind)}
}

// variantAutoscaling is how older versions of the variant autoscaler are asked.
func (w *Workload) variantAutoscaling(target autoscalingv2.CrossVersionObjectReference) *thirdparty.VariantAutoscaling {
	s := w.Spec.Scaling
	va := &thirdparty.VariantAutoscaling{ObjectMeta: w.variantMeta("va"), Spec: thirdparty.VariantAutoscalingSpec{
		ScaleTargetRef: target, ModelID: *w.Resolved.Spec.Model.Name,
		MinReplicas: w.AwakeReplicas(), MaxReplicas: s.MaxReplicas, VariantCost: s.WVA.VariantCost,
	}}
	va.Annotations = nil
	return va
}

// hpa follows the published size. With an average of 1 for each pod, the metric is the count itself.
func (w *Workload) hpa(target autoscalingv2.CrossVersionObjectReference) *autoscalingv2.HorizontalPodAutoscaler {
	s := w.Spec.Scaling
	series := &metav1.LabelSelector{MatchLabels: map[string]string{"exported_namespace": w.Resolved.Service.Namespace}}
	if variants := w.variantNames("hpa"); len(variants) == 1 {
		series.MatchLabels["variant_name"] = variants[0]
	} else {
		series.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "variant_name", Operator: metav1.LabelSelectorOpIn, Values: variants}}
	}
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: w.variantMeta("hpa"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: target, MinReplicas: new(w.AwakeReplicas()), MaxReplicas: s.MaxReplicas, Behavior: s.WVA.HPA.Behavior,
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricSource{
			Metric: autoscalingv2.MetricIdentifier{Name: desiredReplicas, Selector: series},
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: resource.NewQuantity(1, resource.DecimalSI)},
		}}},
	}}
}

// scaledObject has KEDA follow the owner's triggers, or else the published size.
func (w *Workload) scaledObject(target autoscalingv2.CrossVersionObjectReference) (*kedav1.ScaledObject, error) {
	s := w.Spec.Scaling
	if s.KEDA != nil {
		return w.withTriggers(w.scalerMeta("keda"), target, &s.KEDA.KEDAScalingSpec, asUpstream[[]kedav1.ScaleTriggers](s.KEDA.Triggers)...), nil
	}
	trigger, err := w.variantTrigger()
	return w.withTriggers(w.variantMeta("keda"), target, s.WVA.KEDA, trigger), err
}

func (w *Workload) variantTrigger() (trigger kedav1.ScaleTriggers, _ error) {
	const setting = "autoscaling-wva-controller-config.prometheus"
	prometheus := w.Resolved.Settings.LLM.Autoscaler.Prometheus
	switch {
	case prometheus.URL == "":
		return trigger, failure.Stall(ReasonScaling, "KEDA reads the replica count from Prometheus; set %s.url in the settings", setting)
	case (prometheus.AuthModes == "") != (prometheus.AuthName == ""):
		return trigger, failure.Stall(ReasonScaling, "set both or neither of authModes and triggerAuthName in %s", setting)
	}
	trigger = kedav1.ScaleTriggers{Type: "prometheus", Name: "wva-desired-replicas", Metadata: map[string]string{
		"serverAddress": prometheus.URL, "threshold": "1", "unsafeSsl": strconv.FormatBool(bool(prometheus.SkipVerify)),
		"query": fmt.Sprintf("max(%s{variant_name=~%q,exported_namespace=%q})", desiredReplicas, strings.Join(w.variantNames("keda"), "|"), w.Resolved.Service.Namespace),
	}}
	if prometheus.AuthName != "" {
		trigger.Metadata["authModes"] = prometheus.AuthModes
		trigger.AuthenticationRef = &kedav1.AuthenticationRef{Name: prometheus.AuthName, Kind: prometheus.AuthKind}
	}
	return trigger, nil
}

func (w *Workload) withTriggers(meta metav1.ObjectMeta, target autoscalingv2.CrossVersionObjectReference, keda *v1alpha2.KEDAScalingSpec, triggers ...kedav1.ScaleTriggers) *kedav1.ScaledObject {
	s, advanced := w.Spec.Scaling, asUpstream[*kedav1.AdvancedConfig](keda.Advanced)
	if name := engine.KEDAHPAName(meta.Name); name != "" {
		advanced = cmp.Or(advanced, &kedav1.AdvancedConfig{})
		advanced.HorizontalPodAutoscalerConfig = cmp.Or(advanced.HorizontalPodAutoscalerConfig, &kedav1.HorizontalPodAutoscalerConfig{})
		advanced.HorizontalPodAutoscalerConfig.Name = name
	}
	return &kedav1.ScaledObject{ObjectMeta: meta, Spec: kedav1.ScaledObjectSpec{
		ScaleTargetRef:  &kedav1.ScaleTarget{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name},
		MinReplicaCount: new(ptr.Deref(s.MinReplicas, 1)), MaxReplicaCount: &s.MaxReplicas, Triggers: triggers,
		PollingInterval: keda.PollingInterval, CooldownPeriod: keda.CooldownPeriod, InitialCooldownPeriod: keda.InitialCooldownPeriod,
		IdleReplicaCount: keda.IdleReplicaCount, Fallback: (*kedav1.Fallback)(keda.Fallback), Advanced: advanced,
	}}
}
