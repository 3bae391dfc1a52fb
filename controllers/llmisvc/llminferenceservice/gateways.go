package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// literalControllers speak TLS to a backend whose port has the appProtocol https.
var literalControllers = []gatewayv1.GatewayController{"traefik.io/gateway-controller", "networking.gke.io/gateway"}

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
	return []any{g.Status.Addresses, programmed(g)}
}

// parent returns a Gateway with the Service in front of it. Either may be absent.
func (p *pass) parent(ctx context.Context, key client.ObjectKey) (parent discovery.Parent, err error) {
	if parent.Gateway, err = p.gateway(ctx, key); err != nil || parent.Gateway == nil || !p.namespaces.Has(key.Namespace) {
		return parent, err
	}
	labelled := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceList"}}
	err = p.gatewayServices.List(ctx, labelled, client.InNamespace(key.Namespace), client.MatchingLabels{gatewayv1.GatewayNameLabelKey: key.Name})
	if len(labelled.Items) > 0 {
		parent.Service = slices.MinFunc(labelled.Items, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.Name, b.Name) }).Name
	} else if err == nil {
		var namesake corev1.Service
		err = client.IgnoreNotFound(p.lookUp(ctx, key, &namesake))
		parent.Service = namesake.Name
	}
	return parent, err
}

// takesPortNamesLiterally reports whether any of a route's Gateways is known to.
func (p *pass) takesPortNamesLiterally(ctx context.Context, parents []gatewayv1.ParentReference) (bool, error) {
	for _, ref := range parents {
		var g gatewayv1.Gateway
		var class gatewayv1.GatewayClass
		err := p.lookUp(ctx, p.parentKey(ref), &g)
		if err == nil {
			err = p.lookUp(ctx, client.ObjectKey{Name: string(g.Spec.GatewayClassName)}, &class)
		}
		if literal := slices.Contains(literalControllers, class.Spec.ControllerName); literal || client.IgnoreNotFound(err) != nil {
			return literal, err
		}
	}
	return false, nil
}
