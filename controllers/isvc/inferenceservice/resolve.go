package inferenceservice

import (
	"context"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// resolve reads everything that a service's children depend on. If only its pods cannot be
// rendered, as when its runtime has been deleted, it returns that error and leaves an incomplete result in found.
func resolve(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, found *outcome) (b backend.Backend, _ error) {
	cfg, err := s.Settings.Get(ctx)
	if err != nil {
		return b, err
	}
	mode := manifest.Mode(svc, cfg)
	if b, err = backend.For(mode, cfg); err != nil {
		return b, err
	}
	found.mode = mode
	if fault := decode.Fault(svc); fault != nil {
		return b, failure.Stall(render.ReasonInvalidSpec, "the stored service cannot be read: %v", fault)
	}
	resolved, err := resolvePods(ctx, s, svc, cfg, found)
	if err == nil {
		found.resolved = resolved
	} else if !failure.IsOutage(err) {
		found.resolved = render.Incomplete(svc, found.runtime, cfg)
	}
	return b, err
}

func resolvePods(ctx context.Context, s backend.Scope, svc *v1beta1.InferenceService, cfg *settings.Settings, found *outcome) (*render.Resolved, error) {
	if svc.Spec.Predictor.Model != nil && found.mode != v1beta1.ModelMesh {
		all, err := servingruntime.List(ctx, s.Cache, svc.Namespace)
		if err != nil {
			return nil, err
		}
		if found.runtime, err = servingruntime.Select(svc, all); err != nil {
			return nil, err
		}
	}
	resolved, err := render.New(svc, found.runtime, cfg)
	for i := 0; err == nil && !found.stopped && i < len(resolved.Components); i++ {
		err = mount(ctx, s, resolved.Components[i])
	}
	return resolved, err
}

func mount(ctx context.Context, s backend.Scope, c *render.Component) error {
	if c.IsExternal() {
		return nil
	}
	m := engine.Mount{Pod: &c.BaseTemplate, Files: c.Files(), Status: &c.Resolved.Service.Status.Status, Inject: c.Mount}
	if c.Type == v1beta1.PredictorComponent {
		m.CacheURI = m.Files.URI
	}
	if err := s.Engine.Mount(ctx, m, c.Resolved.Settings); err != nil {
		return &render.ComponentError{Type: c.Type, Err: err}
	}
	return nil
}
