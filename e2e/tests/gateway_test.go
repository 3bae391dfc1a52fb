//go:build e2e

package tests

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// TestGatewayForLanguageModels is not parallel, since it stops the managers and times a revocation.
// Its subtests share the models and run in order, but each can also run alone.
func TestGatewayForLanguageModels(t *testing.T) {
	g := newGatewayFixture(t)
	g.run("both kinds of service appear by themselves", (*gatewayFixture).testModels)
	g.run("each kind of request is served", (*gatewayFixture).testCalls)
	g.run("other paths and unsafe fields are refused", (*gatewayFixture).testClosed)
	g.run("each client reads the errors", (*gatewayFixture).testErrors)
	g.run("a key is rotated and revoked, and expires", (*gatewayFixture).testKeys)
	g.run("a ServiceAccount's token is a key", (*gatewayFixture).testTokens)
	g.run("a sleeping model wakes", (*gatewayFixture).testWake)
	g.run("a grant shares a model and shadows none", (*gatewayFixture).testGrant)
	g.run("each namespace has its own salt", (*gatewayFixture).testSalt)
	g.run("a group keeps its shares", (*gatewayFixture).testGroup)
	g.run("rerank and audio are served, measured and recorded", (*gatewayFixture).testOtherCalls)
	g.run("an adapter is a model of its own", (*gatewayFixture).testAdapter)
	g.run("namespaces take turns, and a canary keeps its share", (*gatewayFixture).testQueueAndCanary)
	g.run("the recorded tokens are the engine's own", (*gatewayFixture).testUsage)
	g.run("a disconnect cancels", (*gatewayFixture).testDisconnect)
	g.run("top shows the requests and tokens", (*gatewayFixture).testTop)
	g.run("a broken stream is charged and marked", (*gatewayFixture).testBrokenStream)
	g.run("limits are exact across replicas", (*gatewayFixture).testExactLimits)
	g.run("a tenant cannot raise a cap", (*gatewayFixture).testCap)
	g.run("an owner closes the other ways", (*gatewayFixture).testGatewayOnly)
	g.run("it serves while the managers are down", (*gatewayFixture).testWithoutManagers)
	g.run("limits hold while Valkey is down", (*gatewayFixture).testWithoutValkey)
	g.run("a rollout finishes streams and keeps budgets", (*gatewayFixture).testRollout)
}

func (g *gatewayFixture) testModels(t *testing.T) {
	g.awaitModels(g.key, pairModel, tinyModel, pacedModel)
	g.awaitModels(g.newKey(g.tenant, "lister"), tinyModel)
	narrow := g.newKey(g.fixture, "narrow", "--model", pacedModel)
	g.awaitModels(narrow, pacedModel)
	require.Contains(t, g.outcome(narrow, 0, tinyModel), "404 model_not_found")

	c := g.as(g.key, 0)
	model, err := c.openai.Models.Get(t.Context(), tinyModel)
	require.NoError(t, err)
	require.Equal(t, g.namespace, model.OwnedBy)
	page, err := c.anthropic.Models.List(t.Context(), anthropic.ModelListParams{})
	require.NoError(t, err)
	require.Len(t, page.Data, 3)
	require.Equal(t, pairModel, page.Data[0].ID)
}

func (g *gatewayFixture) testCalls(t *testing.T) {
	for name, call := range sdkCalls {
		reply, err := call(g.as(g.key, 0), t.Context(), tinyModel)
		require.NoError(t, err, "%s: %s", name, refusalOf(err))
		if name != embedding {
			assert.Equal(t, tinySays, reply.text, name)
		}
		assert.Equal(t, name != withoutUsage, reply.input > 0, name)
	}
	count, err := g.as(g.key, 1).anthropic.Messages.CountTokens(t.Context(), anthropic.MessageCountTokensParams{Model: tinyModel, Messages: messageParams(tinyModel).Messages})
	require.NoError(t, err)
	require.Positive(t, count.InputTokens)
}

func (g *gatewayFixture) testClosed(t *testing.T) {
	c, body := g.as(g.key, 0), map[string]string{"model": tinyModel, "content": "Hello"}
	for _, path := range []string{"/metrics", "/slots", "/props", "/lora-adapters", "/health"} {
		g.askEngine(g.enginePod(g.tiny), http.MethodGet, path)
		require.Contains(t, refusalOf(c.openai.Get(t.Context(), path, nil, nil, option.WithBaseURL(gatewayURL))), "404 unknown_url", path)
	}
	for _, path := range []string{"/tokenize", "/completion", "/chat/completions", "/v1/load_lora_adapter"} {
		require.Contains(t, refusalOf(c.openai.Post(t.Context(), path, body, nil, option.WithBaseURL(gatewayURL))), "404 unknown_url", path)
	}
	require.Contains(t, refusalOf(c.openai.Get(t.Context(), "chat/completions", nil, nil)), "405 method_not_allowed")

	for field, value := range map[string]any{
		"lora": []any{map[string]int{"id": 0, "scale": 1}}, "lora_path": "other", "id_slot": 1, "kv_transfer_params": map[string]bool{"do_remote_decode": true},
	} {
		_, err := c.openai.Chat.Completions.New(t.Context(), chatParams(tinyModel), option.WithJSONSet(field, value))
		require.Contains(t, refusalOf(err), "400 invalid_request: "+field+" is not allowed")
	}
}

func (g *gatewayFixture) testErrors(t *testing.T) {
	perMinute, perDay := g.newKey(g.fixture, "per-minute", "--requests-per-minute", "1"), g.newKey(g.fixture, "per-day", "--tokens-per-day", "0")
	g.says(perMinute, tinyModel)
	for _, want := range []struct {
		key, model, kind, code string
		status                 int
		retry                  bool
	}{
		{"wrong", tinyModel, "authentication_error", "invalid_api_key", http.StatusUnauthorized, false},
		{g.key, "absent", "not_found_error", "model_not_found", http.StatusNotFound, false},
		{g.key, "", "invalid_request_error", "invalid_request", http.StatusBadRequest, false},
		{perMinute, tinyModel, "rate_limit_error", "rate_limit_exceeded", http.StatusTooManyRequests, true},
		{perDay, tinyModel, "rate_limit_error", "insufficient_quota", http.StatusTooManyRequests, false},
	} {
		var fromOpenAI *openai.Error
		_, err := g.as(want.key, 0).chat(t.Context(), want.model)
		require.ErrorAs(t, err, &fromOpenAI)
		assert.Equal(t, []any{want.status, want.kind, want.code}, []any{fromOpenAI.StatusCode, fromOpenAI.Type, fromOpenAI.Code})
		var fromAnthropic *anthropic.Error
		_, err = g.as(want.key, 1).streamMessage(t.Context(), want.model)
		require.ErrorAs(t, err, &fromAnthropic)
		assert.Equal(t, []any{want.status, want.kind}, []any{fromAnthropic.StatusCode, string(fromAnthropic.Type())})
		for _, header := range []http.Header{fromOpenAI.Response.Header, fromAnthropic.Response.Header} {
			assert.Equal(t, fmt.Sprint(want.retry), header.Get("X-Should-Retry"), want.code)
			assert.Equal(t, want.retry, header.Get("Retry-After") != "", want.code)
		}
	}

	// llama.cpp's own errors have a number for their code.
	_, err := g.as(g.key, 0).openai.Chat.Completions.New(t.Context(), chatParams(tinyModel), option.WithJSONDel("messages"))
	require.Regexp(t, `^400 engine_error: .*messages`, refusalOf(err))
}

func (g *gatewayFixture) testKeys(t *testing.T) {
	first := g.newKey(g.fixture, "app")
	require.Equal(t, tinySays, g.says(first, tinyModel))
	require.NotContains(t, g.kubectl("get", "apikey", "app", "--namespace", g.namespace, "--output", "yaml"), first[strings.LastIndex(first, "_"):])
	require.Regexp(t, `\sapp\s`, g.berth(0, "key", "list"))

	second := g.awaitKey(g.berth(0, "key", "rotate", "app", "--grace", "1h"))
	require.Equal(t, tinySays, g.says(first, tinyModel), "the old key works for a while")
	third := g.awaitKey(g.berth(0, "key", "rotate", "app", "--grace", "0"))
	for _, old := range []string{first, second} {
		require.Contains(t, g.outcome(old, 1, tinyModel), "401 invalid_api_key")
	}

	brief := g.newKey(g.fixture, "brief", "--expires-in", "4s")
	g.berth(0, "key", "revoke", "app")
	require.NoError(t, poll.Until(t.Context(), 2*time.Second, "the revocation", func(ctx context.Context) error {
		for i := range g.replicas {
			if _, err := g.as(third, i).models(ctx); !strings.Contains(refusalOf(err), "revoked") {
				return errors.New(refusalOf(err))
			}
		}
		return nil
	}))
	g.awaitOutcome(brief, pacedModel, "401 invalid_api_key: the key has expired")
}

func (g *gatewayFixture) testTokens(t *testing.T) {
	create := []string{"create", "token", "default", "--namespace", g.namespace}
	require.Contains(t, g.outcome(g.kubectl(create...), 0, tinyModel), "401 invalid_api_key", "this one is for the API server")
	require.Equal(t, tinySays, g.says(g.kubectl(append(create, "--audience", "berth-llm-gateway")...), tinyModel))
	g.usageOf("serviceaccount/default", 1)
}

func (g *gatewayFixture) testWake(t *testing.T) {
	key := g.newKey(g.tenant, "waker")
	g.tenant.awaitCount(predictorName(g.sleeper), 0)
	require.NoError(t, env.WaitUntilAsleep(t.Context(), g.sleeper))
	g.annotate(g.sleeper, serving.IdleTimeoutAnnotation, "1h") // for the subtests that follow
	reply, err := g.as(key, 0).streamChat(t.Context(), tinyModel, true)
	require.NoError(t, err, refusalOf(err))
	require.Equal(t, tenantSays, reply.text)
}

func (g *gatewayFixture) testGrant(t *testing.T) {
	key := g.newKey(g.tenant, "guest")
	require.Contains(t, g.outcome(key, 0, g.publishedName()), "404 model_not_found")
	g.run("while it lasts", func(g *gatewayFixture, t *testing.T) {
		g.awaitModels(key, tinyModel, g.share(tinyModel))
		require.Equal(t, tinySays, g.says(key, g.publishedName()))
		require.Equal(t, tenantSays, g.says(key, tinyModel))
		require.Equal(t, tinySays, g.says(g.key, tinyModel))
		require.Contains(t, g.outcome(key, 0, "publishers/"+g.namespace+"/models/"+pairModel), "404 model_not_found")
	})
	g.awaitOutcome(key, g.publishedName(), "404 model_not_found")
}

func (g *gatewayFixture) testSalt(t *testing.T) {
	key, shared := g.newKey(g.tenant, "salted"), g.share(pacedModel)
	g.awaitModels(key, tinyModel, shared)
	salt := func(key string, replica int) string {
		reply, err := g.as(key, replica).openai.Chat.Completions.New(t.Context(), chatParams(shared))
		require.NoError(t, err)
		return reply.JSON.SystemFingerprint.Raw() // The stand-in engine returns it there.
	}
	require.Greater(t, len(salt(key, 0)), 40)
	require.Equal(t, salt(key, 0), salt(key, 1))
	require.NotEqual(t, salt(key, 0), salt(g.key, 0))
}

func (g *gatewayFixture) testGroup(*testing.T) {
	order := g.throughService(g.key, pairModel)
	g.awaitAnswers(order, "blue", "green")
	g.requireShares(order, 100, map[string]int{"blue": 75, "green": 25}, 3)
}

func (g *gatewayFixture) testUsage(t *testing.T) {
	const requests = 1010
	key, kinds := g.newKey(g.fixture, "mixed", "--tokens-per-day", "1000000"), slices.Sorted(maps.Keys(sdkCalls))
	chat, err := g.as(g.key, 0).chat(t.Context(), tinyModel)
	require.NoError(t, err)
	computed, generated := g.tinyMetric("prompt_tokens_total"), g.tinyMetric("tokens_predicted_total")

	replies := make([]sdkReply, requests)
	var callers errgroup.Group
	callers.SetLimit(6)
	for i := range replies {
		callers.Go(func() (err error) {
			replies[i], err = sdkCalls[kinds[i%len(kinds)]](g.as(key, i/len(kinds)), t.Context(), tinyModel)
			return err
		})
	}
	require.Equal(t, admitted, refusalOf(callers.Wait()))
	var input, embedded int64
	for i, reply := range replies {
		switch kinds[i%len(kinds)] {
		case withoutUsage:
			reply = chat
		case embedding:
			embedded += reply.input
		}
		input += reply.input
	}

	// llama.cpp's counter of prompt tokens leaves out those from its cache, and embeddings.
	computed, generated = g.tinyMetric("prompt_tokens_total")-computed, g.tinyMetric("tokens_predicted_total")-generated
	want := berthv1alpha1.Usage{Requests: requests, InputTokens: input, OutputTokens: generated, CachedTokens: input - embedded - computed}
	require.Equal(t, want, g.usageOf("mixed", requests))
	require.Regexp(t, fmt.Sprintf(`(?m)^mixed,%s,%s,%d,%d,`, g.namespace, g.publishedName(), requests, input), g.berth(0, "usage", "--by", "key,namespace,model", "-o", "csv"))
}

func (g *gatewayFixture) testDisconnect(t *testing.T) {
	stream := g.begin(g.newKey(g.fixture, "leaver"), 0, tinyModel)
	require.EqualValues(t, 1, g.tinyMetric("requests_processing"))
	require.NoError(t, stream.Close())
	g.eventually("the engine to stop", func(context.Context) error {
		if n := g.tinyMetric("requests_processing"); n > 0 {
			return fmt.Errorf("it works on %d requests", n)
		}
		return nil
	})
	require.EqualValues(t, 1, g.usageOf("leaver", 1).EstimatedRequests)
}

func (g *gatewayFixture) testBrokenStream(t *testing.T) {
	stream := g.begin(g.newKey(g.fixture, "unlucky"), 0, tinyModel)
	require.NoError(t, env.Delete(t.Context(), new(g.enginePod(g.tiny))))
	chunks := 1
	for stream.Next() {
		chunks++
	}
	require.ErrorContains(t, stream.Err(), "the connection to the model's server broke")
	usage := g.usageOf("unlucky", 1)
	require.EqualValues(t, 1, usage.EstimatedRequests)
	require.Positive(t, usage.InputTokens)
	require.EqualValues(t, chunks, usage.OutputTokens)
	g.awaitOutcome(g.key, tinyModel, admitted)
}

func (g *gatewayFixture) testExactLimits(t *testing.T) {
	// If a minute ends meanwhile, this limit makes room for another request only 6 s later.
	key := g.newKey(g.fixture, "ten", "--requests-per-minute", "10")
	outcomes := make([]string, 16)
	var callers sync.WaitGroup
	for i := range outcomes {
		callers.Go(func() { outcomes[i] = g.outcome(key, i, pacedModel) })
	}
	callers.Wait()
	slices.Sort(outcomes)
	refusal := "429 rate_limit_exceeded: key ten has reached its requestsPerMinute of 10"
	require.Equal(t, slices.Concat(slices.Repeat([]string{refusal}, 6), slices.Repeat([]string{admitted}, 10)), outcomes)

	key = g.newKey(g.fixture, "two", "--concurrent-requests", "2")
	streams := []*chatStream{g.begin(key, 0, pacedModel), g.begin(key, 1, pacedModel)}
	require.Contains(t, g.outcome(key, 0, pacedModel), "concurrentRequests of 2")
	g.finish(streams...)
	g.awaitOutcome(key, pacedModel, admitted)

	for flag, limit := range map[string]string{"tokens-per-minute": "tokensPerMinute", "tokens-per-day": "tokensPerDay", "tokens-per-month": "tokensPerMonth"} {
		key = g.newKey(g.fixture, flag, "--"+flag, "5")
		require.Equal(t, admitted, g.outcome(key, 0, pacedModel))
		require.Contains(t, g.outcome(key, 1, pacedModel), limit+" of 5", "the other replica knows at once")
	}
}

func (g *gatewayFixture) testCap(t *testing.T) {
	key, model := g.newKey(g.tenant, "capped", "--tokens-per-day", "1000000000"), g.share(pacedModel)
	own := &berthv1alpha1.UsageLimit{ObjectMeta: g.tenant.meta("own")}
	own.Spec.Limits.TokensPerDay = new(int64(0))
	g.createForNow(own)
	refusal := "429 insufficient_quota: namespace " + g.tenant.namespace + " has reached its tokensPerDay of "
	limit := &berthv1alpha1.ClusterUsageLimit{ObjectMeta: metav1.ObjectMeta{Name: g.tenant.namespace}}
	limit.Spec.Namespaces, limit.Spec.Limits.TokensPerDay = []string{g.tenant.namespace}, new(int64(7))
	g.createForNow(limit)
	g.awaitOutcome(key, model, refusal+"0")

	g.edit(own, func() { own.Spec.Limits.TokensPerDay = new(int64(1e9)) })
	g.awaitOutcome(key, model, refusal+"7")
	require.Equal(t, admitted, g.outcome(g.key, 0, model), "the cap is on the caller's namespace, not the model's")
}

func (g *gatewayFixture) testGatewayOnly(t *testing.T) {
	g.waitUntilLLMSettles(g.tiny)
	route := g.tiny.Status.URL + "/v1/models"
	g.eventually("the model's own route", func(ctx context.Context) error { return get(ctx, route) })
	g.edit(g.tiny, func() { metav1.SetMetaDataLabel(&g.tiny.ObjectMeta, serving.VisibilityLabel, serving.GatewayOnly) })
	g.waitUntilGone(&gatewayv1.HTTPRoute{ObjectMeta: g.meta("tiny-kserve-route")})
	g.eventually("the route to close", func(ctx context.Context) error {
		if err := get(ctx, route); err == nil || !strings.Contains(err.Error(), "404") {
			return fmt.Errorf("it gives %w", err)
		}
		return nil
	})
	g.waitUntilLLMSettles(g.tiny)
	require.Equal(t, tinySays, g.says(g.key, tinyModel))

	var policies networkingv1.NetworkPolicyList
	require.NoError(t, env.List(t.Context(), &policies, client.InNamespace(g.namespace)))
	require.Len(t, policies.Items, 1)
	policy, gateway := policies.Items[0].Spec, g.readyPods(podsOf(stack.LLMGatewayRelease)...)[0]
	require.True(t, g.selects(&policy.PodSelector, g.enginePod(g.tiny).Labels))
	require.False(t, g.selects(&policy.PodSelector, g.enginePod(g.blue).Labels))
	// The managers send samples and read metrics.
	callers := []string{g.tiny.Name, gateway.Labels["app.kubernetes.io/name"], "isvc-manager", "llmisvc-manager"}
	for _, pod := range slices.Concat(g.readyPods(client.InNamespace(g.namespace)), g.readyPods(client.InNamespace(stack.BerthNamespace))) {
		require.Equal(t, slices.Contains(callers, pod.Labels["app.kubernetes.io/name"]), g.admits(policy, g.namespace, pod), pod.Name)
	}
	if env.Cluster.Offline() {
		t.Log("This cluster enforces no NetworkPolicy")
		return
	}
	g.eventually("the pod to be closed", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // Most plugins drop the packets.
		defer cancel()
		direct := traffic.Order{Kind: traffic.Chat, Address: fmt.Sprint("tiny-kserve-workload-svc:", stack.EnginePort), Path: "/v1/chat/completions"}
		if tally, err := g.caller.Ask(ctx, traffic.SendPath, direct); tally.Outcomes[strings.Fields(tinySays)[0]] > 0 {
			return errors.New("a neighbour gets an answer")
		} else if ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (f *fixture) selects(selector *metav1.LabelSelector, set labels.Set) bool {
	f.t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	require.NoError(f.t, err)
	return parsed.Matches(set)
}

// admits reads a policy of one rule in a namespace, whose peers all select pods, as a network plugin would.
func (f *fixture) admits(policy networkingv1.NetworkPolicySpec, namespace string, pod corev1.Pod) bool {
	require.Len(f.t, policy.Ingress, 1)
	return slices.ContainsFunc(policy.Ingress[0].From, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.NamespaceSelector == nil {
			return pod.Namespace == namespace && f.selects(peer.PodSelector, pod.Labels)
		}
		return f.selects(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: pod.Namespace}) && f.selects(peer.PodSelector, pod.Labels)
	})
}

// stop scales a Deployment to zero and waits for its pods to go. It returns what starts it again, which also runs at the end of the test.
func (f *fixture) stop(namespace, name string) (start func()) {
	f.t.Helper()
	ctx, d := context.WithoutCancel(f.t.Context()), &appsv1.Deployment{}
	require.NoError(f.t, env.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, d))
	scale := func(replicas int32) {
		_, err := env.Kubectl(ctx, "scale", "deployment", name, "--namespace", namespace, fmt.Sprint("--replicas=", replicas))
		require.NoError(f.t, err)
	}
	start = sync.OnceFunc(func() {
		scale(*d.Spec.Replicas)
		require.NoError(f.t, env.WaitForRollout(ctx, namespace, name))
	})
	f.t.Cleanup(start)
	scale(0)
	require.NoError(f.t, env.WaitForNoPods(ctx, client.InNamespace(namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels)))
	return start
}

func (g *gatewayFixture) testWithoutManagers(t *testing.T) {
	require.NoError(t, checkManagerPermissions(t.Context()))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, errors.Join(env.WaitForWebhooks(ctx), env.WaitForLLMWebhooks(ctx)))
	})
	for _, manager := range []string{stack.ManagerRelease, stack.LLMRelease} {
		g.stop(stack.BerthNamespace, "berth-"+manager)
	}
	key := g.newKey(g.fixture, "unmanaged")
	require.Equal(t, tinySays, g.says(key, tinyModel))
	require.Equal(t, admitted, g.outcome(key, 1, pacedModel))
	g.usageOf("unmanaged", 2)
}

func (g *gatewayFixture) testWithoutValkey(t *testing.T) {
	spent, roomy := g.newKey(g.fixture, "spent", "--tokens-per-month", "5"), g.newKey(g.fixture, "roomy", "--requests-per-minute", "1000")
	g.says(spent, tinyModel)
	start := g.stop(g.namespace, stack.ValkeyName)

	t.Log("By default, the replicas count in memory")
	three := g.newKey(g.fixture, "three", "--requests-per-minute", "3")
	for range 3 {
		require.Equal(t, admitted, g.outcome(three, 0, pacedModel))
	}
	require.Contains(t, g.outcome(three, 0, pacedModel), "requestsPerMinute of 3")
	for i := range g.replicas {
		require.Contains(t, g.outcome(spent, i, pacedModel), "tokensPerMonth of 5")
	}

	t.Log("A strict gateway refuses the requests that have a limit")
	g.install("store.secretName="+stack.ValkeyName, "store.strict=true")
	require.Contains(t, g.outcome(roomy, 0, pacedModel), "503 limits_unavailable")
	require.Equal(t, admitted, g.outcome(g.key, 0, pacedModel))

	t.Log("Valkey comes back empty")
	start()
	g.awaitOutcome(roomy, pacedModel, admitted)
	require.Contains(t, g.outcome(spent, 0, pacedModel), "tokensPerMonth of 5")
}

// testRollout also takes Valkey away, so that only the reports can carry the budget over.
func (g *gatewayFixture) testRollout(t *testing.T) {
	spent := g.newKey(g.fixture, "budget", "--tokens-per-month", "5")
	g.says(spent, tinyModel)
	old := g.readyPods(podsOf(stack.LLMGatewayRelease)...)
	streamer := g.newKey(g.fixture, "streamer")
	streams := []*chatStream{g.begin(streamer, 0, pacedModel), g.begin(streamer, 1, pacedModel)}

	require.Equal(t, []string{"word"}, g.under(g.throughService(g.key, pacedModel), func() { g.install() }))
	for _, pod := range old {
		g.awaitClosedPort(pod)
	}
	g.finish(streams...)
	for _, pod := range old {
		g.waitUntilGone(&pod)
	}
	require.Zero(t, g.usageOf("streamer", 2).EstimatedRequests, "the old pods record the streams before they exit")
	for i := range g.replicas {
		require.Contains(t, g.outcome(spent, i, tinyModel), "429 insufficient_quota: key budget has reached its tokensPerMonth of 5")
	}

	t.Log("Without a store, the replicas tell each other")
	key := g.newKey(g.fixture, "single", "--concurrent-requests", "1")
	stream := g.begin(key, 0, pacedModel)
	g.awaitOutcome(key, pacedModel, "concurrentRequests of 1")
	g.finish(stream)
}

// awaitClosedPort waits until a stopping replica takes no more connections. It sends no request, which would put that off.
func (g *gatewayFixture) awaitClosedPort(pod corev1.Pod) {
	g.t.Helper()
	dial := env.PodClient(pod, stack.LLMGateway.PodPort).Transport.(*http.Transport).DialContext
	g.eventually(pod.Name+" to close its port", func(ctx context.Context) error {
		conn, err := dial(ctx, "tcp", "")
		if err != nil {
			return err
		}
		defer conn.Close()
		// The server itself answers what is not HTTP, and a forward to a closed port gives nothing.
		_, _ = fmt.Fprint(conn, "?\r\n\r\n")
		if n, _ := conn.Read(make([]byte, 1)); n > 0 {
			return errors.New("it is open")
		}
		return nil
	})
}
