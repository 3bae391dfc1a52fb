package inferencegraph

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

const (
	reasonServiceNotFound = "ServiceNotFound"
	reasonServiceNotReady = "ServiceNotReady"
)

// ServiceNames returns the InferenceServices that a graph calls, sorted.
func ServiceNames(g *v1alpha1.InferenceGraph) (names []string) {
	for _, node := range g.Spec.Nodes {
		for _, step := range node.Steps {
			if step.ServiceName != "" {
				names = append(names, strings.TrimSpace(step.ServiceName))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// resolveServices returns a copy of g in which each serviceName has its serviceUrl, or nil while
// one has none. It sets worst to the state of the service that is worst off.
func resolveServices(ctx context.Context, cache client.Reader, g *v1alpha1.InferenceGraph, worst *conditions.State) (*v1alpha1.InferenceGraph, error) {
	urls, complete := map[string]string{}, true
	*worst = conditions.True("", "")
	for _, name := range ServiceNames(g) {
		url, state, err := resolveService(ctx, cache, client.ObjectKey{Namespace: g.Namespace, Name: name})
		if failure.IsOutage(err) {
			return nil, err
		} else if err != nil {
			state = conditions.FromError(err)
		}
		if state.IsWorseThan(*worst) {
			*worst = state
		}
		urls[name], complete = url, complete && url != ""
	}
	if !complete {
		return nil, nil
	}
	resolved := g.DeepCopy()
	for _, node := range resolved.Spec.Nodes {
		for i, step := range node.Steps {
			if step.ServiceName != "" {
				node.Steps[i].ServiceURL = urls[strings.TrimSpace(step.ServiceName)]
			}
		}
	}
	return resolved, nil
}

func resolveService(ctx context.Context, cache client.Reader, key client.ObjectKey) (url string, state conditions.State, err error) {
	svc := &v1beta1.InferenceService{}
	if err := cache.Get(ctx, key, svc); apierrors.IsNotFound(err) {
		return "", conditions.False(reasonServiceNotFound, "InferenceService "+key.Name+" does not exist; create it, or correct the step's serviceName"), nil
	} else if err != nil {
		return "", state, err
	}
	endpoint.Normalize(svc)
	url = endpoint.Address(svc)
	switch why := endpoint.Unready(svc); {
	case why == "" && url != "":
		state = conditions.True("", "")
	case why == "":
		state = conditions.Pending(reasonServiceNotReady, "InferenceService "+key.Name+" has no address yet")
	case svc.Status.Condition(serving.Ready) != nil && svc.Status.Condition(serving.Ready).Status == metav1.ConditionFalse:
		state = conditions.False(reasonServiceNotReady, why)
	default:
		state = conditions.Pending(reasonServiceNotReady, why)
	}
	if manifest.IsMultiModel(svc) && svc.Spec.Transformer == nil {
		return url, state, nil
	}
	protocol, err := endpoint.ProtocolOf(ctx, cache, svc)
	if err != nil {
		return "", state, err
	}
	return protocol.URL(url, endpoint.ModelName(svc)), state, nil
}

// withRunningNodes returns a copy of g with the nodes that its router has, or nil if it has no router.
// A missing service thus holds back no other edit, least of all one that asks for tokens.
func withRunningNodes(ctx context.Context, s backend.Scope, g *v1alpha1.InferenceGraph) (*v1alpha1.InferenceGraph, error) {
	pod, err := runningPod(ctx, s, g.Name)
	for _, c := range pod.Containers {
		var running v1alpha1.InferenceGraphSpec
		if len(c.Args) > 1 && c.Args[0] == specFlag && json.Unmarshal([]byte(strings.ReplaceAll(c.Args[1], "$$", "$")), &running) == nil {
			g = g.DeepCopy()
			g.Spec.Nodes = running.Nodes
			return g, nil
		}
	}
	return nil, err
}

func runningPod(ctx context.Context, s backend.Scope, name string) (corev1.PodSpec, error) {
	standard, knative := &appsv1.Deployment{}, &thirdparty.KnativeService{}
	found, err := s.Writer.Existing(ctx, name, standard)
	if found {
		return standard.Spec.Template.Spec, nil
	}
	if err == nil && s.Kinds.Known(knative) {
		if found, err = s.Writer.Existing(ctx, name, knative); found {
			return knative.Spec.Template.Spec.PodSpec, nil
		}
	}
	return corev1.PodSpec{}, err
}
