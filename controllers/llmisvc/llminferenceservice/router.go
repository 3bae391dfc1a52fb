package llminferenceservice

import (
	"context"
	"errors"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

const reasonRefsInvalid = "RefsInvalid"

// route applies the pool and the routes, and finds the service's addresses.
func (p *pass) route(ctx context.Context) {
	spec := p.resolved.Spec
	router := ptr.Deref(spec.Router, v1alpha2.RouterSpec{})
	// A step that fails keeps what it made before. One that is not wanted takes that away at once,
	// since a service must not stay public for as long as something else is wrong with it.
	step := func(wanted bool, t serving.ConditionType, do func(context.Context) error, kinds ...client.Object) {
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
	}
	step(router.Scheduler != nil, v1alpha2.InferencePoolReady, p.pool, &inferencev1.InferencePool{}, &thirdparty.AlphaInferencePool{})
	public := !serving.IsClusterLocal(p.svc.Labels)
	p.hosts = &hostclaim.Verdict{}
	step(public && router.Route != nil, v1alpha2.HTTPRoutesReady, p.httpRoutes, &gatewayv1.HTTPRoute{})
	step(public && router.Ingress != nil, v1alpha2.IngressReady, p.ingresses, &networkingv1.Ingress{})

	if p.addresses, p.url = p.discovery().Addresses(p.urls); p.url == "" {
		p.url = p.resolved.ClusterURL()
		p.addresses = []serving.Address{{URL: p.url}}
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
	return discovery.Options{Scheme: cfg.Ingress.URLScheme, Wildcard: p.Wildcard, ClusterDomain: cfg.Installation.ClusterDomain}
}

func (p *pass) pool(ctx context.Context) error {
	if compose.PoolRef(p.resolved.Spec) == "" {
		return p.applyPools(ctx)
	}
	pool := &inferencev1.InferencePool{}
	err := p.referencedPool(ctx, pool)
	if err == nil {
		p.observe(v1alpha2.InferencePoolReady, poolState(pool.Name, pool.Status.Parents))
	}
	return err
}

func (p *pass) httpRoutes(ctx context.Context) error {
	if err := p.Require(ctx, &gatewayv1.HTTPRoute{}); err != nil {
		return err
	}
	if err := p.checkNamedGateways(ctx); err != nil {
		return err
	}
	http := rules.HTTP(p.resolved.Spec)
	for _, ref := range http.Refs {
		route := &gatewayv1.HTTPRoute{}
		err := p.lookUp(ctx, p.inNamespace(strings.TrimSpace(ref.Name)), route)
		if apierrors.IsNotFound(err) {
			p.observe(v1alpha2.HTTPRoutesReady, conditions.FromError(
				failure.Stall(reasonRefsInvalid, "there is no HTTPRoute %q; create it, or correct spec.router.route.http.refs", ref.Name)))
			continue
		} else if err == nil {
			err = p.observeRoute(ctx, route, route)
		}
		if err != nil {
			return err
		}
	}
	if http.Spec == nil {
		return nil
	}
	return p.applyRoute(ctx, http.Spec.ParentRefs)
}

func (p *pass) applyRoute(ctx context.Context, parents []gatewayv1.ParentReference) error {
	var live gatewayv1.HTTPRoute
	if _, err := p.Writer.Existing(ctx, p.resolved.RouteName(), &live); err != nil {
		return err
	}
	literal, err := p.takesPortNamesLiterally(ctx, parents)
	if err != nil {
		return err
	}
	whole := p.resolved.HTTPRoute(&live, literal)
	for _, desired := range p.resolved.Published(whole) {
		route, err := apply.Child(ctx, p.Writer, desired)
		if err == nil {
			err = p.observeRoute(ctx, route, whole)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// observeRoute notes what each of a route's Gateways says of it, and where it answers. Whole is the
// route that it is a part of, whose shortest path is the service's.
func (p *pass) observeRoute(ctx context.Context, route, whole *gatewayv1.HTTPRoute) error {
	const t = v1alpha2.HTTPRoutesReady
	if len(route.Spec.ParentRefs) == 0 {
		p.observe(t, conditions.FromError(failure.Stall(reasonRefsInvalid, "HTTPRoute %s has no parentRefs; attach it to a Gateway", route.Name)))
	}
	for _, ref := range route.Spec.ParentRefs {
		key := p.parentKey(ref)
		state := routestatus.RouteState(route, key, p.parts[p.resolved.Engines[0].Condition].IsTrue())
		if state.IsTrue() && !routestatus.IsCurrent(route) {
			state = conditions.Progressing("RouteUpdating", fmt.Sprintf("waiting for Gateway %s to take up a change to HTTPRoute %s", key, route.Name))
		}
		p.observe(t, state)
		if !isGateway(ref) {
			continue
		}
		parent, err := p.parent(ctx, key)
		if err != nil {
			return err
		} else if parent.Gateway == nil {
			continue
		}
		parent.Section = ref.SectionName
		urls, listens := p.discovery().RouteURLs(whole, parent)
		// The manager can read any namespace's Gateway, but the service's owner may learn only of those that are meant for it.
		if key.Namespace == p.svc.Namespace || key == p.resolved.Settings.LLMGateway() || routestatus.Accepts(route, key) {
			p.urls = append(p.urls, urls...)
		}
		if !listens {
			p.observe(t, conditions.False("NoMatchingListener", fmt.Sprintf("Gateway %s has no HTTP or HTTPS listener %s", key, ptr.Deref(ref.SectionName, "at all"))))
		}
	}
	return nil
}
