package render

import (
	"cmp"
	"fmt"
	"strconv"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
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

// VariantAutoscaling asks for the workload's best size to be published.
func (w *Workload) VariantAutoscaling(target autoscalingv2.CrossVersionObjectReference) *thirdparty.VariantAutoscaling {
	s := w.Spec.Scaling
	va := &thirdparty.VariantAutoscaling{ObjectMeta: w.scalerMeta("va"), Spec: thirdparty.VariantAutoscalingSpec{
		ScaleTargetRef: target, ModelID: *w.Resolved.Spec.Model.Name,
		MinReplicas: w.AwakeReplicas(), MaxReplicas: s.MaxReplicas, VariantCost: s.WVA.VariantCost,
	}}
	va.Labels[acceleratorLabel] = cmp.Or(w.Spec.Labels[acceleratorLabel], "unknown")
	return va
}

// HPA follows that size. With an average of 1 for each pod, the metric is the count itself.
func (w *Workload) HPA(target autoscalingv2.CrossVersionObjectReference) *autoscalingv2.HorizontalPodAutoscaler {
	s := w.Spec.Scaling
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: w.scalerMeta("hpa"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: target, MinReplicas: new(w.AwakeReplicas()), MaxReplicas: s.MaxReplicas, Behavior: s.WVA.HPA.Behavior,
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricSource{
			Metric: autoscalingv2.MetricIdentifier{Name: desiredReplicas, Selector: &metav1.LabelSelector{
				MatchLabels: map[string]string{"variant_name": w.ScalerName("va"), "exported_namespace": w.Resolved.Service.Namespace},
			}},
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: resource.NewQuantity(1, resource.DecimalSI)},
		}}},
	}}
}

// ScaledObject has KEDA follow that size.
func (w *Workload) ScaledObject(target autoscalingv2.CrossVersionObjectReference) (*kedav1.ScaledObject, error) {
	const setting = "autoscaling-wva-controller-config.prometheus"
	s, keda, prometheus := w.Spec.Scaling, w.Spec.Scaling.WVA.KEDA, w.Resolved.Settings.LLM.Autoscaler.Prometheus
	switch {
	case prometheus.URL == "":
		return nil, failure.Stall(ReasonScaling, "KEDA reads the replica count from Prometheus; set %s.url in the settings", setting)
	case (prometheus.AuthModes == "") != (prometheus.AuthName == ""):
		return nil, failure.Stall(ReasonScaling, "set both or neither of authModes and triggerAuthName in %s", setting)
	}
	trigger := kedav1.ScaleTriggers{Type: "prometheus", Name: "wva-desired-replicas", Metadata: map[string]string{
		"serverAddress": prometheus.URL, "threshold": "1", "unsafeSsl": strconv.FormatBool(bool(prometheus.SkipVerify)),
		"query": fmt.Sprintf("%s{variant_name=%q,exported_namespace=%q}", desiredReplicas, w.ScalerName("va"), w.Resolved.Service.Namespace),
	}}
	if prometheus.AuthName != "" {
		trigger.Metadata["authModes"] = prometheus.AuthModes
		trigger.AuthenticationRef = &kedav1.AuthenticationRef{Name: prometheus.AuthName, Kind: prometheus.AuthKind}
	}
	return &kedav1.ScaledObject{ObjectMeta: w.scalerMeta("keda"), Spec: kedav1.ScaledObjectSpec{
		ScaleTargetRef:  &kedav1.ScaleTarget{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name},
		MinReplicaCount: new(ptr.Deref(s.MinReplicas, 1)), MaxReplicaCount: &s.MaxReplicas, Triggers: []kedav1.ScaleTriggers{trigger},
		PollingInterval: keda.PollingInterval, CooldownPeriod: keda.CooldownPeriod, InitialCooldownPeriod: keda.InitialCooldownPeriod,
		IdleReplicaCount: keda.IdleReplicaCount, Fallback: (*kedav1.Fallback)(keda.Fallback), Advanced: asUpstream[*kedav1.AdvancedConfig](keda.Advanced),
	}}, nil
}
