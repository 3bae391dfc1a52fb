//go:build e2e

package tests

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func onKnative(object client.Object) {
	object.SetAnnotations(map[string]string{serving.DeploymentModeAnnotation: string(v1beta1.Knative)})
}

// newKnativeFixture has a model with one port, since Knative allows no more.
func newKnativeFixture(t *testing.T) *trafficFixture {
	t.Helper()
	besideNeighbours(t, stack.Knative)
	d := newTrafficFixture(t)
	onKnative(d.model)
	d.model.Spec.Predictor.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: traffic.HTTPPort}}
	return d
}

// byKnative leads to a public URL, through Knative's network layer.
func byKnative(url string) traffic.Order {
	return traffic.Order{Address: stack.KnativeGateway.Service + "." + stack.KnativeGateway.Namespace, Host: strings.TrimPrefix(url, "http://")}
}

func askKnative[Out any](f *fixture, url string, in any) (out Out) {
	f.t.Helper()
	f.eventually("an answer from "+url, func(ctx context.Context) (err error) {
		out, err = jsonhttp.Post[Out](ctx, env.HTTPClient(stack.KnativeGateway), url, in)
		return err
	})
	return out
}

func TestKnativeServesADownloadedModelAndAGraph(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.Knative)
	f := newFixture(t)
	f.startPeer()
	service := f.service(f.uploadModel())
	onKnative(service)
	service.Spec.Predictor.Logger = &v1beta1.LoggerSpec{Mode: v1beta1.LogAll, URL: new("http://peer/sink")}
	f.waitUntilSettled(f.serve(service))
	require.Equal(t, quiz.Species, askKnative[predictions](f, service.Status.URL+"/v1/models/iris:predict", instances{quiz.Flowers}).Predictions)
	f.eventually("the logger's events", func(context.Context) error {
		if len(awaitAnswer[[]any](f, "peer", "/events", nil)) == 0 {
			return errors.New("there is none")
		}
		return nil
	})

	graph := &v1alpha1.InferenceGraph{ObjectMeta: f.meta("relay")}
	f.apply("knative-graph.yaml", f.namespace)
	f.waitUntilGraphIsReady(graph)
	require.Equal(t, quiz.Species, askKnative[predictions](f, graph.Status.URL, instances{quiz.Flowers}).Predictions)

	require.NoError(t, env.Delete(t.Context(), service))
	f.waitUntilGone(f.childOfKind(service, "serving.knative.dev/v1", "Service"))
}

func TestKnativeRunsATransformer(t *testing.T) {
	t.Parallel()
	besideNeighbours(t, stack.Knative)
	f := newFixture(t)
	service := f.service(f.uploadModel())
	onKnative(service)
	service.Spec.Transformer = f.transformer()
	f.serve(service)
	flowers, want := transformedQuiz()
	require.Equal(t, want, askKnative[predictions](f, service.Status.URL+"/v1/models/iris:predict", map[string]any{"instances": flowers}).Predictions)
}

func TestKnativeSplitsACanaryAndPromotesIt(t *testing.T) {
	t.Parallel()
	d := newKnativeFixture(t)
	d.waitUntilSettled(d.serve(d.model))
	load := byKnative(d.model.Status.URL)
	d.awaitAnswers(load, "v1")

	d.release("v2", "", new(int64(20)))
	d.awaitAnswers(load, "v1", "v2")
	d.requireShares(load, 400, map[string]int{"v1": 80, "v2": 20}, 7)
	d.waitFor(d.model, "to show the split", func() bool { return len(d.model.Status.Components[v1beta1.PredictorComponent].Traffic) == 2 })

	d.release("v2", "", new(int64(0)))
	d.awaitAnswers(load, "v1")
	d.release("v2", "", nil)
	d.awaitAnswers(load, "v2")
	d.waitUntilSettled(d.model)
	require.Equal(t, "m-predictor-00002", d.model.Status.Components[v1beta1.PredictorComponent].LatestRolledoutRevision, "a change of share made a revision")
}

func TestKnativeScalesToZeroAndKeepsAPrivateModelInside(t *testing.T) {
	t.Parallel()
	d := newKnativeFixture(t)
	d.model.Spec.Predictor.MinReplicas = new(int32(0))
	d.serve(d.model)
	public := byKnative(d.model.Status.URL)
	d.awaitAnswers(public, "v1")
	d.awaitPods(0)
	d.waitUntilSettled(d.model)
	require.Equal(t, map[string]int{"v1": 20}, d.send(traffic.Order{Address: public.Address, Host: public.Host, Callers: 20}))

	d.edit(d.model, func() { d.model.Labels = map[string]string{"networking.kserve.io/visibility": "cluster-local"} })
	d.awaitAnswers(public, "404, Retry-After : 404 page not found\n")
	d.waitFor(d.model, "to lose its public URL", func() bool { return d.model.Status.URL == d.model.Status.Address.URL })
	d.awaitAnswers(traffic.Order{Address: strings.TrimPrefix(d.model.Status.URL, "http://")}, "v1")
}

func TestKnativeNamesACrashAndRecovers(t *testing.T) {
	t.Parallel()
	d := newKnativeFixture(t)
	d.model.Spec.Predictor.Containers[0].Env = []corev1.EnvVar{{Name: traffic.FaultVariable, Value: "no such weights"}}
	d.create(d.model)
	require.NoError(t, env.WaitForReadyCondition(t.Context(), d.model, "to name the crash", func(c serving.Condition) bool {
		return c.Status == metav1.ConditionFalse && strings.Contains(c.Message, "no such weights")
	}))
	d.release("v2", "", nil)
	d.waitUntilSettled(d.model)
	d.awaitAnswers(byKnative(d.model.Status.URL), "v2")
}
