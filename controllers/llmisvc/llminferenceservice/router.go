package llminferenceservice

import (
	"context"
	"errors"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
)

const reasonRefsInvalid = "RefsInvalid"

// route applies the pool and the routes, and finds the service's addresses.
func (p *pass) route(ctx context.Context) {
	spec := p.resolved.Spec
	router := ptr.Deref(spec.Router, v1alpha2.RouterSpec{})
	// A step that fails keeps what it made before. One that is not wanted takes that away at once,
	// since a service must not stay public for as long as something else is wrong with it.
	step := func(wanted bool, t serving.ConditionType, do func(context.Context) error, kinds ...client.Object) (failed bool) {
		var err error
		if wanted {
			err = do(ctx)
		}
		for _, kind := range kinds {
			if err != nil {
				p.Writer.Keep(kind)
			} else {
				err = p.Writer.Remove(ctx, kind, "")
			}
		}
		p.fail(t, err)
		return err != nil
	}
	step(router.Scheduler != nil, v1alpha2.InferencePoolReady, p.pool, &inferencev1.InferencePool{}, &thirdparty.AlphaInferencePool{})
	public := !serving.IsClusterLocal(p.svc.Labels)
	p.hosts = &hostclaim.Verdict{}
	p.routed = public && router.Route != nil
	p.unrouted = step(p.routed, v1alpha2.HTTPRoutesReady, p.httpRoutes, &gatewayv1.HTTPRoute{}, &thirdparty.DestinationRule{})
	p.observePools()
	step(public && router.Ingress != nil, v1alpha2.IngressReady, p.ingresses, &networkingv1.Ingress{})

	var models discovery.Models
	models.Plain, models.Qualified = p.resolved.Models()
	if p.addresses, p.url = p.discovery().Addresses(p.endpoints, p.resolved.OwnPath(), models); p.url == "" {
		p.url = p.resolved.ClusterURL()
		p.addresses = []v1alpha2.SourcedAddress{{Address: serving.Address{URL: p.url}, Models: models.Names(false)}}
	}
}

// closeAccess is for a pass that cannot resolve the service. It removes the routes that the service is
// known not to want, since that must wait for nothing.
func (p *pass) closeAccess(ctx context.Context) (err error) {
	known := &p.svc.Spec
	if len(known.BaseRefs) > 0 {
		known = nil
		if cfg, unset := p.Settings.Get(ctx); unset == nil {
			known, _, _ = compose.Composer{Configs: p.Cache, Naming: p.Presets, Settings: cfg}.Inherit(ctx, p.svc) // Status reports a failure.
		}
	}
	private := serving.IsClusterLocal(p.svc.Labels)
	if private || (known != nil && (known.Router == nil || known.Router.Route == nil)) {
		err = p.Writer.Remove(ctx, &gatewayv1.HTTPRoute{}, "")
	}
	if private || (known != nil && (known.Router == nil || known.Router.Ingress == nil)) {
		err = errors.Join(err, p.Writer.Remove(ctx, &networkingv1.Ingress{}, ""))
	}
	return err
}

func (p *pass) discovery() discovery.Options {
	cfg := p.resolved.Settings
	return discovery.Options{Scheme: cfg.Ingress.URLScheme, Wildcard: p.Wildcard, ClusterDomain: cfg.Installation.ClusterDomain, ModelHeader: cfg.Ingress.ModelHeader}
}
