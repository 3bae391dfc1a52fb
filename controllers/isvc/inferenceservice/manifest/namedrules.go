package manifest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/admit"
)

func (c *checker) checkPredictorName() {
	name, at := c.svc.Spec.Predictor.Name, field.NewPath("spec", "predictor", "name")
	switch {
	case name == "":
	case len(validation.IsDNS1035Label(name)) > 0:
		c.refuse(field.Invalid(at, name, "must be lower-case letters, digits and hyphens, start with a letter, and not end with a hyphen"))
	case len(name) > maxPredictorName:
		c.refuse(field.TooLong(at, name, maxPredictorName))
	case c.mode == v1beta1.ModelMesh:
		c.warn(at, "has no effect: ModelMesh runs the predictor")
	}
}

// maxPredictorName leaves room for the service's own name in those of the children.
const maxPredictorName = 36

// checkCanaries comes after the checks of the predictor, whose faults each canary would repeat.
func (c *checker) checkCanaries() {
	all, stable := c.svc.Spec.Canary, Parts(c.svc)[0]
	switch {
	case len(all) == 0 || len(c.Errors) > 0:
		return
	case c.mode != v1beta1.Standard:
		c.refuse(field.Forbidden(canaryPath, "needs Standard mode; in Knative mode, use canaryTrafficPercent"))
	case len(all) > MaxCanaries:
		c.refuse(field.TooMany(canaryPath, len(all), MaxCanaries))
	case stable.Inline == nil && stable.Files().IsEmpty():
		c.refuse(field.Forbidden(canaryPath, "needs a predictor with a model or a STORAGE_URI; for any other, use canaryTrafficPercent"))
	case c.svc.Spec.Predictor.WorkerSpec != nil:
		c.refuse(field.Forbidden(canaryPath, "excludes workerSpec, since a model that spans nodes cannot run twice"))
	default:
		c.checkShares(stable)
		taken := sets.New(c.svc.Spec.Predictor.Name)
		for i := range all {
			c.checkCanary(i, taken)
		}
	}
}

func (c *checker) checkShares(stable Part) {
	var total int64
	for _, canary := range c.svc.Spec.Canary {
		total += int64(canary.TrafficPercent)
	}
	if own := ptr.Deref(stable.CanaryTrafficPercent, 100); total > 100 {
		c.refuse(field.Invalid(canaryPath, total, "the values of trafficPercent may add up to 100 at most"))
	} else if own < 100 && total+own > 100 {
		c.warn(stable.Path().Child("canaryTrafficPercent"), "is met only up to the %d%% that spec.canary leaves", 100-total)
	}
	if why := c.unmet(stable); why != "" && total > 0 && (!bool(c.settings.Ingress.EnableGatewayAPI) || c.svc.Spec.Transformer != nil) {
		c.warn(canaryPath, "gets its shares only as nearly as the numbers of pods allow, since %s", why)
	}
}

func (c *checker) checkCanary(index int, taken sets.Set[string]) {
	own, at, faults := &c.svc.Spec.Canary[index].Predictor, canaryPath.Index(index).Child("predictor"), len(c.Errors)
	if name := strings.TrimSpace(own.Name); name == "" {
		c.refuse(field.Required(at.Child("name"), "name the canary, since its children are named after it"))
	} else if taken.Has(name) {
		c.refuse(field.Invalid(at.Child("name"), name, "must differ from the names of the predictor and the other canaries"))
	} else {
		taken.Insert(name)
	}
	for _, f := range []struct {
		name string
		set  bool
	}{
		{"workerSpec", own.WorkerSpec != nil}, {"maxReplicas", own.MaxReplicas > 0}, {"scaleTarget", own.ScaleTarget != nil},
		{"scaleMetric", own.ScaleMetric != nil}, {"autoScaling", own.AutoScaling != nil},
	} {
		if f.set {
			c.refuse(field.Forbidden(at.Child(f.name), "a canary has a fixed number of single pods; set only minReplicas"))
		}
	}
	if most := ptr.Deref(c.svc.Spec.Predictor.MinReplicas, 1); own.MinReplicas != nil && (*own.MinReplicas > most || *own.MinReplicas < 0) {
		c.refuse(field.Invalid(at.Child("minReplicas"), *own.MinReplicas, fmt.Sprintf("must be from 0 to the predictor's, which is %d", most)))
	}
	if own.CanaryTrafficPercent != nil {
		c.warn(at.Child("canaryTrafficPercent"), "has no effect: use trafficPercent")
	}
	if own.Rollout != nil {
		c.warn(at.Child("rollout"), "has no effect: only the canary of an edit is judged")
	}
	alone := &checker{svc: Alone(c.svc, *own), settings: c.settings, mode: c.mode}
	alone.checkPredictor()
	if c.adopt(alone.Verdict, at); len(c.Errors) > faults {
		return
	}
	if merged, err := CanaryService(c.svc, index); err != nil {
		c.refuse(field.Invalid(at, field.OmitValueType{}, "does not merge with spec.predictor: "+err.Error()))
	} else {
		c.adopt(Validate(nil, merged, c.settings), at)
	}
}

// adopt adds what was found in a canary that was checked in the predictor's place.
func (c *checker) adopt(found admit.Verdict, at *field.Path) {
	const predictor = "spec.predictor"
	for _, fault := range found.Errors {
		fault.Field = strings.Replace(fault.Field, predictor, at.String(), 1)
		c.refuse(fault)
	}
	for _, warning := range found.Warnings {
		if rest, isOwn := strings.CutPrefix(warning, predictor); isOwn && !slices.Contains(c.Warnings, warning) {
			c.Warnings = append(c.Warnings, at.String()+rest)
		}
	}
}
