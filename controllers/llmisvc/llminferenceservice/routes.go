package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// ruleNamesInterval is how long routes go without names for their rules, before the cluster is asked again.
const ruleNamesInterval = 10 * time.Minute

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
			err = p.observeRoute(ctx, route, route, false)
		}
		if err != nil {
			return err
		}
	}
	if http.Spec != nil {
		if err := p.applyRoutes(ctx, http.Spec.ParentRefs); err != nil {
			return err
		}
	}
	return p.connectIstio(ctx)
}

func (p *pass) applyRoutes(ctx context.Context, parents []gatewayv1.ParentReference) error {
	var live gatewayv1.HTTPRoute
	if _, err := p.Writer.Existing(ctx, p.resolved.RouteName(), &live); err != nil {
		return err
	}
	gateways, err := p.describeGateways(ctx, parents)
	if err != nil {
		return err
	}
	whole := p.resolved.HTTPRoute(&live, gateways)
	p.resolved.Split(whole, p.traffic)
	if err := p.shareRoute(ctx, whole, gateways); err != nil {
		return err
	}
	// New rules push others into later routes, which must have them before the earlier ones lose them.
	routes := p.resolved.Published(whole)
	for i, desired := range slices.Backward(routes) {
		if routes[i], err = p.applyRoute(ctx, desired); err != nil {
			return err
		}
	}
	for i, route := range routes {
		if err := p.observeRoute(ctx, route, whole, i > 0); err != nil {
			return err
		}
	}
	if p.resolved.HasOwnRules {
		return nil
	}
	return p.checkModelNames(ctx)
}

// applyRoute leaves out the names of rules where HTTPRoute has none, as before Gateway API 1.4.
func (p *pass) applyRoute(ctx context.Context, desired *gatewayv1.HTTPRoute) (*gatewayv1.HTTPRoute, error) {
	if refused := p.ruleNamesRefused.Load(); refused == nil || p.Now.Sub(*refused) > ruleNamesInterval {
		stored, err := apply.Child(ctx, p.Writer, desired.DeepCopy())
		if err == nil || !strings.Contains(err.Error(), "].name: field not declared in schema") {
			return stored, err
		}
		p.ruleNamesRefused.Store(&p.Now)
	}
	for i := range desired.Spec.Rules {
		desired.Spec.Rules[i].Name = nil
	}
	return apply.Child(ctx, p.Writer, desired)
}

// observeRoute notes what each of a route's Gateways says of it, and where it answers. Whole is the
// route that it is a part of. The service does not wait for a later part, as that comes with an update.
func (p *pass) observeRoute(ctx context.Context, route, whole *gatewayv1.HTTPRoute, later bool) error {
	if len(route.Spec.ParentRefs) == 0 {
		p.observe(v1alpha2.HTTPRoutesReady, conditions.FromError(failure.Stall(reasonRefsInvalid, "HTTPRoute %s has no parentRefs; attach it to a Gateway", route.Name)))
	}
	for _, ref := range route.Spec.ParentRefs {
		key := p.parentKey(ref)
		state := routestatus.RouteState(route, key, p.parts[p.resolved.Engines[0].Condition].IsTrue())
		if (state.IsTrue() && !routestatus.IsCurrent(route)) || (later && state.Status == metav1.ConditionUnknown) {
			state = conditions.Progressing("RouteUpdating", fmt.Sprintf("waiting for Gateway %s to take up a change to HTTPRoute %s", key, route.Name))
		}
		if p.observe(v1alpha2.HTTPRoutesReady, state); !isGateway(ref) {
			continue
		}
		if p.noteParent(key, ref.SectionName, route.Name); later {
			continue
		}
		if err := p.findEndpoints(ctx, ref, route, whole); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) findEndpoints(ctx context.Context, ref gatewayv1.ParentReference, route, whole *gatewayv1.HTTPRoute) error {
	key := p.parentKey(ref)
	parent, err := p.parent(ctx, key)
	if err != nil || parent.Gateway == nil {
		return err
	}
	parent.Section = ref.SectionName
	endpoints, listens := p.discovery().RouteEndpoints(whole, parent)
	// The manager can read any namespace's Gateway, but the service's owner may learn only of those that are meant for it.
	if key.Namespace == p.svc.Namespace || key == p.resolved.Settings.LLMGateway() || routestatus.Accepts(route, key) {
		p.endpoints = append(p.endpoints, endpoints...)
	}
	if !listens {
		p.observe(v1alpha2.HTTPRoutesReady, conditions.False("NoMatchingListener",
			fmt.Sprintf("Gateway %s has no HTTP or HTTPS listener %s", key, ptr.Deref(ref.SectionName, "at all"))))
	}
	controller, err := p.controllerOf(ctx, parent.Gateway)
	p.onIstio = p.onIstio || controller == istioController
	return err
}

// noteParent adds to status.router.gateways, which is sorted.
func (p *pass) noteParent(key client.ObjectKey, section *gatewayv1.SectionName, route string) {
	p.gateways.Insert(key)
	i, found := slices.BinarySearchFunc(p.parents, key, func(g v1alpha2.ObservedGateway, key client.ObjectKey) int {
		return cmp.Or(cmp.Compare(g.Namespace, key.Namespace), cmp.Compare(g.Name, key.Name))
	})
	if !found {
		gateway := v1alpha2.ObservedObject{Group: gatewayv1.GroupName, Kind: "Gateway", Namespace: key.Namespace, Name: key.Name}
		p.parents = slices.Insert(p.parents, i, v1alpha2.ObservedGateway{ObservedObject: gateway})
	}
	g := &p.parents[i]
	if section != nil {
		g.Listeners = sets.List(sets.New(g.Listeners...).Insert(string(*section)))
	}
	if observed := (v1alpha2.ObservedObject{Group: gatewayv1.GroupName, Kind: "HTTPRoute", Namespace: p.svc.Namespace, Name: route}); !slices.Contains(g.HTTPRoutes, observed) {
		g.HTTPRoutes = append(g.HTTPRoutes, observed)
	}
}
