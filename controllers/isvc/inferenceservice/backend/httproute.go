package backend

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// httpRoutes exposes a service through Gateway API.
type httpRoutes struct{}

func (httpRoutes) Reconcile(ctx context.Context, s Scope, resolved *render.Resolved, running Components) (Routing, error) {
	hosts, routing, err := standardNames(resolved, running)
	if err != nil || !resolved.IsPublic() {
		return routing, err
	}
	if err := s.Require(ctx, &gatewayv1.HTTPRoute{}); err != nil {
		return routing, err
	}
	key := resolved.Settings.Ingress.GatewayKey()
	if err := s.References.Get(ctx, key, &gatewayv1.Gateway{}); apierrors.IsNotFound(err) {
		routing.State = conditions.False(routestatus.ReasonNotFound,
			fmt.Sprintf("Gateway %s does not exist; create it, or correct the setting ingress.kserveIngressGateway", key))
	} else if err != nil {
		return routing, err
	}
	for _, desired := range resolved.HTTPRoutes(hosts, running.services()) {
		route, err := apply.Child(ctx, s.Writer, desired)
		if err != nil {
			return routing, err
		}
		if state := routestatus.RouteState(route, key, running.Serve()); state.IsWorseThan(routing.State) {
			routing.State = state
		}
	}
	return routing, nil
}
