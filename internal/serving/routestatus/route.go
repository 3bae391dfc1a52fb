// Package routestatus reads what Gateways and ingress controllers report about their routes.
package routestatus

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/internal/operator/conditions"
)

const (
	// ReasonNotFound is the reason for a Gateway that does not exist.
	ReasonNotFound = "GatewayNotFound"

	reasonNoParentStatus = "ParentStatusNotAvailable"
)

// RouteState repeats the Gateway's verdict. Some Gateways call a Service without endpoints
// unresolved, so that counts only once the pods serve.
func RouteState(route *gatewayv1.HTTPRoute, gateway client.ObjectKey, serving bool) conditions.State {
	state := conditions.Pending(reasonNoParentStatus, fmt.Sprintf("waiting for Gateway %s to accept HTTPRoute %s", gateway, route.Name))
	for _, parent := range route.Status.Parents {
		if !isAbout(parent, route, gateway) {
			continue
		}
		for _, t := range []gatewayv1.RouteConditionType{gatewayv1.RouteConditionAccepted, gatewayv1.RouteConditionResolvedRefs} {
			c := meta.FindStatusCondition(parent.Conditions, string(t))
			if c == nil || c.Status != metav1.ConditionFalse {
				continue
			}
			message := fmt.Sprintf("Gateway %s reports %s for HTTPRoute %s: %s", gateway, c.Reason, route.Name, c.Message)
			if t == gatewayv1.RouteConditionResolvedRefs && !serving {
				return conditions.Pending(c.Reason, message)
			}
			return conditions.False(c.Reason, message)
		}
		if meta.IsStatusConditionTrue(parent.Conditions, string(gatewayv1.RouteConditionAccepted)) {
			state = conditions.True("", "")
		}
	}
	return state
}

func isAbout(status gatewayv1.RouteParentStatus, route *gatewayv1.HTTPRoute, gateway client.ObjectKey) bool {
	namespace := ptr.Deref(status.ParentRef.Namespace, gatewayv1.Namespace(route.Namespace))
	return string(namespace) == gateway.Namespace && string(status.ParentRef.Name) == gateway.Name
}

// Accepts reports whether a Gateway has accepted the route.
func Accepts(route *gatewayv1.HTTPRoute, gateway client.ObjectKey) bool {
	return slices.ContainsFunc(route.Status.Parents, func(status gatewayv1.RouteParentStatus) bool {
		return isAbout(status, route, gateway) && meta.IsStatusConditionTrue(status.Conditions, string(gatewayv1.RouteConditionAccepted))
	})
}

// IsCurrent reports whether all that is said of a route is about its present spec.
func IsCurrent(route *gatewayv1.HTTPRoute) bool {
	for _, parent := range route.Status.Parents {
		accepted := meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionAccepted))
		attached := slices.ContainsFunc(route.Spec.ParentRefs, func(ref gatewayv1.ParentReference) bool { return ref.Name == parent.ParentRef.Name })
		if attached && accepted != nil && accepted.ObservedGeneration != 0 && accepted.ObservedGeneration < route.Generation {
			return false
		}
	}
	return true
}
