//go:build e2e

package tests

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"slices"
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
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func llamaImage() (string, error) { return env.LoadThirdParty(context.Background(), stack.LlamaCpp) }

func newLLMFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.needLLMManager()
	return f
}

func (f *fixture) needLLMManager() {
	f.t.Helper()
	require.NoError(f.t, env.Ensure(context.WithoutCancel(f.t.Context()), stack.LLMRelease, env.InstallLLMManager))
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

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := env.GatewayClient().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}

// llamaService returns a service, not yet created, in which llama.cpp serves the model acme/tiny. It answers with the words.
func (f *fixture) llamaService(name string, words ...string) *v1alpha2.LLMInferenceService {
	t := f.t
	t.Helper()
	server, err := llamaImage()
	require.NoError(t, err)
	hub, err := env.UploadToHub(t.Context(), f.key("hub"), "acme/"+name, "model.gguf", gguf.Reciting(words...))
	require.NoError(t, err)
	f.apply("llama-config.yaml", struct {
		Namespace, Hub, Image string
		Public                bool
	}{f.namespace, hub, server, server == stack.LlamaCpp.Public})

	service := &v1alpha2.LLMInferenceService{ObjectMeta: f.meta(name)}
	service.Spec.Model = v1alpha2.LLMModelSpec{URI: "hf://acme/" + name, Name: new("acme/tiny")}
	service.Spec.BaseRefs = []corev1.LocalObjectReference{{Name: "llama-cpp"}}
	service.Spec.Router = &v1alpha2.RouterSpec{Route: &v1alpha2.GatewayRoutesSpec{}}
	service.Spec.Template = &corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Args: []string{"--jinja", "--chat-template", "{% for m in messages %}{{ m['role'] }}: {{ m.content }}\n{% endfor %}{{- 'assistant:' }}"},
	}}}
	return service
}

// publishedName is the name by which a Gateway knows the model of llamaService.
func (f *fixture) publishedName() string { return "publishers/" + f.namespace + "/models/acme/tiny" }

func TestLlamaCppStreamsAChatThroughTheGateway(t *testing.T) {
	t.Parallel()
	words := []string{"Hello", "from", "a", "tiny", "model"}
	f := newLLMFixture(t)
	service := f.llamaService("tiny", words...)
	f.create(service)
	f.waitUntilLLMSettles(service)
	require.True(t, strings.HasSuffix(service.Status.URL, "/"+f.namespace+"/tiny"), service.Status.URL)
	workload := &corev1.Service{ObjectMeta: f.meta("tiny-kserve-workload-svc")}
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(workload), workload))
	require.Equal(t, "http", workload.Spec.Ports[0].Name, "some proxies take a port's name for its protocol")

	var pieces []string
	var model string
	f.eventually("a chat completion", func(ctx context.Context) (err error) {
		pieces, model, err = chat(ctx, service.Status.URL)
		return err
	})
	require.Equal(t, words, pieces)
	require.Equal(t, "acme/tiny", model)
	gateway := strings.TrimSuffix(service.Status.URL, f.namespace+"/tiny")
	var urls []string
	for _, address := range service.Status.Addresses {
		urls = append(urls, address.URL)
	}
	require.Subset(t, urls, []string{service.Status.URL, gateway + f.publishedName(), gateway})
	// The rules do not fit into one HTTPRoute, and these paths are in the later ones.
	for _, base := range []string{service.Status.URL, gateway + f.publishedName()} {
		f.eventually("the models at "+base, func(ctx context.Context) error { return get(ctx, base+"/v1/models") })
	}
	_, err := jsonhttp.Post[any](t.Context(), env.GatewayClient(), service.Status.URL+"/tokenize", map[string]string{"content": "Hello"})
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
	// This pod stops within a second, so a busy Traefik may not have heard yet that it has gone.
	f.eventually("Traefik to forget the pod", func(ctx context.Context) error {
		if pieces, _, err = chat(ctx, service.Status.URL); err != nil && strings.Contains(err.Error(), "502") {
			return err
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, words, pieces, "from a model that slept")

	f.annotate(service, serving.StopAnnotation, "true")
	require.NoError(t, env.WaitForNoPods(t.Context(), client.InNamespace(f.namespace)))
}

func TestARouteGroupSplitsBetweenTwoServices(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.needLLMManager()
	// Each member answers with its own name.
	join := func(name string, weight int32) *v1alpha2.LLMInferenceService {
		service := d.llamaService(name, name)
		service.Spec.Router.Route.Group, service.Spec.Router.Route.Weight = new("tiny"), &weight
		// A pod must outlive the Gateway's last request to it. This is the preset's hook, but for
		// the path of sleep, which an image from conda-forge does not have in /bin.
		pod := service.Spec.Template
		pod.TerminationGracePeriodSeconds = new(int64(20))
		pod.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", "15"}}}}
		d.create(service)
		return service
	}
	blue, green := join("blue", 3), join("green", 1)
	for _, service := range []*v1alpha2.LLMInferenceService{blue, green} {
		d.waitUntilLLMSettles(service)
		d.awaitMembers(service, "blue", "green")
	}

	at := func(prefix string) traffic.Order {
		return traffic.Order{Kind: traffic.Chat, Address: stack.Gateway.Service + "." + stack.Gateway.Namespace, Path: prefix + "/v1/chat/completions"}
	}
	byPath, byHeader := at("/"+d.publishedName()), at("")
	byHeader.Header = map[string]string{"X-Gateway-Model-Name": d.publishedName()}
	for _, shared := range []traffic.Order{byPath, byHeader} {
		d.awaitAnswers(shared, "blue", "green")
		// Any other test's change to a route has Traefik start its rotation anew, so the split is not exact.
		d.requireShares(shared, 400, map[string]int{"blue": 75, "green": 25}, 6)
	}
	for _, name := range []string{"blue", "green"} {
		d.requireShares(at("/"+d.namespace+"/"+name), 20, map[string]int{name: 100}, 0)
	}

	// Blue is the harder one to lose: it is the older, and a Gateway follows the oldest route that matches.
	require.Equal(t, []string{"blue", "green"}, d.under(byPath, func() {
		require.NoError(t, env.Delete(t.Context(), blue))
		d.waitUntilGone(blue)
		d.waitUntilGone(&corev1.Service{ObjectMeta: d.meta("blue-kserve-workload-svc")})
		d.awaitAnswers(byPath, "green")
	}))
	d.awaitMembers(green, "green")
	d.requireShares(byHeader, 20, map[string]int{"green": 100}, 0)
}

// awaitMembers waits until the service counts exactly these in its route group.
func (f *fixture) awaitMembers(service *v1alpha2.LLMInferenceService, want ...string) {
	f.t.Helper()
	require.NoError(f.t, env.WaitFor(f.t.Context(), service, fmt.Sprint("to count the members ", want), func() error {
		var got []string
		if router := service.Status.Router; router != nil && router.Group != nil {
			for _, member := range router.Group.Members {
				got = append(got, member.Name)
			}
		}
		if !slices.Equal(want, got) {
			return fmt.Errorf("it counts %q, and its conditions are %+v", got, service.Status.Conditions)
		}
		return nil
	}))
}

// vllmImage has a stand-in for vLLM, which the preset's own launch script starts.
func (f *fixture) vllmImage() string {
	t := f.t
	if runtime.GOOS != "linux" {
		t.Skip("the image is made of this machine's bash")
	}
	program, err := env.Cluster.Source.Build(t.Context(), "e2e/internal/standin/vllm", runtime.GOARCH, "dev")
	require.NoError(t, err)
	img, err := image.WithShell(program)
	require.NoError(t, err)
	tag, err := env.Cluster.Load(t.Context(), "vllm", img)
	require.NoError(t, err)
	return tag.String()
}

// serveGroup runs the stand-in in a group of two pods.
func (f *fixture) serveGroup(extraPaths ...string) *v1alpha2.LLMInferenceService {
	require.NoError(f.t, env.Ensure(f.t.Context(), "LeaderWorkerSet", env.InstallLeaderWorkerSet))
	f.apply("llm-group.yaml", map[string]any{"Namespace": f.namespace, "Model": f.uploadModel(), "Image": f.vllmImage(), "ExtraPaths": extraPaths})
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
