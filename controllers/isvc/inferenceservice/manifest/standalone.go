package manifest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// Standalone returns the part for a resource of another kind that runs and scales as a predictor
// does, and has those fields directly in its spec.
func Standalone(meta metav1.ObjectMeta, spec v1beta1.PredictorSpec) Part {
	p := Parts(&v1beta1.InferenceService{ObjectMeta: meta, Spec: v1beta1.InferenceServiceSpec{Predictor: spec}})[0]
	p.standalone = true
	return p
}

// Service returns the service that the part belongs to. That of a standalone part is made up.
func (p Part) Service() *v1beta1.InferenceService { return p.service }

// ValidateScaling checks the replica counts, the metric and the timeout of a standalone part.
func ValidateScaling(p Part, mode v1beta1.DeploymentMode, cfg *settings.Settings) admit.Verdict {
	c := &checker{svc: p.service, settings: cfg, mode: mode}
	c.checkScaling(p)
	if mode == v1beta1.Standard {
		c.warnOfIdleScaling(p, c.idler(p))
	} else if p.Annotation(serving.AutoscalerClassAnnotation) != "" {
		c.warn(annotationsPath.Key(serving.AutoscalerClassAnnotation), "has no effect: %s", forStandard)
	}
	return c.Verdict
}

// IsStandalone reports whether the part came from Standalone.
func (p Part) IsStandalone() bool { return p.standalone }
