//go:build e2e

package tests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

func TestGraph(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.apply("graph.yaml", f.namespace) // before its services, which it waits for
	uri, loudSpecies := f.uploadLoudModel()
	loud := f.service(uri)
	loud.Name = "loud"
	f.create(loud)
	f.create(f.service(f.uploadModel()))
	f.startPeer()
	graph := &v1alpha1.InferenceGraph{ObjectMeta: f.meta("garden")}
	f.waitUntilGraphIsReady(graph)

	t.Run("all four types of node", func(t *testing.T) {
		f := f.in(t)
		chained := awaitAnswer[struct{ Echo map[string]predictions }](f, graph.Name, "/", instances{quiz.Flowers})
		require.Equal(t, map[string]predictions{"iris": {quiz.Species}, "loud": {loudSpecies}}, chained.Echo)
		require.Contains(t, f.berth(0, "predict", graph.Name, "-d", f.json(quiz.Flowers)), f.json(loudSpecies))

		seen := map[string]bool{}
		f.eventually("both sides of the Splitter", func(context.Context) error {
			answer := awaitAnswer[predictions](f, graph.Name, "/", instances{quiz.Flowers[:1]}).Predictions
			if seen[fmt.Sprint(answer)] = true; len(seen) < 2 {
				return fmt.Errorf("only %v has answered", answer)
			}
			return nil
		})
		require.Equal(t, map[string]bool{fmt.Sprint(quiz.Species[:1]): true, fmt.Sprint(loudSpecies[:1]): true}, seen)

		_, err := postOnce[any](t.Context(), f, graph.Name, "/", instances{})
		require.ErrorContains(t, err, "None of the routes matched")
		_, err = postOnce[any](t.Context(), f, graph.Name, "/", instances{[][]float64{{1}, {2}}})
		require.ErrorContains(t, err, "400", "the Hard step's own refusal")
	})

	t.Run("rolling the router loses no request", func(t *testing.T) {
		f := f.in(t)
		f.startTraffic("http://"+graph.Name, 8)
		var old corev1.PodList
		require.NoError(t, env.List(t.Context(), &old, client.InNamespace(f.namespace), client.MatchingLabels{v1alpha1.GraphLabel: graph.Name}))
		require.Len(t, old.Items, 1)

		f.annotate(graph, "example.com/version", "2")
		f.waitUntilGone(&old.Items[0])
		f.requireNoFailedRequest()
	})

	t.Run("the memory for bodies follows the container's limit", func(t *testing.T) {
		f := f.in(t)
		f.edit(graph, func() {
			graph.Spec.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("200Mi")}
		})
		f.eventually("a router with 40% of 200 MiB", func(ctx context.Context) error {
			var pods corev1.PodList
			err := env.List(ctx, &pods, client.InNamespace(f.namespace), client.MatchingLabels{v1alpha1.GraphLabel: graph.Name})
			for _, pod := range pods.Items {
				if log, _ := env.Log(ctx, &pod, corev1.PodLogOptions{}); strings.Contains(log, `"memoryForBodies":"80.0 MiB"`) {
					return nil
				}
			}
			return cmp.Or(err, errors.New("no pod has logged that"))
		})
	})
}

func (f *fixture) waitUntilGraphIsReady(graph *v1alpha1.InferenceGraph) {
	f.t.Helper()
	require.NoError(f.t, env.WaitFor(f.t.Context(), graph, "to be ready", func() error {
		if !graph.Status.IsTrue(serving.Ready) {
			return fmt.Errorf("its conditions are %+v", graph.Status.Conditions)
		}
		return nil
	}))
}
