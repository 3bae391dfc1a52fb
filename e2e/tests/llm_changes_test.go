//go:build e2e

package tests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/gguf"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

// uploadFile stores a folder of one file, and returns its URI.
func (f *fixture) uploadFile(folder, name string, content []byte) string {
	f.upload(f.key(folder+"/"+name), content)
	return stack.S3URI(f.key(folder))
}

func (f *fixture) reciting(words ...string) string {
	return f.uploadFile(words[0], "model.gguf", gguf.Reciting(words...))
}

// presetService returns a service, not yet created, that has only its image and arguments beside the presets.
func (f *fixture) presetService(engine, image, uri string, args ...string) *v1alpha2.LLMInferenceService {
	f.needLLMManager()
	service := &v1alpha2.LLMInferenceService{ObjectMeta: f.meta("m")}
	service.Spec.Engine, service.Spec.Model, service.Spec.Router = engine, v1alpha2.LLMModelSpec{URI: uri}, &v1alpha2.RouterSpec{Route: &v1alpha2.GatewayRoutesSpec{}}
	service.Spec.Template = &corev1.PodSpec{ServiceAccountName: stack.ModelAccount, Containers: []corev1.Container{{Name: "main", Image: image, Args: args}}}
	service.Spec.Template.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 10} // The machine may be busy.
	return service
}

func (f *fixture) llamaPresetService(words ...string) *v1alpha2.LLMInferenceService {
	image, err := llamaImage()
	require.NoError(f.t, err)
	return f.presetService("llamacpp", image, f.reciting(words...), "--ubatch-size", "16", "--threads", "1", "--chat-template", "{{ `{{ messages[0].content }}` }}")
}

// chatWith asks the service of presetService, through its route.
func (f *fixture) chatWith(model string) traffic.Order {
	return traffic.Order{Kind: traffic.Chat, Address: stack.Gateway.Service + "." + stack.Gateway.Namespace, Path: "/" + f.namespace + "/m/v1/chat/completions", Model: model}
}

func (f *fixture) awaitLLM(service *v1alpha2.LLMInferenceService, t serving.ConditionType, reason string) string {
	f.t.Helper()
	require.NoError(f.t, env.WaitFor(f.t.Context(), service, fmt.Sprint("to report ", t, " ", reason), func() error {
		if c := service.Status.Condition(t); c == nil || c.Reason != reason || service.Status.ObservedGeneration != service.Generation {
			return fmt.Errorf("its conditions are %+v", service.Status.Conditions)
		}
		return nil
	}))
	return service.Status.Condition(t).Message
}

func (f *fixture) enginePods() []corev1.Pod {
	return f.readyPods(client.InNamespace(f.namespace), client.MatchingLabels{"app.kubernetes.io/name": "m"})
}

func TestLLMCanaryIsJudgedAndTradesReplicas(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	service, order := d.llamaPresetService("blue"), d.chatWith("m")
	service.Spec.Replicas = new(int32(2))
	service.Spec.Rollout = d.rolloutSpec(`{tradeReplicas: true, steps: [{percent: 50, approval: true, requests: 20}], samples: [{name: colour, path: /v1/chat/completions,
		body: {messages: [{role: user, content: Which}], temperature: 0}, expect: [{field: /choices/0/message/content, matches: "blue|green"}]}]}`)
	d.create(service)
	d.waitUntilLLMSettles(service)
	d.awaitAnswers(order, "blue")

	require.Equal(t, []string{"blue", "green"}, d.under(order, func() {
		d.edit(service, func() { service.Spec.Model.URI = d.reciting("nonsense") })
		require.Contains(t, d.awaitLLM(service, v1beta1.CanaryReady, v1beta1.ReasonSample), "nonsense")

		d.edit(service, func() { service.Spec.Model.URI = d.reciting("green") })
		d.awaitLLM(service, v1beta1.CanaryReady, v1beta1.ReasonSplitting)
		d.awaitCount("m-kserve", 1)
		d.awaitCount("m-kserve-alt", 1)
		require.NoError(t, env.WaitFor(t.Context(), service, "to wait for an approval", func() error {
			if all := service.Status.Rollouts; len(all) != 1 || !slices.Contains(all[0].WaitsFor, "kubectl berth rollout approve") {
				return fmt.Errorf("its rollouts are %+v", all)
			}
			return nil
		}))
		d.berth(0, "rollout", "approve", "llmisvc/m")
		d.berth(0, "rollout", "status", "llmisvc/m")
		d.awaitCount("m-kserve-alt", 2)
	}))
	d.awaitAnswers(order, "green")
	require.Equal(t, "green", strings.TrimSpace(d.berth(0, "predict", "llmisvc/m", "--prompt", "Which")))
	require.Regexp(t, `(?s)CanaryPromoted.*errors +Passing`, d.berth(0, "rollout", "history", "llmisvc/m"))
}

// callPod goes past every proxy. The reply is closed at the end of the test.
func (f *fixture) callPod(pod corev1.Pod, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, "http://engine.invalid"+path, strings.NewReader(body))
	require.NoError(f.t, err)
	response, err := env.PodClient(pod, stack.EnginePort).Do(request)
	if err == nil {
		f.t.Cleanup(func() { response.Body.Close() })
	}
	return response, err
}

func TestQueueScalingAddsAPodAndLetsStreamsFinish(t *testing.T) {
	t.Parallel()
	const endless = `{"prompt": "Go", "stream": true, "temperature": 0, "ignore_eos": true, "max_tokens": 1000000000}`
	f := newFixture(t)
	service := f.llamaPresetService("on")
	service.Spec.Scaling = &v1alpha2.ScalingSpec{MaxReplicas: 2, ScaleMetric: new(serving.Queue)}
	server := &service.Spec.Template.Containers[0]
	server.Args, server.Resources.Limits = append(server.Args, "--parallel", "1", "--context-shift"), corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	f.create(service)
	f.waitUntilLLMSettles(service)

	first := f.enginePods()[0]
	stream, err := f.callPod(first, "/v1/completions", endless)
	require.NoError(t, err)
	waiter := make(chan error, 1)
	go func() {
		_, err := f.callPod(first, "/v1/completions", `{"prompt": "Go", "max_tokens": 1}`) //nolint:bodyclose // callPod does.
		waiter <- err
	}()
	f.awaitCount("m-kserve", 2)

	f.annotate(&first, corev1.PodDeletionCost, "-1")
	f.edit(service, func() { service.Spec.Scaling.MaxReplicas = 1 })
	f.awaitCount("m-kserve", 1)
	// The preset waits 15 s in any case.
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end); {
		_, err := io.ReadFull(stream.Body, make([]byte, 1024))
		require.NoError(t, err, "the stream was cut off")
	}
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(&first), &first))
	require.NotNil(t, first.DeletionTimestamp)
	stream.Body.Close()
	require.NoError(t, <-waiter)
	f.waitUntilGone(&first)
}

func TestLlamaCppTakesAnAdapterByItsName(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	words := []string{"base", "first", "second"}
	service := d.llamaPresetService(words...)
	service.Spec.Model.LoRA = &v1alpha2.LoRASpec{}
	for i, word := range words[1:] {
		uri := d.uploadFile(word, "adapter.gguf", gguf.StartingAt(i+1, len(words)))
		service.Spec.Model.LoRA.Adapters = append(service.Spec.Model.LoRA.Adapters, v1alpha2.LLMModelSpec{Name: &word, URI: uri})
	}
	d.create(service)
	d.waitUntilLLMSettles(service)
	for model, says := range map[string]string{"m": "base", "first": "first", "second": "second"} {
		d.awaitAnswers(d.chatWith(model), says)
	}
}

// TestLiveAdaptersChangeWithoutARestart has a stand-in for vLLM.
func TestLiveAdaptersChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	adapter := func(name, says string, rank int) v1alpha2.LLMModelSpec {
		return v1alpha2.LLMModelSpec{Name: &name, URI: d.uploadFile(says, "adapter_config.json", fmt.Appendf(nil, `{"r": %d, "says": %q}`, rank, says))}
	}
	service := d.presetService("", d.vllmImage(), d.uploadModel())
	service.Spec.Model.LoRA = &v1alpha2.LoRASpec{Adapters: []v1alpha2.LLMModelSpec{adapter("sql", "one", 8), adapter("old", "old", 8)}}
	service.Spec.Template.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 1}
	d.create(service)
	d.waitUntilLLMSettles(service)
	d.awaitAnswers(d.chatWith("m"), "base")
	d.awaitAnswers(d.chatWith("old"), "old")
	pod := d.enginePods()[0]

	require.Equal(t, []string{"one", "two"}, d.under(d.chatWith("sql"), func() {
		d.edit(service, func() {
			service.Spec.Model.LoRA.Adapters = []v1alpha2.LLMModelSpec{adapter("sql", "two", 8), adapter("new", "new", 8), adapter("wide", "wide", 64)}
		})
		d.awaitLLM(service, v1alpha2.AdaptersReady, "Loading")
		d.annotate(&pod, "test/touched", "true") // The kubelet then passes the list on at once.
		require.Contains(t, d.awaitLLM(service, v1alpha2.AdaptersReady, "LoadFailed"), "adapter wide: the model server answered 400")
		d.awaitAnswers(d.chatWith("new"), "new")
		d.edit(service, func() { service.Spec.Replicas = new(int32(2)) })
		d.awaitCount("m-kserve", 2)
	}))
	d.awaitAnswers(d.chatWith("sql"), "two")
	d.awaitLLM(service, v1alpha2.AdaptersReady, "LoadFailed")
	require.NotEmpty(t, service.Status.Adapters[0].Version)
	require.Contains(t, fmt.Sprint(d.send(d.chatWith("old"))), "404")
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(&pod), &pod))
	require.Zero(t, restarts(pod))

	refused, err := d.callPod(pod, "/v1/unload_lora_adapter", `{"lora_name": "m"}`) //nolint:bodyclose // callPod does.
	require.NoError(t, err)
	require.Equal(t, http.StatusForbidden, refused.StatusCode)
	_, _ = d.callPod(pod, "/exit", "{}") //nolint:bodyclose // callPod does.
	d.eventually("the restarted server to have its adapters", func(ctx context.Context) error {
		if err := env.Get(ctx, client.ObjectKeyFromObject(&pod), &pod); err != nil || restarts(pod) == 0 || len(d.enginePods()) < 2 {
			return fmt.Errorf("the pod has %+v, and the error is %v", pod.Status.ContainerStatuses, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	d.requireShares(d.chatWith("sql"), 40, map[string]int{"two": 100}, 0)
}
