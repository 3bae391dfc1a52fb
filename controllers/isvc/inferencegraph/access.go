package inferencegraph

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/workload"
)

const authFlag = "--enable-auth"

// requiresToken takes any value that does not say no for a yes, so that a typing error cannot leave a router open.
func requiresToken(g *v1alpha1.InferenceGraph) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(strings.TrimSpace(g.Annotations[v1alpha1.AuthAnnotation])))
}

func checksTokens(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, authFlag) })
}

// mustCutOver reports whether pods that check no token may be running, although the graph requires one.
func mustCutOver(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph) (bool, error) {
	live := &appsv1.Deployment{}
	if found, err := s.Writer.Existing(ctx, g.Name, live); !found || !requiresToken(g) {
		return false, err
	}
	underWay := live.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && !workload.From(live).IsRolledOut()
	return underWay || !checksTokens(live.Spec.Template.Spec), nil
}

// removeOpenKnativeRouter deletes one that checks no token although the graph requires it, and
// reports whether there was one. Knative would let the old revision serve until a new one is ready.
func removeOpenKnativeRouter(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph) (bool, error) {
	live := &thirdparty.KnativeService{}
	if !requiresToken(g) || !s.Kinds.Known(live) {
		return false, nil
	}
	if found, err := s.Writer.Existing(ctx, g.Name, live); !found || checksTokens(live.Spec.Template.Spec.PodSpec) {
		return false, err
	}
	return true, s.Writer.Remove(ctx, live, g.Name)
}

// closeAccess is for a pass that could not apply the router. It deletes one that should check
// tokens and does not, and takes a cluster-local one off its public routes.
func closeAccess(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph) error {
	var errs []error
	if serving.IsClusterLocal(g.Labels) {
		errs = append(errs, s.Writer.Remove(ctx, &thirdparty.Route{}, ""), backend.HideKnativeServices(ctx, s, g.Name))
	}
	live := &appsv1.Deployment{}
	found, err := s.Writer.Existing(ctx, g.Name, live)
	if found && requiresToken(g) && !checksTokens(live.Spec.Template.Spec) {
		errs = append(errs, s.Writer.Remove(ctx, &corev1.Service{}, g.Name), s.Writer.Remove(ctx, live, g.Name))
	}
	return errors.Join(append(errs, err)...)
}
