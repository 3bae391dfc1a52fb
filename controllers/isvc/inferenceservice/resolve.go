package inferenceservice

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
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
	stable := *svc
	stable.Spec.Predictor.MinReplicas = manifest.StableReplicas(svc)
	r := resolver{Scope: s, settings: cfg, mode: mode, stopped: found.stopped, cached: manifest.Parts(svc)[0].Files().URI}
	if found.resolved, found.runtime, err = r.resolve(ctx, &stable); found.resolved == nil || mode == v1beta1.ModelMesh {
		return b, err
	}
	found.former = r.former(found.handover, &stable)
	return b, failure.Worse(err, r.canaries(ctx, svc, found))
}

// A resolver resolves the service, and the copies of it that stand for its other predictors.
type resolver struct {
	backend.Scope
	settings *settings.Settings
	mode     v1beta1.DeploymentMode
	stopped  bool
	// cached is the source that a model cache may supply. A service has one cache, so that is the predictor's.
	cached string
}

// resolve returns an incomplete result with any error but an outage.
func (r resolver) resolve(ctx context.Context, svc *v1beta1.InferenceService) (resolved *render.Resolved, runtime servingruntime.Runtime, err error) {
	if runtime, err = r.runtime(ctx, svc); err == nil {
		resolved, err = render.New(svc, runtime, r.settings)
	}
	for i := 0; err == nil && !r.stopped && i < len(resolved.Components); i++ {
		err = r.mount(ctx, resolved.Components[i])
	}
	if failure.IsOutage(err) {
		resolved = nil
	} else if err != nil {
		resolved = render.Incomplete(svc, runtime, r.settings)
	}
	return resolved, runtime, err
}

func (r resolver) runtime(ctx context.Context, svc *v1beta1.InferenceService) (servingruntime.Runtime, error) {
	if svc.Spec.Predictor.Model == nil || r.mode == v1beta1.ModelMesh {
		return servingruntime.Runtime{}, nil
	}
	all, err := servingruntime.List(ctx, r.Cache, svc.Namespace)
	if err != nil {
		return servingruntime.Runtime{}, err
	}
	return servingruntime.Select(svc, all)
}

func (r resolver) mount(ctx context.Context, c *render.Component) error {
	if c.IsExternal() {
		return r.warnOfMesh(ctx, c.Resolved.Service)
	}
	m := engine.Mount{Pod: &c.BaseTemplate, Files: c.Files(), Status: &c.Resolved.Service.Status.Status, Inject: c.Mount, Role: c.Sidecar().RoleIn(c.Type)}
	if c.Type == v1beta1.PredictorComponent && m.Files.URI == r.cached {
		m.CacheURI, m.IsUnedited = m.Files.URI, c.IsUnedited
	}
	if err := r.Engine.Mount(ctx, m, c.Resolved.Settings); err != nil {
		return &render.ComponentError{Type: c.Type, Err: err}
	}
	return nil
}

// warnOfMesh is for a service that was admitted before its policy. ModelMesh owns its pods and its conditions.
func (r resolver) warnOfMesh(ctx context.Context, svc *v1beta1.InferenceService) error {
	policies, err := r.Engine.Policies(ctx)
	if len(policies) > 0 {
		r.Events.Eventf(svc, nil, corev1.EventTypeWarning, signaturepolicy.ReasonUnchecked, "Check", "%s", refuseMesh(policies).Error())
	}
	return err
}
