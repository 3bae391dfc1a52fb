package doctor

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

// checkBehaviour names what a resource's callers will notice of its takeover.
func (e *checker) checkBehaviour(ctx context.Context, id dryrun.ID, outcome dryrun.Outcome) error {
	stored, err := e.snapshot.Stored(ctx, id)
	if err != nil || stored == nil {
		return err
	}
	warn := func(when bool, message, advice string) {
		if when {
			e.add(takeover, Warning, message, advice, id.String())
		}
	}
	switch id.GroupKind() {
	case kinds.Service.GVK().GroupKind():
		svc := cluster.As[v1beta1.InferenceService](stored)
		onKnative := slices.ContainsFunc(outcome.Children, func(child cluster.Object) bool { return child.GroupVersionKind().Group == "serving.knative.dev" })
		warn(slices.ContainsFunc(svc.Spec.Canary, func(c v1beta1.CanarySpec) bool { return c.TrafficPercent > 0 }),
			"After a takeover, the canaries of these begin to get traffic", "KServe gives them none. To keep that, set each trafficPercent to 0 first.")
		warn(!onKnative && ptr.Deref(svc.Spec.Predictor.CanaryTrafficPercent, 100) < 100,
			"After a takeover, the next edit of these starts a canary", "KServe ignores canaryTrafficPercent in Standard mode. Remove it for a rolling update.")
		warn(onKnative && svc.Spec.Predictor.Name != "",
			"After a takeover, the host of these no longer has the predictor's name", "Give their callers the host without it.")
	case kinds.LLMService.GVK().GroupKind():
		routes := slices.DeleteFunc(slices.Clone(outcome.Children), func(child cluster.Object) bool { return child.GetKind() != "HTTPRoute" })
		warn(len(routes) > 1, "After a takeover, these have several HTTPRoutes", "A policy that names the route must also name those that end in -2, -3 and so on.")
		if len(routes) == 0 {
			return nil
		}
		live, err := e.snapshot.Stored(ctx, dryrun.IDOf(routes[0]))
		warn(live == nil || countRules(live) != countRules(routes[0]),
			"After a takeover, these publish only inference, the list of models and health", "Add other paths to spec.router.extraPaths.")
		return err
	}
	return nil
}

func countRules(route cluster.Object) int {
	return len(cluster.As[gatewayv1.HTTPRoute](route).Spec.Rules)
}
