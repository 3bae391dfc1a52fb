package manifest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/judge"
)

var (
	classes         = []v1beta1.AutoscalerClass{v1beta1.AutoscalerHPA, v1beta1.AutoscalerKEDA, v1beta1.AutoscalerExternal, v1beta1.AutoscalerNone}
	resourceMetrics = []v1beta1.ScaleMetric{v1beta1.MetricCPU, v1beta1.MetricMemory}
	requestMetrics  = []v1beta1.ScaleMetric{v1beta1.MetricConcurrency, v1beta1.MetricRPS}
)

func (c *checker) checkScaling(p Part) {
	c.checkCounts(p)
	c.Errors = append(c.Errors, judge.Validate(p.Rollout, p.Path().Child("rollout"))...)
	switch class := p.Class(); {
	case c.mode != v1beta1.Standard:
		c.checkKnativeScaling(p)
	case class == v1beta1.AutoscalerHPA:
		c.checkHPA(p, p.Annotation(serving.AutoscalerClassAnnotation) != "")
	case class == v1beta1.AutoscalerKEDA:
		c.checkKEDA(p)
	}
}

func (c *checker) checkCounts(p Part) {
	at, least := p.Path(), ptr.Deref(p.MinReplicas, 1)
	notNegative := func(name string, n int64) {
		if n < 0 {
			c.refuse(field.Invalid(at.Child(name), n, "must not be negative"))
		}
	}
	notNegative("minReplicas", int64(least))
	notNegative("maxReplicas", int64(p.MaxReplicas))
	notNegative("containerConcurrency", ptr.Deref(p.ContainerConcurrency, 0))
	notNegative("timeout", ptr.Deref(p.TimeoutSeconds, 0))
	if p.MaxReplicas > 0 && least > p.MaxReplicas {
		c.refuse(field.Invalid(at.Child("minReplicas"), least, fmt.Sprintf("must not exceed maxReplicas, which is %d", p.MaxReplicas)))
	}
	if percent := ptr.Deref(p.CanaryTrafficPercent, 0); percent < 0 || percent > 100 {
		c.refuse(field.Invalid(at.Child("canaryTrafficPercent"), percent, "must be from 0 to 100"))
	}
}

// checkHPA leaves a metric of requests to the activator, unless the owner asked for an HPA by name.
func (c *checker) checkHPA(p Part, explicit bool) {
	at := p.Path()
	switch metric := ptr.Deref(p.ScaleMetric, v1beta1.MetricCPU); {
	case slices.Contains(resourceMetrics, metric):
		if target := ptr.Deref(p.ScaleTarget, 1); target < 1 || (explicit && target > 100) {
			c.refuse(field.Invalid(at.Child("scaleTarget"), target, "must be a percentage from 1 to 100"))
		}
	case explicit:
		c.refuse(field.NotSupported(at.Child("scaleMetric"), metric, resourceMetrics))
	case metric == v1beta1.MetricQueue:
		c.checkQueue(p)
	case ptr.Deref(p.ScaleTarget, 1) < 1:
		c.refuse(field.Invalid(at.Child("scaleTarget"), *p.ScaleTarget, "must be at least 1"))
	case c.unmet(p) != "":
		c.warn(at.Child("scaleMetric"), "%s has no effect, nor has its scaleTarget, and the HPA scales on cpu: %s", metric, c.unmet(p))
	case p.MaxReplicas == 0 && len(p.Metrics()) == 0:
		c.warn(at.Child("scaleMetric"), "%s adds no pod until you set maxReplicas, which has no default in Standard mode", metric)
	}
	for i, m := range p.Metrics() {
		at := at.Child("autoScaling", "metrics").Index(i)
		switch {
		case m.Type == v1beta1.ResourceMetric:
			c.checkResourceMetric(m.Resource, at.Child("resource"))
		case explicit:
			c.refuse(field.Invalid(at.Child("type"), m.Type, "needs the autoscalerClass keda; an HPA takes only Resource"))
		default:
			c.warn(at, "has no effect without the autoscalerClass keda")
		}
	}
}

func (c *checker) checkQueue(p Part) {
	c.Errors = append(c.Errors, engine.CheckQueueTarget(p.ScaleTarget, p.Path().Child("scaleTarget"))...)
	if p.MaxReplicas == 0 && p.ScalesOnQueue() {
		c.warn(p.Path().Child("scaleMetric"), "queue adds no pod until you set maxReplicas, which has no default in Standard mode")
	}
}

// ScalesOnQueue reports whether the manager sets the part's count in Standard mode, by its engines' load.
func (p Part) ScalesOnQueue() bool {
	return p.Class() == v1beta1.AutoscalerHPA && ptr.Deref(p.ScaleMetric, "") == v1beta1.MetricQueue && len(p.Metrics()) == 0 && !p.standalone
}

// Metrics returns autoScaling.metrics.
func (p Part) Metrics() []v1beta1.MetricSpec {
	if p.AutoScaling == nil {
		return nil
	}
	return p.AutoScaling.Metrics
}

func (c *checker) checkResourceMetric(m *v1beta1.ResourceMetricSource, at *field.Path) {
	if m == nil {
		c.refuse(field.Required(at, "a metric of type Resource needs it"))
		return
	}
	target, at := m.Target, at.Child("target")
	switch target.Type {
	case v1beta1.ValueTarget:
		c.refuse(field.NotSupported(at.Child("type"), target.Type, []v1beta1.MetricTargetType{v1beta1.UtilizationTarget, v1beta1.AverageValueTarget}))
	case v1beta1.AverageValueTarget:
		if target.AverageValue == nil {
			c.refuse(field.Required(at.Child("averageValue"), "a target of type AverageValue needs it"))
		} else if q, err := target.AverageValue.Quantity(); err != nil || (m.Name == "memory" && q.Cmp(resource.MustParse("1Mi")) < 0) {
			c.refuse(field.Invalid(at.Child("averageValue"), *target.AverageValue, "must be a quantity, for memory at least 1Mi"))
		}
	default:
		if percent := ptr.Deref(target.AverageUtilization, 1); percent < 1 {
			c.refuse(field.Invalid(at.Child("averageUtilization"), percent, "must be a percentage of at least 1"))
		}
	}
}

// LeastReplicas is minReplicas, except that KEDA takes no workload to zero on cpu and memory alone.
func (p Part) LeastReplicas() int32 {
	least := ptr.Deref(p.MinReplicas, 1)
	if p.Class() == v1beta1.AutoscalerKEDA && !slices.ContainsFunc(p.Metrics(), func(m v1beta1.MetricSpec) bool { return m.Type != v1beta1.ResourceMetric }) {
		return max(least, 1)
	}
	return least
}

func (c *checker) checkKEDA(p Part) {
	if p.LeastReplicas() > ptr.Deref(p.MinReplicas, 1) {
		c.warn(p.Path().Child("minReplicas"), "has no effect: one pod stays, since KEDA cannot go to zero on cpu and memory; add another metric, or use the class hpa with the activator")
	}
	if p.ScaleMetric != nil {
		c.refuse(field.Forbidden(p.Path().Child("scaleMetric"), "KEDA takes its metrics from autoScaling.metrics"))
	}
	for i, m := range p.Metrics() {
		at := p.Path().Child("autoScaling", "metrics").Index(i)
		switch {
		case m.Type == v1beta1.ResourceMetric:
			c.checkResourceMetric(m.Resource, at.Child("resource"))
		case m.Type == v1beta1.ExternalMetric && m.External != nil:
			c.checkQuery(m.External.Metric.Query, m.External.Target, at.Child("external"))
		case m.Type == v1beta1.PodMetric && m.PodMetric != nil:
			c.checkQuery(m.PodMetric.Metric.Query, m.PodMetric.Target, at.Child("podmetric"))
		default:
			c.refuse(field.Required(at.Child(strings.ToLower(string(m.Type))), fmt.Sprintf("a metric of type %s needs it", m.Type)))
		}
	}
}

func (c *checker) checkQuery(query string, target v1beta1.MetricTarget, at *field.Path) {
	if strings.TrimSpace(query) == "" {
		c.refuse(field.Required(at.Child("metric", "query"), "give the query to scale on"))
	}
	if target.Value == nil {
		c.refuse(field.Required(at.Child("target", "value"), "give the value to aim for"))
	}
}

func (c *checker) checkKnativeScaling(p Part) {
	if p.Annotation("autoscaling.knative.dev/class") == "hpa.autoscaling.knative.dev" {
		c.checkHPA(p, true)
		return
	}
	at := p.Path()
	if p.DeploymentStrategy != nil {
		c.refuse(field.Forbidden(at.Child("deploymentStrategy"), "is for Standard mode only"))
	}
	if metric := ptr.Deref(p.ScaleMetric, v1beta1.MetricConcurrency); !slices.Contains(requestMetrics, metric) {
		c.refuse(field.NotSupported(at.Child("scaleMetric"), metric, requestMetrics))
	} else if target := ptr.Deref(p.ScaleTarget, 1); metric == v1beta1.MetricRPS && target < 1 {
		c.refuse(field.Invalid(at.Child("scaleTarget"), target, "must be at least 1"))
	}
}
