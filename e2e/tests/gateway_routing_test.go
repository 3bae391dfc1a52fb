//go:build e2e

package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-serving/berth/apis/serving/v1beta1"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// firstReplica is the pod behind the callers with an even number.
func (g *gatewayFixture) firstReplica() corev1.Pod {
	return g.readyPods(podsOf(stack.LLMGatewayRelease)...)[0]
}

// awaitMetric waits for a line of the first replica's metrics.
func (g *gatewayFixture) awaitMetric(pattern string) {
	g.t.Helper()
	metrics := env.PodClient(g.firstReplica(), 8080)
	defer metrics.CloseIdleConnections()
	g.eventually("the metric "+pattern, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, gatewayURL+"/metrics", nil)
		if err != nil {
			return err
		}
		response, err := metrics.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		if err == nil && !regexp.MustCompile("(?m)^"+pattern+"$").Match(page) {
			err = errors.New("there is no such line")
		}
		return err
	})
}

func (g *gatewayFixture) testOtherCalls(t *testing.T) {
	c := g.as(g.newKey(g.fixture, "listener"), 0).openai
	var ranked struct{ Results []struct{ Index int } }
	require.NoError(t, c.Post(t.Context(), "rerank", map[string]any{"model": pacedModel, "query": "a secret", "documents": []string{"b"}}, &ranked))
	require.Len(t, ranked.Results, 1)
	require.EqualValues(t, 11, g.usageOf("listener", 1).InputTokens)

	heard, err := c.Audio.Transcriptions.New(t.Context(), openai.AudioTranscriptionNewParams{
		Model: "publishers/" + g.namespace + "/models/" + pacedModel, File: openai.File(strings.NewReader("a secret"), "a.wav", "audio/wav"),
	})
	require.NoError(t, err)
	require.Equal(t, pacedModel+": a secret", heard.Text)
	speech, err := c.Audio.Speech.New(t.Context(), openai.AudioSpeechNewParams{Model: pacedModel, Input: "a secret"})
	require.NoError(t, err)
	defer speech.Body.Close()
	sound, err := io.ReadAll(speech.Body)
	require.NoError(t, err)
	require.Equal(t, "word", string(sound))

	g.awaitMetric(`gen_ai_client_token_usage_sum\{caller_namespace="` + g.namespace + `",gen_ai_operation_name="rerank",.*gen_ai_token_type="input"\} 11`)
	g.eventually("a record of each request", func(ctx context.Context) error {
		log, err := env.Log(ctx, new(g.firstReplica()), corev1.PodLogOptions{})
		require.NotContains(t, log, "a secret")
		if n := strings.Count(log, `"key":"listener"`); n != 3 {
			return errors.Join(err, fmt.Errorf("there are %d", n))
		}
		return nil
	})
}

// testAdapter is only about the adapter's name. The server has a command of its own, and does not load it.
func (g *gatewayFixture) testAdapter(t *testing.T) {
	const adapter = "acme/sql"
	service := g.llamaService("adapted", "adapted")
	service.Spec.Model.Name = new("acme/base")
	service.Spec.Model.LoRA = &v1alpha2.LoRASpec{Adapters: []v1alpha2.LLMModelSpec{{Name: new(adapter), URI: service.Spec.Model.URI}}}
	g.createForNow(service)
	key := g.newKey(g.fixture, "adapter", "--model", adapter)
	g.waitUntilLLMSettles(service)
	g.awaitModels(key, adapter)
	require.Contains(t, g.says(key, adapter), "adapted")
	require.Contains(t, g.outcome(key, 0, "acme/base"), "404 model_not_found")
}

func (g *gatewayFixture) testQueueAndCanary(t *testing.T) {
	const model, flood = "narrow", 40
	service := stack.OpenAIService(g.meta(model), corev1.Container{
		Image: g.load(image.StandInEngine), Args: []string{fmt.Sprint(":", stack.EnginePort)}, Env: []corev1.EnvVar{{Name: "MAX_RUNNING", Value: "1"}},
	})
	g.createForNow(service)
	g.waitUntilReady(service)
	guest, shared, engine := g.newKey(g.tenant, "patient"), g.share(model), g.readyPod(service)
	g.awaitOutcome(guest, shared, admitted)

	t.Log("The owner fills the engine and the queue, and then a guest asks once")
	var callers errgroup.Group
	var answered atomic.Int32
	for range flood {
		callers.Go(func() error {
			defer answered.Add(1)
			_, err := g.as(g.key, 0).streamChat(t.Context(), model, false)
			return err
		})
	}
	g.awaitMetric(`berth_gateway_queued_requests\{namespace="` + g.namespace + `",service="narrow-predictor"\} [23]\d`)
	var before int32
	callers.Go(func() error {
		_, err := g.as(guest, 0).chat(t.Context(), shared)
		before = answered.Load()
		return err
	})
	g.eventually("every stream to end", func(context.Context) error {
		if g.askEngine(engine, http.MethodPost, "/step"); answered.Load() < flood {
			return fmt.Errorf("%d have", answered.Load())
		}
		return nil
	})
	require.NoError(t, callers.Wait())
	require.Less(t, before, int32(flood*3/4), "the guest waits for those that the engine has, and not for the owner's queue")

	g.edit(service, func() {
		service.Spec.Predictor.CanaryTrafficPercent = new(int64(20))
		server := &service.Spec.Predictor.Containers[0]
		server.Env = append(server.Env, corev1.EnvVar{Name: "WORD", Value: "canary"})
	})
	order := g.throughService(g.key, model)
	g.awaitAnswers(order, "canary", "word")
	g.requireShares(order, 400, map[string]int{"word": 80, "canary": 20}, 9)

	g.edit(service, func() {
		server := &service.Spec.Predictor.Containers[0]
		server.Env = append(server.Env, corev1.EnvVar{Name: "BROKEN", Value: "true"})
	})
	g.sendUntil(service, order, v1beta1.ReasonErrorRate)
	g.awaitAnswers(order, "word")
}
