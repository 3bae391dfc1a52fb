//go:build e2e

package tests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// The models of a gatewayFixture.
const (
	// tinyModel is served by llama.cpp in both namespaces. The owner's says tinySays, and the tenant's says tenantSays.
	tinyModel, tinySays, tenantSays = "acme/tiny", " Hello there", " Mine alone"
	// pairModel is a route group of llama.cpp servers, blue and green, which answer with their names.
	pairModel = "acme/pair"
	// pacedModel is the stand-in engine, whose streams wait for the test.
	pacedModel = "paced"
)

// gatewayURL has a host that nothing resolves, since each client dials a pod of its own.
const gatewayURL = "http://gateway.invalid"

// A gatewayFixture is the namespace that owns most models, a tenant's, and two replicas of the gateway.
type gatewayFixture struct {
	*trafficFixture
	tenant *fixture
	*gatewayObjects
}

// gatewayObjects are shared between subtests.
type gatewayObjects struct {
	tiny, blue, green *v1alpha2.LLMInferenceService
	paced, sleeper    *v1beta1.InferenceService
	replicas          []*http.Client
	// key has no limits.
	key string
}

// newGatewayFixture installs the gateway, with Valkey, until the end of the test, which must not be parallel.
func newGatewayFixture(t *testing.T) *gatewayFixture {
	t.Helper()
	g := &gatewayFixture{newTrafficFixture(t), newFixture(t), &gatewayObjects{}}
	var work errgroup.Group
	work.Go(func() error { _, err := llamaImage(); return err })
	work.Go(func() error { _, err := buildPlugin(); return err })
	work.Go(func() error { return env.InstallValkey(t.Context(), g.namespace) })
	work.Go(func() error { return env.Ensure(t.Context(), stack.LLMRelease, env.InstallLLMManager) })
	require.NoError(t, work.Wait())
	g.createModels()

	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, replica := range g.replicas {
			replica.CloseIdleConnections()
		}
		logs := checkPermissionsIn(ctx, podsOf(stack.LLMGatewayRelease)...)
		if t.Failed() {
			env.Diagnose(ctx, t.Output(), stack.BerthNamespace)
		}
		_, err := env.Helm(ctx, "uninstall", stack.LLMGatewayRelease, "--ignore-not-found")
		require.NoError(t, errors.Join(err, logs, env.WaitForNoPods(ctx, podsOf(stack.LLMGatewayRelease)...)))
	})
	g.install("store.secretName=" + stack.ValkeyName)
	for _, service := range []*v1alpha2.LLMInferenceService{g.tiny, g.blue, g.green} {
		g.waitUntilLLMSettles(service)
	}
	g.waitUntilReady(g.paced)
	g.key = g.newKey(g.fixture, "unlimited")
	return g
}

func (g *gatewayFixture) createModels() {
	g.tiny, g.blue, g.green = g.llamaService("tiny", strings.Fields(tinySays)...), g.llamaService("blue", "blue"), g.llamaService("green", "green")
	for service, weight := range map[*v1alpha2.LLMInferenceService]int32{g.blue: 3, g.green: 1} {
		service.Spec.Model.Name, service.Spec.Router.Route.Group, service.Spec.Router.Route.Weight = new(pairModel), new("pair"), &weight
	}
	for _, service := range []*v1alpha2.LLMInferenceService{g.tiny, g.blue, g.green} {
		server := &service.Spec.Template.Containers[0]
		server.Args = append(server.Args, "--metrics", "--embeddings", "--pooling", "mean", "--context-shift")
		g.create(service)
	}
	g.paced = stack.OpenAIService(g.meta(pacedModel), corev1.Container{Image: g.load(image.StandInEngine), Args: []string{fmt.Sprint(":", stack.EnginePort)}})
	g.create(g.paced)

	server, err := llamaImage()
	require.NoError(g.t, err)
	g.sleeper, err = env.LlamaService(g.t.Context(), g.tenant.meta("sleeper"), server, tinyModel, strings.Fields(tenantSays)...)
	require.NoError(g.t, err)
	g.create(stack.LetSleep(g.sleeper, time.Second))
}

// install installs or upgrades the chart, and connects to its new pods. The old ones may still be stopping.
func (g *gatewayFixture) install(values ...string) {
	g.t.Helper()
	values = append(values, "replicas=2", "reportInterval=1s", "metrics.authenticate=false", "extraArgs={--drain-period=2s}")
	require.NoError(g.t, checkPermissionsIn(g.t.Context(), podsOf(stack.LLMGatewayRelease)...))
	require.NoError(g.t, env.InstallComponent(g.t.Context(), stack.LLMGatewayRelease, "--reset-values", "--set", strings.Join(values, ",")))
	require.NoError(g.t, env.WaitForRollout(g.t.Context(), stack.BerthNamespace, stack.LLMGateway.Service))
	g.replicas = nil
	for _, pod := range g.readyPods(podsOf(stack.LLMGatewayRelease)...) {
		g.replicas = append(g.replicas, env.PodClient(pod, stack.LLMGateway.PodPort))
	}
	require.Len(g.t, g.replicas, 2)
}

func (f *fixture) readyPods(opts ...client.ListOption) []corev1.Pod {
	f.t.Helper()
	var pods corev1.PodList
	require.NoError(f.t, env.List(f.t.Context(), &pods, opts...))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kube.PodReady(pod) })
}

// run runs a subtest with the same namespaces.
func (g *gatewayFixture) run(name string, test func(*gatewayFixture, *testing.T)) {
	g.t.Run(name, func(t *testing.T) {
		test(&gatewayFixture{&trafficFixture{fixture: g.in(t), caller: g.caller}, g.tenant.in(t), g.gatewayObjects}, t)
	})
}

// A gatewayCaller is both vendors' clients, with one key, at one replica. Neither retries.
type gatewayCaller struct {
	openai    openai.Client
	anthropic anthropic.Client
}

// as returns a caller at one of the replicas, which take turns as n rises.
func (g *gatewayFixture) as(key string, n int) *gatewayCaller {
	replica := g.replicas[n%len(g.replicas)]
	return &gatewayCaller{
		openai.NewClient(option.WithBaseURL(gatewayURL+"/v1"), option.WithHTTPClient(replica), option.WithAPIKey(key), option.WithMaxRetries(0),
			option.WithRequestTimeout(kube.Patience)),
		anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(gatewayURL), anthropicoption.WithHTTPClient(replica),
			anthropicoption.WithAPIKey(key), anthropicoption.WithMaxRetries(0), anthropicoption.WithRequestTimeout(kube.Patience)),
	}
}

// onBoth waits until check returns nil at each replica.
func (g *gatewayFixture) onBoth(key, what string, check func(context.Context, *gatewayCaller) error) {
	g.t.Helper()
	for i := range g.replicas {
		g.eventually(what, func(ctx context.Context) error { return check(ctx, g.as(key, i)) })
	}
}

// newKey makes a key in a namespace with the plugin, and waits until both replicas know it.
func (g *gatewayFixture) newKey(in *fixture, name string, flags ...string) string {
	g.t.Helper()
	return g.awaitKey(in.berth(0, append([]string{"key", "create", name}, flags...)...))
}

var keyForm = regexp.MustCompile(`berth_\S+`)

// awaitKey waits for the key in what the plugin has printed.
func (g *gatewayFixture) awaitKey(printed string) string {
	g.t.Helper()
	key := keyForm.FindString(printed)
	g.onBoth(key, "the key to work", func(ctx context.Context, c *gatewayCaller) error {
		_, err := c.models(ctx)
		return err
	})
	return key
}

// awaitModels waits until both replicas list exactly these for a key.
func (g *gatewayFixture) awaitModels(key string, want ...string) {
	g.t.Helper()
	g.onBoth(key, fmt.Sprint("the models ", want), func(ctx context.Context, c *gatewayCaller) error {
		got, err := c.models(ctx)
		if err == nil && !slices.Equal(want, got) {
			return fmt.Errorf("they are %q", got)
		}
		return err
	})
}

// share grants the tenant one of the owner's models until the end of the test, and returns its name there.
func (g *gatewayFixture) share(model string) string {
	g.t.Helper()
	grant := &berthv1alpha1.ModelGrant{ObjectMeta: g.meta("tenant"), Spec: berthv1alpha1.ModelGrantSpec{Models: []string{model}, Namespaces: []string{g.tenant.namespace}}}
	g.createForNow(grant)
	return "publishers/" + g.namespace + "/models/" + model
}

// createForNow creates an object that goes at the end of the subtest.
func (f *fixture) createForNow(object client.Object) {
	f.t.Helper()
	f.create(object)
	f.t.Cleanup(func() {
		require.NoError(f.t, client.IgnoreNotFound(env.Delete(context.WithoutCancel(f.t.Context()), object)))
	})
}

func (c *gatewayCaller) models(ctx context.Context) (names []string, _ error) {
	page, err := c.openai.Models.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, model := range page.Data {
		names = append(names, model.ID)
	}
	return names, nil
}

// says returns a model's answer to a chat, which must not fail.
func (g *gatewayFixture) says(key, model string) string {
	g.t.Helper()
	reply, err := g.as(key, 0).chat(g.t.Context(), model)
	require.NoError(g.t, err)
	return reply.text
}

// refusalOf returns the status, code and message of an error from OpenAI's client, or else any other error's text.
func refusalOf(err error) string {
	if e, isAPI := errors.AsType[*openai.Error](err); isAPI {
		return fmt.Sprintf("%d %s: %s", e.StatusCode, e.Code, e.Message)
	} else if err != nil {
		return err.Error()
	}
	return admitted
}

const admitted = "admitted"

// awaitOutcome waits until the refusalOf a chat at each replica has the given text.
func (g *gatewayFixture) awaitOutcome(key, model, want string) {
	g.t.Helper()
	g.onBoth(key, strconv.Quote(want), func(ctx context.Context, c *gatewayCaller) error {
		if _, err := c.chat(ctx, model); !strings.Contains(refusalOf(err), want) {
			return errors.New(refusalOf(err))
		}
		return nil
	})
}

// outcome returns the refusalOf one chat.
func (g *gatewayFixture) outcome(key string, replica int, model string) string {
	_, err := g.as(key, replica).chat(g.t.Context(), model)
	return refusalOf(err)
}

type chatStream = ssestream.Stream[openai.ChatCompletionChunk]

// begin returns a stream whose first chunk has arrived. One from llama.cpp never ends, and one from pacedModel ends after step.
func (g *gatewayFixture) begin(key string, replica int, model string) *chatStream {
	g.t.Helper()
	params := chatParams(model)
	if model != pacedModel {
		params.MaxTokens = openai.Int(1 << 30)
	}
	stream := g.as(key, replica).openai.Chat.Completions.NewStreaming(g.t.Context(), params, option.WithJSONSet("ignore_eos", true))
	g.t.Cleanup(func() { stream.Close() })
	require.True(g.t, stream.Next(), "the stream ended with %s", refusalOf(stream.Err()))
	return stream
}

// finish has pacedModel decode its last token, which each of the streams must get.
func (g *gatewayFixture) finish(streams ...*chatStream) {
	g.t.Helper()
	g.askEngine(g.readyPod(g.paced), http.MethodPost, "/step")
	for _, stream := range streams {
		require.True(g.t, stream.Next(), "the stream ended with %s", refusalOf(stream.Err()))
		require.Equal(g.t, "length", stream.Current().Choices[0].FinishReason)
		require.False(g.t, stream.Next())
		require.NoError(g.t, stream.Err())
	}
}

// throughService is an order for the caller's pod, which reaches the gateway as an application would.
func (g *gatewayFixture) throughService(key, model string) traffic.Order {
	return traffic.Order{
		Kind: traffic.Chat, Address: stack.LLMGateway.Service + "." + stack.LLMGateway.Namespace, Path: "/v1/chat/completions",
		Model: model, Header: map[string]string{"Authorization": "Bearer " + key},
	}
}

func (g *gatewayFixture) enginePod(service *v1alpha2.LLMInferenceService) corev1.Pod {
	g.t.Helper()
	pods := g.readyPods(client.InNamespace(g.namespace), client.MatchingLabels{"app.kubernetes.io/name": service.Name})
	require.Len(g.t, pods, 1)
	return pods[0]
}

// askEngine goes past the gateway.
func (g *gatewayFixture) askEngine(pod corev1.Pod, method, path string) string {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, "http://engine.invalid"+path, nil)
	require.NoError(g.t, err)
	request.Close = true
	response, err := env.PodClient(pod, stack.EnginePort).Do(request)
	require.NoError(g.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(g.t, err)
	require.Equal(g.t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

// tinyMetric returns one of llama.cpp's own figures for the owner's tinyModel.
func (g *gatewayFixture) tinyMetric(name string) int64 {
	g.t.Helper()
	_, rest, _ := strings.Cut(g.askEngine(g.enginePod(g.tiny), http.MethodGet, "/metrics"), "\nllamacpp:"+name+" ")
	var value float64
	_, err := fmt.Sscan(rest, &value)
	require.NoError(g.t, err, name)
	return int64(value)
}

// usageOf waits until the plugin reports that many requests of a key, and returns their usage.
func (f *fixture) usageOf(key string, requests int64) (usage berthv1alpha1.Usage) {
	f.t.Helper()
	f.eventually("the usage of "+key, func(context.Context) error {
		var summary struct{ Rows []berthv1alpha1.UsageRow }
		require.NoError(f.t, json.Unmarshal([]byte(f.berth(0, "usage", "--by", "key", "-o", "json")), &summary))
		rows := summary.Rows
		i := slices.IndexFunc(rows, func(row berthv1alpha1.UsageRow) bool { return row.Key == key })
		if i < 0 || rows[i].Requests < requests {
			return fmt.Errorf("the rows are %+v", rows)
		}
		usage = rows[i].Usage
		return nil
	})
	require.Equal(f.t, requests, usage.Requests)
	return usage
}
