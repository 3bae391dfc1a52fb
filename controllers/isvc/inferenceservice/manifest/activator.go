package manifest

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// ActivatorRequest returns what the part asks of the activator in Standard mode. Headless is whether its Service is.
func (p Part) ActivatorRequest(headless bool) (w activation.Request) {
	class := p.Class()
	if class == v1beta1.AutoscalerHPA || class == v1beta1.AutoscalerKEDA {
		w.Min = p.LeastReplicas()
		w.Sleeps = w.Min == 0
	}
	if metric := ptr.Deref(p.ScaleMetric, ""); class == v1beta1.AutoscalerHPA && slices.Contains(requestMetrics, metric) && len(p.Metrics()) == 0 {
		w.Metric, w.Max = serving.RequestMetric(metric), p.MaxReplicas
		if w.PerPod = ptr.Deref(p.ScaleTarget, 0); p.ScaleTarget == nil && metric == v1beta1.MetricConcurrency {
			w.PerPod = int32(min(ptr.Deref(p.ContainerConcurrency, 0), 1<<30))
		}
	}
	switch {
	case p.standalone:
		w.Obstacle = "the activator serves no graph"
	case headless:
		w.Obstacle = activation.Headless
	}
	return w.Annotated(p.Annotation)
}

// unmet says why the activator would not serve the part, or returns nothing.
func (c *checker) unmet(p Part) string {
	return p.ActivatorRequest(bool(c.settings.Service.Headless)).Unmet(c.settings.Installation.Activator)
}

func (c *checker) warnOfIdleActivator(p Part) {
	if why := c.whyAwake(p); why != "" && p.Annotations[serving.IdleTimeoutAnnotation] != "" {
		c.warn(p.Path().Child("annotations").Key(serving.IdleTimeoutAnnotation), "has no effect: %s", why)
	}
}

// whyAwake says why none of the parts goes to sleep, or returns nothing.
func (c *checker) whyAwake(parts ...Part) string {
	switch {
	case c.mode != v1beta1.Standard:
		return forStandard
	case !slices.ContainsFunc(parts, func(p Part) bool { return p.ActivatorRequest(false).Sleeps }):
		return "set minReplicas to 0"
	}
	return ""
}
