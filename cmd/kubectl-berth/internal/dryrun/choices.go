package dryrun

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
)

// A Choice is a runtime or a config that a service uses, or could have.
type Choice struct {
	Name   string `json:"name"`
	Chosen bool   `json:"chosen"`
	Why    string `json:"why"`
}

// choices leaves errors to the controller, which meets them too.
func (c *controller) choices(ctx context.Context, obj client.Object) (choices []Choice) {
	switch svc := obj.DeepCopyObject().(type) {
	case *v1beta1.InferenceService:
		if manifest.Normalize(svc); svc.Spec.Predictor.Model == nil {
			return nil
		}
		all, _ := servingruntime.List(ctx, c.cache, svc.Namespace)
		for _, v := range servingruntime.Explain(svc, all) {
			choices = append(choices, Choice{v.Runtime.String(), v.Chosen, v.Why})
		}
	case *v1alpha2.LLMInferenceService:
		cfg, err := c.settings.Get(ctx)
		if err != nil {
			return nil
		}
		verdicts, _ := compose.Composer{Configs: c.cache, Naming: c.presets, Settings: cfg}.Explain(ctx, svc)
		for _, v := range verdicts {
			choices = append(choices, Choice(v))
		}
	}
	return choices
}
