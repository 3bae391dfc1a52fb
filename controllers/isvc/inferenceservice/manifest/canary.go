package manifest

import (
	"time"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// defaultCanaryDeadline is that of a Deployment.
const defaultCanaryDeadline = 10 * time.Minute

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

// CanaryDeadline is how long a canary may take to become ready.
func (p Part) CanaryDeadline() time.Duration {
	if deadline, ok := activation.ParseTimeout(p.Annotation(v1beta1.CanaryDeadlineAnnotation)); ok {
		return deadline
	}
	return defaultCanaryDeadline
}

// warnOfIdleCanary also says so if the share cannot be exact.
func (c *checker) warnOfIdleCanary(p Part, idle idler) {
	if p.CanaryTrafficPercent == nil {
		return
	}
	percent, obstacle := *p.CanaryTrafficPercent, p.CanaryObstacle()
	idle(obstacle != "", "canaryTrafficPercent", obstacle)
	if obstacle == "" && p.Class() == v1beta1.AutoscalerExternal {
		c.warn(p.Path().Child("canaryTrafficPercent"), "moves the pods to a Deployment of another name at promotion; point your autoscaler at that one then")
	}
	if why := c.unmet(p); obstacle == "" && why != "" && percent > 0 && percent < 100 && !c.settings.Ingress.EnableGatewayAPI {
		c.warn(p.Path().Child("canaryTrafficPercent"), "is met only as nearly as the numbers of pods allow, since Gateway API is off and %s", why)
	}
}
