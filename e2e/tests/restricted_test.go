//go:build e2e

package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// enforceRestricted has the namespace admit only pods of the restricted Pod Security level.
func (f *fixture) enforceRestricted() {
	f.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	f.edit(namespace, func() { namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"} })
	f.eventually("Pod Security to refuse a plain pod", func(ctx context.Context) error {
		plain := &corev1.Pod{ObjectMeta: f.meta("plain"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
		if err := env.Create(ctx, plain, client.DryRunAll); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			return fmt.Errorf("the answer is %v", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}

func TestRestrictedPredictorTransformerAndGraph(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.enforceRestricted()
	service := f.service(f.uploadModel())
	service.Spec.Predictor.Batcher = &v1beta1.Batcher{MaxLatency: new(int32(1))}
	service.Spec.Transformer = &v1beta1.TransformerSpec{PodSpec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: v1beta1.ServerContainer, Image: f.load(image.ExampleTransformer), Resources: corev1.ResourceRequirements{Requests: smallRequests()},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}}}
	graph := &v1alpha1.InferenceGraph{ObjectMeta: f.meta("direct"), Spec: v1alpha1.InferenceGraphSpec{Nodes: map[string]v1alpha1.InferenceRouter{
		"root": {RouterType: v1alpha1.Sequence, Steps: []v1alpha1.InferenceStep{{ServiceURL: "http://iris-predictor/v1/models/iris:predict"}}},
	}}}
	f.create(graph)
	f.requireTransformedAnswers(f.serve(service))
	f.waitUntilGraphIsReady(graph)
	require.Equal(t, quiz.Species, awaitAnswer[predictions](f, graph.Name, "/", instances{quiz.Flowers}).Predictions)

	t.Log("Asking for tokens closes the router, although no new one can be scheduled")
	f.edit(graph, func() {
		graph.Annotations, graph.Spec.NodeSelector = map[string]string{v1alpha1.AuthAnnotation: "true"}, map[string]string{"example.com/absent": "true"}
	})
	f.eventually("the open router to go", func(ctx context.Context) error {
		var pods corev1.PodList
		err := env.List(ctx, &pods, client.InNamespace(f.namespace), client.MatchingLabels{v1alpha1.GraphLabel: graph.Name})
		for _, pod := range pods.Items {
			if pod.Spec.NodeName != "" {
				return fmt.Errorf("%s still runs", pod.Name)
			}
		}
		return err
	})
}

func TestRestrictedMultiModelServer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.enforceRestricted()
	service := f.service("")
	service.Spec.Predictor.Model.StorageURI = nil
	f.serve(service)
	require.Len(t, f.onlyPod(service).Spec.Containers, 2)
}

func TestRestrictedLanguageModels(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t)
	f.enforceRestricted()
	f.apply("llm-iris.yaml", f.llmValues())
	f.serveGroup()
	f.waitUntilLLMSettles(&v1alpha2.LLMInferenceService{ObjectMeta: f.meta("chat")})
}

func TestRestrictedCache(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	f.enforceRestricted()
	uri := f.uploadModel()
	cache := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: f.meta("iris"), Spec: stack.CacheSpec(f.key("iris"), "1Mi")}
	f.create(cache)
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	service := f.serve(f.service(uri))
	f.requireRightAnswers(service)
	require.Empty(t, f.onlyPod(service).Spec.InitContainers, "it uses the cache")
}
