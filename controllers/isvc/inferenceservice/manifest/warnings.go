package manifest

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const (
	forKnative  = "it is for Knative mode"
	forStandard = "it is for Standard mode"
)

// An idler warns that a field has no effect, if it is set.
type idler func(set bool, name, why string)

func (c *checker) idler(p Part) idler {
	return func(set bool, name, why string) {
		if set {
			c.warn(p.Path().Child(name), "has no effect: %s", why)
		}
	}
}

// warnOfIdleFields names what is accepted and has no effect in this mode and cluster.
func (c *checker) warnOfIdleFields(p Part) {
	idle := c.idler(p)
	c.warnOfIdleSidecar(p, idle)
	idle(len(p.Pod.EphemeralContainers) > 0, "ephemeralContainers", "add them to a running pod with kubectl debug")
	idle(ptr.Deref(p.ScaleMetricType, v1beta1.UtilizationTarget) != v1beta1.UtilizationTarget, "scaleMetricType", "use autoScaling.metrics")
	if p.Inline != nil && p.Inline.Storage != nil && c.mode != v1beta1.ModelMesh {
		idle(p.Inline.Storage.SchemaPath != nil, p.Inline.Field+".storage.schemaPath", "only ModelMesh reads it")
		idle(!p.Files().Downloads(), p.Inline.Field+".storage", "nothing is downloaded; give its path, or a storageUri")
	}
	if c.mode == v1beta1.Standard {
		c.warnOfIdleRouting(p, idle)
		c.warnOfIdleScaling(p, idle)
		c.warnOfIdleActivator(p)
	} else {
		idle(p.AutoScaling != nil, "autoScaling", forStandard)
		idle(p.Rollout != nil, "rollout", forStandard)
		c.warnOfKnativeGaps(p, idle)
	}
}

func (c *checker) warnOfIdleRouting(p Part, idle idler) {
	c.warnOfIdleCanary(p, idle)
	isTarget := p.ActivatorRequest(false).Metric == serving.Concurrency && p.ScaleTarget == nil && c.unmet(p) == ""
	idle(p.ContainerConcurrency != nil && p.Type == v1beta1.PredictorComponent && !isTarget, "containerConcurrency", forKnative)
	ingress := c.settings.Ingress
	carried := (ingress.EnableGatewayAPI && !ingress.DisableHTTPRouteTimeout) || (!ingress.EnableGatewayAPI && c.settings.OpenShift.Route)
	idle(p.TimeoutSeconds != nil && !bool(carried), "timeout", "this cluster's routes carry no timeout")
}

func (c *checker) warnOfIdleScaling(p Part, idle idler) {
	class := p.Class()
	scaled := class == v1beta1.AutoscalerHPA || class == v1beta1.AutoscalerKEDA
	byClass := "the autoscalerClass is " + string(class)
	idle(ptr.Deref(p.MinReplicas, 1) == 0 && class == v1beta1.AutoscalerHPA && c.unmet(p) != "", "minReplicas", "one pod stays, since "+c.unmet(p))
	idle(p.MinReplicas != nil && class == v1beta1.AutoscalerExternal, "minReplicas", byClass)
	idle(!scaled && p.MaxReplicas > ptr.Deref(p.MinReplicas, 1), "maxReplicas", byClass)
	idle(!scaled && p.AutoScaling != nil, "autoScaling", byClass)
	why, replaced := byClass, scaled && len(p.Metrics()) > 0
	if replaced {
		why = "autoScaling.metrics replaces it"
	}
	idle(p.ScaleMetric != nil && (replaced || !scaled), "scaleMetric", why)
	idle(p.ScaleTarget != nil && (replaced || !scaled), "scaleTarget", why)
}

// knownAnnotations are Berth's own, and those of KServe's whose capitals are easy to get wrong.
var knownAnnotations = []string{
	v1beta1.ReleaseAnnotation, v1beta1.WorkloadAnnotation, v1beta1.RolloutStepsAnnotation, v1beta1.PodMonitorAnnotation,
	v1beta1.CanaryDeadlineAnnotation, serving.IdleTimeoutAnnotation, serving.WakeTimeoutAnnotation, serving.UseActivatorAnnotation,
	serving.DeploymentModeAnnotation, serving.AutoscalerClassAnnotation, serving.RestoreAnnotation, serving.ApproveAnnotation, serving.RetryAnnotation,
	serving.OpenAIPathAnnotation, origin.RefreshAnnotation,
}

// idleAnnotation says why an annotation of the service has no effect, or returns "".
func (c *checker) idleAnnotation(key, value string) string {
	standard := c.mode == v1beta1.Standard
	switch key {
	case "serving.kserve.io/metrics":
		return "use scaleMetric"
	case "serving.kserve.io/targetUtilizationPercentage":
		return "use scaleTarget"
	case serving.StopAnnotation:
		if !Enabled(c.svc, key) && !strings.EqualFold(strings.TrimSpace(value), "false") {
			return `only "true" stops a service`
		}
	case serving.AutoscalerClassAnnotation, v1beta1.WorkloadAnnotation, v1beta1.CanaryDeadlineAnnotation, serving.WakeTimeoutAnnotation, serving.UseActivatorAnnotation:
		if !standard {
			return forStandard
		}
	case serving.IdleTimeoutAnnotation:
		return c.whyAwake(Parts(c.svc)...)
	case v1beta1.RolloutStepsAnnotation:
		if !standard || !slices.ContainsFunc(Parts(c.svc), Part.UsesRollout) {
			return "set " + v1beta1.WorkloadAnnotation + " to Rollout"
		}
	case "serving.kserve.io/enable-tag-routing", modelpod.AggregateAnnotation:
		if standard && Enabled(c.svc, key) {
			return forKnative
		}
	}
	if standard && strings.Contains(key, ".knative.dev/") {
		return forKnative
	}
	return misspelt(key)
}

func misspelt(key string) string {
	for _, known := range knownAnnotations {
		if key == known {
			return ""
		} else if strings.EqualFold(key, known) {
			return "write it as " + known
		}
	}
	if strings.HasPrefix(key, "berth.serving.kserve.io/") {
		return "Berth has no such annotation"
	}
	return ""
}

func (c *checker) warnOfIdleMetadata() {
	for _, key := range slices.Sorted(maps.Keys(c.svc.Annotations)) {
		if why := c.idleAnnotation(key, c.svc.Annotations[key]); why != "" {
			c.warn(annotationsPath.Key(key), "has no effect: %s", why)
		}
	}
	if c.mode == v1beta1.ModelMesh && c.svc.Spec.Transformer == nil && c.svc.Spec.Explainer != nil {
		c.warn(field.NewPath("spec", "explainer"), "has no effect: ModelMesh mode runs it only beside a transformer")
	}
}
