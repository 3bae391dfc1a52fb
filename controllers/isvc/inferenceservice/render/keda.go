package render

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// ScaledObject returns KEDA's autoscaler for the given workload.
func (c *Component) ScaledObject(target autoscalingv2.CrossVersionObjectReference) *thirdparty.ScaledObject {
	least := ptr.Deref(c.MinReplicas, 1)
	s := &thirdparty.ScaledObject{ObjectMeta: c.standardMeta(), Spec: thirdparty.ScaledObjectSpec{
		ScaleTargetRef:  target,
		MinReplicaCount: least,
		MaxReplicaCount: max(c.MaxReplicas, least, 1),
		Advanced: &v1alpha2.KEDAAdvanced{HorizontalPodAutoscalerConfig: &v1alpha2.KEDAHPAConfig{
			HPAScalingSpec: v1alpha2.HPAScalingSpec{Behavior: c.kedaBehavior()},
		}},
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
		s.Spec.Triggers = []thirdparty.Trigger{resourceTrigger(c.simpleMetric())}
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
	cfg := c.Plan.Settings.Autoscaler
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{
		ScaleUp:   complete(given.ScaleUp, cfg.ScaleUpWindow.Count()),
		ScaleDown: complete(given.ScaleDown, cfg.ScaleDownWindow.Count()),
	}
}

func resourceTrigger(m v1beta1.ResourceMetricSource) thirdparty.Trigger {
	target := resourceMetric(m).Resource.Target
	value := string(ptr.Deref(m.Target.AverageValue, ""))
	if target.AverageUtilization != nil {
		value = strconv.Itoa(int(*target.AverageUtilization))
	}
	return thirdparty.Trigger{Type: m.Name, MetricType: string(target.Type), Metadata: map[string]string{"value": value}}
}

func externalTrigger(m *v1beta1.ExternalMetricSource) thirdparty.Trigger {
	t := thirdparty.Trigger{Type: cmp.Or(m.Metric.Backend, "prometheus"), Metadata: map[string]string{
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
		t.Metadata[modes], t.AuthenticationRef = auth.AuthModes, &thirdparty.TriggerAuthentication{Name: auth.AuthenticationRef.Name}
	}
	return withoutBlanks(t)
}

func (c *Component) podTrigger(m *v1beta1.PodMetricSource) thirdparty.Trigger {
	return withoutBlanks(thirdparty.Trigger{Type: "external", Metadata: map[string]string{
		"metricQuery":       fmt.Sprintf("sum(%s{namespace=%q, deployment=%q})", m.Metric.Query, c.Meta.Namespace, c.WorkloadName()),
		"targetValue":       string(ptr.Deref(m.Target.Value, "")),
		"scalerAddress":     cmp.Or(m.Metric.ServerAddress, c.Plan.Settings.Collector.ScalerEndpoint),
		"operationOverTime": m.Metric.OperationOverTime,
	}})
}

func withoutBlanks(t thirdparty.Trigger) thirdparty.Trigger {
	maps.DeleteFunc(t.Metadata, func(_, value string) bool { return value == "" })
	return t
}
