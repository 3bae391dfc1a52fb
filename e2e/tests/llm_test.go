//go:build e2e

package tests

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/gguf"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// The two builds differ, because only about one build a day is published as an image.
var llamaCpp = stack.ThirdParty{
	Name: "llama.cpp", Public: "ghcr.io/ggml-org/llama.cpp:server-b9115", Conda: []string{"llama.cpp=9222=cpu*"},
	Omit: []string{"libmkl_[^r]*", "libicu*", "libSPIRV*", "libshaderc*"},
}

func newLLMFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	require.NoError(t, env.Ensure(t.Context(), stack.LLMRelease, env.InstallLLMManager))
	return f
}

func (f *fixture) waitUntilLLMSettles(service *v1alpha2.LLMInferenceService) {
	f.t.Helper()
	require.NoError(f.t, env.WaitFor(f.t.Context(), service, "to settle", func() error {
		if s := service.Status; s.ObservedGeneration != service.Generation || !s.IsTrue(serving.Ready) || s.IsTrue(serving.Reconciling) {
			return fmt.Errorf("its conditions are %+v", s.Conditions)
		}
		return nil
	}))
}

// chat returns the pieces of a streamed completion, and the model that they name.
func chat(ctx context.Context, url string) (pieces []string, model string, _ error) {
	const question = `{"messages": [{"role": "user", "content": "Who is there?"}], "stream": true, "temperature": 0, "max_tokens": 20}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(question))
	if err != nil {
		return nil, "", err
	}
	response, err := env.GatewayClient().Do(request)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		return nil, "", fmt.Errorf("%s answered %s with %s", url, response.Status, kind)
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		var chunk struct {
			Model   string
			Choices []struct{ Delta struct{ Content string } }
		}
		if json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &chunk) == nil && len(chunk.Choices) > 0 && chunk.Choices[0].Delta.Content != "" {
			pieces, model = append(pieces, strings.TrimSpace(chunk.Choices[0].Delta.Content)), chunk.Model
		}
	}
	return pieces, model, lines.Err()
}

func TestLlamaCppStreamsAChatThroughTheGateway(t *testing.T) {
	t.Parallel()
	words := []string{"Hello", "from", "a", "tiny", "model"}
	server, err := env.LoadThirdParty(t.Context(), llamaCpp)
	require.NoError(t, err)
	f := newLLMFixture(t)
	hub, err := env.UploadToHub(t.Context(), f.key("hub"), "acme/tiny", "model.gguf", gguf.Reciting(words...))
	require.NoError(t, err)
	f.apply("llama-config.yaml", struct {
		Namespace, Hub, Image string
		Public                bool
	}{f.namespace, hub, server, server == llamaCpp.Public})

	service := &v1alpha2.LLMInferenceService{ObjectMeta: f.meta("tiny")}
	service.Spec.Model = v1alpha2.LLMModelSpec{URI: "hf://acme/tiny", Name: new("acme/tiny")}
	service.Spec.BaseRefs = []corev1.LocalObjectReference{{Name: "llama-cpp"}}
	service.Spec.Router = &v1alpha2.RouterSpec{Route: &v1alpha2.GatewayRoutesSpec{}}
	service.Spec.Template = &corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Args: []string{"--jinja", "--chat-template", "{% for m in messages %}{{ m['role'] }}: {{ m.content }}\n{% endfor %}{{- 'assistant:' }}"},
	}}}
	f.create(service)
	f.waitUntilLLMSettles(service)
	require.True(t, strings.HasSuffix(service.Status.URL, "/"+f.namespace+"/tiny"), service.Status.URL)

	var pieces []string
	var model string
	f.eventually("a chat completion", func(ctx context.Context) (err error) {
		pieces, model, err = chat(ctx, service.Status.URL)
		return err
	})
	require.Equal(t, words, pieces)
	require.Equal(t, "acme/tiny", model)
	_, err = jsonhttp.Post[any](t.Context(), env.GatewayClient(), service.Status.URL+"/tokenize", map[string]string{"content": "Hello"})
	require.ErrorContains(t, err, "404", "llama.cpp serves this path, and the route does not publish it")
	require.Equal(t, words, strings.Fields(f.berth(0, "predict", "tiny", "--prompt", "Who is there?")))
	require.Regexp(t, `Deployment tiny-kserve  Ready.*\n.*Pod tiny-kserve-(?s:.*)HTTPRoute tiny-kserve-route  Ready`, f.berth(0, "status", "tiny"))

	f.needActivator()
	f.edit(service, func() {
		service.Annotations = map[string]string{serving.IdleTimeoutAnnotation: "1s"}
		service.Spec.Scaling = &v1alpha2.ScalingSpec{MinReplicas: new(int32(0)), MaxReplicas: 1}
	})
	f.awaitCount(service.Name+"-kserve", 0)
	f.waitUntilLLMSettles(service)
	pieces, _, err = chat(t.Context(), service.Status.URL)
	require.NoError(t, err)
	require.Equal(t, words, pieces, "from a model that slept")

	f.annotate(service, serving.StopAnnotation, "true")
	require.NoError(t, env.WaitForNoPods(t.Context(), client.InNamespace(f.namespace)))
}

// serveGroup runs the preset's own launch script in a group of two pods, with a stand-in for vLLM.
func (f *fixture) serveGroup(extraPaths ...string) *v1alpha2.LLMInferenceService {
	t := f.t
	if runtime.GOOS != "linux" {
		t.Skip("the image is made of this machine's bash")
	}
	require.NoError(t, env.Ensure(t.Context(), "LeaderWorkerSet", env.InstallLeaderWorkerSet))
	program, err := env.Cluster.Source.Build(t.Context(), "e2e/internal/standin/vllm", runtime.GOARCH, "dev")
	require.NoError(t, err)
	img, err := image.WithShell(program)
	require.NoError(t, err)
	tag, err := env.Cluster.Load(t.Context(), "vllm", img)
	require.NoError(t, err)

	f.apply("llm-group.yaml", map[string]any{"Namespace": f.namespace, "Model": f.uploadModel(), "Image": tag.String(), "ExtraPaths": extraPaths})
	service := &v1alpha2.LLMInferenceService{ObjectMeta: f.meta("wide")}
	f.waitUntilLLMSettles(service)
	return service
}

func TestAGroupSpansTwoNodes(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t)
	service := f.serveGroup("/launches")
	require.True(t, service.Status.IsTrue(v1alpha2.WorkerWorkloadReady))

	var pods corev1.PodList
	require.NoError(t, env.List(t.Context(), &pods, client.InNamespace(f.namespace)))
	require.Len(t, pods.Items, 2)
	leader, worker := pods.Items[0], pods.Items[1]
	require.True(t, kube.PodReady(leader) && kube.PodReady(worker))
	require.NotEqual(t, leader.Spec.NodeName, worker.Spec.NodeName)

	launches, err := stack.Call[[][]string](t.Context(), env, service.Status.URL+"/launches", nil)
	require.NoError(t, err)
	for rank, args := range launches {
		require.Contains(t, args, `a "wide" $(HOME) model`)
		require.Contains(t, strings.Join(args, " "), "--tensor-parallel-size 4 --pipeline-parallel-size 2 --nnodes 2")
		require.Contains(t, strings.Join(args, " "), fmt.Sprintf("--master-addr %s --node-rank %d", leader.Status.PodIP, rank))
	}
	require.Len(t, launches, 2)
}
