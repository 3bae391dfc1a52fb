package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// The controllers of Gateways that need something special.
const (
	gkeController     gatewayv1.GatewayController = "networking.gke.io/gateway"
	istioController   gatewayv1.GatewayController = "istio.io/gateway-controller"
	traefikController gatewayv1.GatewayController = "traefik.io/gateway-controller"
)

func isGateway(ref gatewayv1.ParentReference) bool {
	return ptr.Deref(ref.Kind, "Gateway") == "Gateway"
}

func (p *pass) parentKey(ref gatewayv1.ParentReference) client.ObjectKey {
	return client.ObjectKey{Namespace: cmp.Or(string(ptr.Deref(ref.Namespace, "")), p.svc.Namespace), Name: string(ref.Name)}
}

// gateway returns nil for one that does not exist, and notes that.
func (p *pass) gateway(ctx context.Context, key client.ObjectKey) (*gatewayv1.Gateway, error) {
	g := &gatewayv1.Gateway{}
	err := p.lookUp(ctx, key, g)
	if !apierrors.IsNotFound(err) {
		return g, err
	}
	remedy := "correct the reference to it"
	if key == p.resolved.Settings.LLMGateway() {
		remedy = "correct the setting ingress.kserveIngressGateway"
	}
	p.observe(v1alpha2.GatewaysReady, conditions.False(routestatus.ReasonNotFound, fmt.Sprintf("Gateway %s does not exist; create it, or %s", key, remedy)))
	return nil, nil
}

// checkNamedGateways notes whether those in gateway.refs are programmed.
func (p *pass) checkNamedGateways(ctx context.Context) error {
	for _, ref := range rules.Gateways(p.resolved.Spec) {
		key := p.parentKey(gatewayv1.ParentReference{Namespace: &ref.Namespace, Name: ref.Name})
		g, err := p.gateway(ctx, key)
		if err != nil {
			return err
		} else if g == nil {
			continue
		}
		const reason = "GatewaysNotReady"
		switch c := programmed(g); c.Status {
		case metav1.ConditionTrue:
			p.observe(v1alpha2.GatewaysReady, conditions.True("", ""))
		case metav1.ConditionFalse:
			p.observe(v1alpha2.GatewaysReady, conditions.False(reason, fmt.Sprintf("Gateway %s reports %s: %s", key, c.Reason, c.Message)))
		default:
			p.observe(v1alpha2.GatewaysReady, conditions.Pending(reason, fmt.Sprintf("waiting for Gateway %s to be programmed", key)))
		}
	}
	return nil
}

func programmed(g *gatewayv1.Gateway) metav1.Condition {
	c := ptr.Deref(meta.FindStatusCondition(g.Status.Conditions, string(gatewayv1.GatewayConditionProgrammed)), metav1.Condition{})
	return metav1.Condition{Status: c.Status, Reason: c.Reason, Message: c.Message}
}

// relevantOfGateway leaves out the count of attached routes, which changes with every service.
func relevantOfGateway(obj client.Object) any {
	g := obj.(*gatewayv1.Gateway)
	return []any{g.Status.Addresses, programmed(g), g.Annotations[v1alpha2.ModelRoutingAnnotation]}
}

// parent returns a Gateway with the Service in front of it. Either may be absent.
func (p *pass) parent(ctx context.Context, key client.ObjectKey) (parent discovery.Parent, err error) {
	if parent.Gateway, err = p.gateway(ctx, key); err != nil || parent.Gateway == nil || !p.namespaces.Has(key.Namespace) {
		return parent, err
	}
	labelled := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceList"}}
	err = p.gatewayServices.List(ctx, labelled, client.InNamespace(key.Namespace), client.MatchingLabels{gatewayv1.GatewayNameLabelKey: key.Name})
	if err != nil {
		return parent, err
	}
	if len(labelled.Items) > 0 { // Otherwise it has the Gateway's name.
		key.Name = slices.MinFunc(labelled.Items, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.Name, b.Name) }).Name
	}
	err = client.IgnoreNotFound(p.lookUp(ctx, key, &parent.Service))
	return parent, err
}

// controllerOf returns nothing for a Gateway whose class does not exist.
func (p *pass) controllerOf(ctx context.Context, g *gatewayv1.Gateway) (gatewayv1.GatewayController, error) {
	var class gatewayv1.GatewayClass
	err := p.lookUp(ctx, client.ObjectKey{Name: string(g.Spec.GatewayClassName)}, &class)
	return class.Spec.ControllerName, client.IgnoreNotFound(err)
}

// describeGateways finds out what a route must allow for.
func (p *pass) describeGateways(ctx context.Context, parents []gatewayv1.ParentReference) (all render.Gateways, _ error) {
	named := len(rules.Gateways(p.resolved.Spec)) > 0
	for _, ref := range parents {
		var g gatewayv1.Gateway
		if err := p.lookUp(ctx, p.parentKey(ref), &g); client.IgnoreNotFound(err) != nil {
			return all, err
		}
		controller, err := p.controllerOf(ctx, &g)
		if err != nil {
			return all, err
		}
		all.Literal = all.Literal || controller == traefikController || controller == gkeController
		all.NoTimeouts = all.NoTimeouts || controller == gkeController
		all.NoModelRouting = all.NoModelRouting || (named && strings.EqualFold(strings.TrimSpace(g.Annotations[v1alpha2.ModelRoutingAnnotation]), "false"))
	}
	return all, nil
}
