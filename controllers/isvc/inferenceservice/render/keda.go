package render

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// ScaledObject returns KEDA's autoscaler for the given workload.
func (c *Component) ScaledObject(target autoscalingv2.CrossVersionObjectReference) *kedav1.ScaledObject {
	least := c.LeastReplicas()
	s := &kedav1.ScaledObject{ObjectMeta: c.standardMeta(), Spec: kedav1.ScaledObjectSpec{
		ScaleTargetRef:  &kedav1.ScaleTarget{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name},
		MinReplicaCount: &least,
		MaxReplicaCount: new(max(c.MaxReplicas, least, 1)),
		Advanced:        &kedav1.AdvancedConfig{HorizontalPodAutoscalerConfig: &kedav1.HorizontalPodAutoscalerConfig{Name: engine.KEDAHPAName(c.Meta.Name), Behavior: c.kedaBehavior()}},
	}}
	for _, m := range c.Metrics() {
		switch {
		case m.Type == v1beta1.ResourceMetric && m.Resource != nil:
			s.Spec.Triggers = append(s.Spec.Triggers, resourceTrigger(*m.Resource))
		case m.Type == v1beta1.ExternalMetric && m.External != nil:
			s.Spec.Triggers = append(s.Spec.Triggers, externalTrigger(m.External))
		case m.Type == v1beta1.PodMetric && m.PodMetric != nil:
			s.Spec.Triggers = append(s.Spec.Triggers, c.podTrigger(m.PodMetric))
		}
	}
	if len(s.Spec.Triggers) == 0 {
		s.Spec.Triggers = []kedav1.ScaleTriggers{resourceTrigger(c.simpleMetric())}
	}
	return s
}

// kedaBehavior is the owner's, with the cluster's stabilization windows where it has none.
func (c *Component) kedaBehavior() *autoscalingv2.HorizontalPodAutoscalerBehavior {
	given := ptr.Deref(ptr.Deref(c.AutoScaling, v1beta1.AutoScalingSpec{}).Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	complete := func(rules *autoscalingv2.HPAScalingRules, window *int32) *autoscalingv2.HPAScalingRules {
		completed := ptr.Deref(rules, autoscalingv2.HPAScalingRules{})
		completed.StabilizationWindowSeconds = cmp.Or(completed.StabilizationWindowSeconds, window)
		return &completed
	}
	cfg := c.Resolved.Settings.Autoscaler
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{
		ScaleUp:   complete(given.ScaleUp, cfg.ScaleUpWindow.Count()),
		ScaleDown: complete(given.ScaleDown, cfg.ScaleDownWindow.Count()),
	}
}

func resourceTrigger(m v1beta1.ResourceMetricSource) kedav1.ScaleTriggers {
	target := resourceMetric(m).Resource.Target
	value := string(ptr.Deref(m.Target.AverageValue, ""))
	if target.AverageUtilization != nil {
		value = strconv.Itoa(int(*target.AverageUtilization))
	}
	return kedav1.ScaleTriggers{Type: m.Name, MetricType: target.Type, Metadata: map[string]string{"value": value}}
}

func externalTrigger(m *v1beta1.ExternalMetricSource) kedav1.ScaleTriggers {
	t := kedav1.ScaleTriggers{Type: cmp.Or(m.Metric.Backend, "prometheus"), Metadata: map[string]string{
		"serverAddress": m.Metric.ServerAddress,
		"query":         m.Metric.Query,
		"threshold":     string(ptr.Deref(m.Target.Value, "")),
	}}
	modes := "authModes"
	if t.Type == "graphite" {
		// KEDA requires a window, for which the API has no field.
		t.Metadata["queryTime"], modes = "-1minutes", "authMode"
	} else {
		t.Metadata["namespace"] = m.Metric.Namespace
	}
	if auth := m.Authentication; auth != nil {
		t.Metadata[modes], t.AuthenticationRef = auth.AuthModes, &kedav1.AuthenticationRef{Name: auth.AuthenticationRef.Name}
	}
	return withoutBlanks(t)
}

func (c *Component) podTrigger(m *v1beta1.PodMetricSource) kedav1.ScaleTriggers {
	return withoutBlanks(kedav1.ScaleTriggers{Type: "external", Metadata: map[string]string{
		"metricQuery":       fmt.Sprintf("sum(%s{namespace=%q, deployment=%q})", m.Metric.Query, c.Meta.Namespace, c.WorkloadName()),
		"targetValue":       string(ptr.Deref(m.Target.Value, "")),
		"scalerAddress":     cmp.Or(m.Metric.ServerAddress, c.Resolved.Settings.Collector.ScalerEndpoint),
		"operationOverTime": m.Metric.OperationOverTime,
	}})
}

func withoutBlanks(t kedav1.ScaleTriggers) kedav1.ScaleTriggers {
	maps.DeleteFunc(t.Metadata, func(_, value string) bool { return value == "" })
	return t
}
