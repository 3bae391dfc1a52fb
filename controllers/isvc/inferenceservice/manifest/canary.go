package manifest

import (
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/judge"
)

// CanaryObstacle says why the part cannot have a canary in Standard mode, or returns nothing.
func (p Part) CanaryObstacle() string {
	switch {
	case p.UsesRollout():
		return "a Rollout takes its steps from the annotation " + v1beta1.RolloutStepsAnnotation
	case p.Type == v1beta1.PredictorComponent && p.service.Spec.Predictor.WorkerSpec != nil:
		return "a model that spans nodes cannot run twice"
	}
	return ""
}

// warnOfIdleCanary also says so if the share cannot be exact.
func (c *checker) warnOfIdleCanary(p Part, idle idler) {
	obstacle, rollout := p.CanaryObstacle(), ptr.Deref(p.Rollout, serving.RolloutSpec{})
	idle(obstacle != "" && p.CanaryTrafficPercent != nil, "canaryTrafficPercent", obstacle)
	if idle(obstacle != "" && p.Rollout != nil, "rollout", obstacle); obstacle != "" {
		return
	}
	c.Warnings = append(c.Warnings, judge.Warnings(p.Rollout, p.Path().Child("rollout"), judge.Surroundings{
		HasPercent: p.CanaryTrafficPercent != nil, CanTrade: p.Class() == v1beta1.AutoscalerNone && ptr.Deref(p.MinReplicas, 1) > 1,
		HasPrometheus: c.settings.Rollout.Prometheus.URL != "", Unwatched: c.unmet(p),
	})...)
	at, percent := p.Path().Child("canaryTrafficPercent"), ptr.Deref(p.CanaryTrafficPercent, 100)
	if len(rollout.Steps) > 0 {
		at, percent = p.Path().Child("rollout", "steps"), min(percent, rollout.Steps[0].Percent)
	} else if p.CanaryTrafficPercent == nil {
		return
	}
	if p.Class() == v1beta1.AutoscalerExternal {
		c.warn(at, "moves the pods to a Deployment of another name at promotion; point your autoscaler at that one then")
	}
	if why := c.unmet(p); why != "" && percent > 0 && percent < 100 && !c.settings.Ingress.EnableGatewayAPI {
		c.warn(at, "is met only as nearly as the numbers of pods allow, since Gateway API is off and %s", why)
	}
}
