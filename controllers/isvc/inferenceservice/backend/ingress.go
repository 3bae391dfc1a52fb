package backend

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// ingresses exposes a service through an Ingress.
type ingresses struct{}

func (ingresses) Reconcile(ctx context.Context, s Scope, resolved *render.Resolved, running Components) (Routing, error) {
	hosts, routing, err := standardNames(resolved, running)
	if err != nil || !resolved.IsPublic() {
		return routing, err
	}
	desired := resolved.Ingress(hosts)
	if len(desired.Spec.Rules) == 0 {
		return routing, nil
	}
	stored, err := apply.Child(ctx, s.Writer, desired)
	if err == nil {
		routing.State, err = routestatus.IngressState(ctx, s.References, stored)
	}
	return routing, err
}

// openShiftRoutes exposes a service through Routes, or through an Ingress in a cluster that has none.
type openShiftRoutes struct{}

func (openShiftRoutes) Reconcile(ctx context.Context, s Scope, resolved *render.Resolved, running Components) (Routing, error) {
	hosts, routing, err := standardNames(resolved, running)
	if err != nil || !resolved.IsPublic() {
		return routing, err
	}
	if missing := s.Require(ctx, &thirdparty.Route{}); optionalkinds.IsMissing(missing) {
		routing, err = ingresses{}.Reconcile(ctx, s, resolved, running)
		routing.State = conditions.True(optionalkinds.ReasonMissing, "an Ingress is used, since the cluster does not serve OpenShift's Route")
		return routing, err
	} else if missing != nil {
		return routing, missing
	}
	for _, desired := range resolved.Routes(hosts, running.services()) {
		route, err := apply.Child(ctx, s.Writer, desired)
		if err != nil {
			return routing, err
		}
		if state := Admission(route); state.IsWorseThan(routing.State) {
			routing.State = state
		}
	}
	return routing, nil
}

// Admission is True if any router has admitted the route.
func Admission(route *thirdparty.Route) conditions.State {
	state := conditions.Pending("RouteNotAdmitted", "waiting for a router to admit Route "+route.Name)
	for _, router := range route.Status.Ingress {
		if router.IsTrue("Admitted") {
			return conditions.True("", "")
		}
		if c := router.Condition("Admitted"); c != nil && c.Status == metav1.ConditionFalse {
			state = conditions.False(c.Reason, fmt.Sprintf("Route %s was refused: %s", route.Name, c.Message))
		}
	}
	return state
}

// standardNames returns a service's hosts, and the Routing for when its routes work.
func standardNames(resolved *render.Resolved, running Components) (render.Hosts, Routing, error) {
	routing := Routing{Address: running[resolved.Entry().Type].Endpoint.URL, Components: map[v1beta1.ComponentType]string{}}
	hosts, err := resolved.Hosts()
	if err != nil {
		return hosts, routing, err
	}
	// What has no public host is reported under its address inside the cluster.
	routing.State, routing.URL = conditions.True("", ""), routing.Address
	if len(hosts.Service) > 0 {
		routing.URL = resolved.URL(hosts.Service[0])
	}
	for t, component := range running {
		if routing.Components[t] = component.Endpoint.URL; hosts.Components[t] != "" {
			routing.Components[t] = resolved.URL(hosts.Components[t])
		}
	}
	return hosts, routing, nil
}

var routeKinds = []client.Object{&networkingv1.Ingress{}, &gatewayv1.HTTPRoute{}, &thirdparty.Route{}}

// KeepRoutes keeps a service's routes from being pruned in this pass. A cluster that is moving
// from one kind of route to another needs the old ones until the new ones work.
func KeepRoutes(pass apply.Writer, resolved *render.Resolved) {
	if resolved.Mode != v1beta1.Standard {
		pass.Keep(&thirdparty.VirtualService{})
		pass.Keep(&corev1.Service{}) // the ExternalName
	} else if resolved.IsPublic() && resolved.Taken.Len() == 0 { // An old route may have another service's host.
		for _, kind := range routeKinds {
			pass.Keep(kind)
		}
	}
}
