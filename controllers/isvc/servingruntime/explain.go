package servingruntime

import (
	"strings"

	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// A Verdict says why a runtime was chosen, or was not.
type Verdict struct {
	Runtime Runtime
	Chosen  bool
	Why     string
}

// Explain returns Select's verdict on each runtime that lists the model's format.
func Explain(svc *v1beta1.InferenceService, all []Runtime) (verdicts []Verdict) {
	model := svc.Spec.Predictor.Model
	name := strings.TrimSpace(ptr.Deref(model.Runtime, ""))
	chosen, err := Select(svc, all)
	for _, r := range all {
		v := Verdict{Runtime: r, Chosen: r == chosen}
		switch {
		case len(r.entries(v1beta1.ModelFormat{Name: model.ModelFormat.Name})) == 0:
			continue
		case name != "" && v.Chosen:
			v.Why = "is named in model.runtime"
		case name != "" && r.Name != name:
			v.Why = "is not the one that model.runtime names"
		case name != "" && err == nil:
			v.Why = "is hidden by the ServingRuntime of the same name"
		case len(r.entries(model.ModelFormat)) == 0:
			v.Why = "does not list " + describe(model.ModelFormat)
		case name == "" && r.unfit(&svc.Spec.Predictor) != "":
			v.Why = r.unfit(&svc.Spec.Predictor)
		case err != nil:
			v.Why = "cannot be used: " + err.Error()
		default:
			v.Why = r.standing(chosen, svc)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// standing is for a runtime that could be chosen automatically.
func (r Runtime) standing(chosen Runtime, svc *v1beta1.InferenceService) string {
	switch sticks := chosen.ref() == keptRuntime(svc); {
	case r == chosen && sticks:
		return "serves the model already"
	case r == chosen:
		return "is the best of those that fit"
	case sticks:
		return "fits, but a model that has loaded keeps its runtime"
	}
	_, why := rank(chosen, r, svc.Spec.Predictor.Model.ModelFormat.Name)
	return "fits, but " + why
}
