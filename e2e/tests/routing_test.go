//go:build e2e

package tests

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// TestRouting changes a cluster-wide setting, so it does not run in parallel.
func TestRouting(t *testing.T) {
	f := newFixture(t)
	model := f.uploadModel()
	plain, transformed := f.service(model), f.service(model)
	transformed.Name = "transformed"
	transformed.Spec.Transformer = f.transformer()
	f.create(plain)
	f.create(transformed)

	for _, routing := range []stack.Routing{stack.ByIngress, stack.ByHTTPRoute} {
		f.configure(stack.Settings{Routing: routing})
		t.Run(string(routing)+"/predictor", func(t *testing.T) {
			f := f.in(t)
			f.waitForRouting(plain, routing)
			f.requireRightAnswers(plain)
		})
		t.Run(string(routing)+"/transformer", func(t *testing.T) {
			f := f.in(t)
			f.waitForRouting(transformed, routing)
			f.requireTransformedAnswers(transformed)
		})
	}

	f.configure(stack.Settings{Routing: stack.ByHTTPRoute, PathTemplate: "/serving/{{ .Namespace }}/{{ .Name }}"})
	t.Run("HTTPRoute/path", func(t *testing.T) {
		byPath := plain.DeepCopy()
		byPath.Status.URL = "http://example.com/serving/" + f.namespace + "/" + plain.Name
		f.in(t).requireRightAnswers(byPath)
	})
}

func TestCollocatedTransformer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.service(f.uploadModel())
	service.Spec.Predictor.Containers = []corev1.Container{{
		Name:      v1beta1.TransformerContainer,
		Image:     f.load(image.ExampleTransformer),
		Args:      []string{"--model_name=" + service.Name, "--predictor_host=localhost:8080", "--http_port=8000"},
		Ports:     []corev1.ContainerPort{{ContainerPort: 8000}},
		Resources: corev1.ResourceRequirements{Requests: smallRequests()},
	}}
	f.requireTransformedAnswers(f.serve(service))
	require.Len(t, f.onlyPod(service).Spec.Containers, 2)
}

func smallRequests() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
}

// waitForRouting also waits for the other kind of route to go, so that it cannot be what answers.
func (f *fixture) waitForRouting(service *v1beta1.InferenceService, want stack.Routing) {
	f.t.Helper()
	routes := map[stack.Routing]client.Object{stack.ByIngress: &networkingv1.Ingress{}, stack.ByHTTPRoute: &gatewayv1.HTTPRoute{}}
	f.eventually(fmt.Sprintf("%s to have only an %s", service.Name, want), func(ctx context.Context) error {
		for kind, route := range routes {
			err := env.Get(ctx, client.ObjectKeyFromObject(service), route)
			if client.IgnoreNotFound(err) != nil {
				return err
			}
			if exists := err == nil; exists != (kind == want) {
				return fmt.Errorf("%s exists: %t", kind, exists)
			}
		}
		return nil
	})
	f.waitUntilReady(service)
	if want == stack.ByHTTPRoute {
		f.waitUntilAccepted(service)
	}
}

// requireTransformedAnswers uses a request that the predictor would refuse, and expects an answer
// that it would not give.
func (f *fixture) requireTransformedAnswers(service *v1beta1.InferenceService) {
	f.t.Helper()
	flowers, want := transformedQuiz()
	got, err := stack.Predict(f.t.Context(), env, service, flowers)
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

func (f *fixture) transformer() *v1beta1.TransformerSpec {
	return &v1beta1.TransformerSpec{PodSpec: corev1.PodSpec{Containers: []corev1.Container{{
		Name:      "kserve-container",
		Image:     f.load(image.ExampleTransformer),
		Resources: corev1.ResourceRequirements{Requests: smallRequests()},
	}}}}
}

// transformedQuiz is the quiz as the example transformer takes and answers it.
func transformedQuiz() (flowers []any, want []string) {
	type flower struct {
		SepalLength float64 `json:"sepal_length_mm"`
		SepalWidth  float64 `json:"sepal_width_mm"`
		PetalLength float64 `json:"petal_length_mm"`
		PetalWidth  float64 `json:"petal_width_mm"`
	}
	for i, cm := range quiz.Flowers {
		flowers = append(flowers, flower{cm[0] * 10, cm[1] * 10, cm[2] * 10, cm[3] * 10})
		want = append(want, "Iris "+quiz.Species[i])
	}
	return flowers, want
}

// waitUntilAccepted waits until Traefik has taken up the service's HTTPRoute.
func (f *fixture) waitUntilAccepted(service *v1beta1.InferenceService) {
	f.t.Helper()
	route := &gatewayv1.HTTPRoute{ObjectMeta: f.meta(service.Name)}
	require.NoError(f.t, env.WaitFor(f.t.Context(), route, "to be accepted", func() error {
		for _, parent := range route.Status.Parents {
			if meta.IsStatusConditionTrue(parent.Conditions, string(gatewayv1.RouteConditionAccepted)) {
				return nil
			}
		}
		return fmt.Errorf("its status is %+v", route.Status)
	}))
}
