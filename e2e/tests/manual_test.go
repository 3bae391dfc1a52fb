//go:build e2e

package tests

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/process"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/testing/manual"
)

// A pageCheck is what the test does beside a page's own commands.
type pageCheck struct {
	// before and after are further commands.
	before, after string
	// want matches what all of them print.
	want string
}

var pageChecks = map[manual.Page]pageCheck{
	"custom-runtime.md": {want: `\["left"\](?s:.*)\["right"\]`},
	"gateway.md": {
		after: `curl -H "Authorization: Bearer $OPENAI_API_KEY" 127.0.0.1:8000/v1/models`,
		want:  `"id":"acme/tiny"`,
	},
	"inferencegraph.md":      {want: `"small":\{"predictions":\["dog"\]\}`},
	"inferenceservice.md":    {want: `iris +http://iris-`},
	"kubectl.md":             {after: "test -s report.zip", want: `(?s)iris: Ready.*kind: Deployment.*versicolor.*Rhine Nile Amazon.*isvc/iris +1/1`},
	"llm-routing.md":         {want: `qwen-kserve-route-3`},
	"llminferenceservice.md": {want: `"id":"acme/tiny"`},
	"model-sources.md":       {after: "oras manifest fetch registry.example.com/team/iris:v1", want: `title":"model.json"`},
	"origin.md":              {want: `(?s)"source":"s3://models/iris","version":"\w+".*BEGIN PUBLIC KEY`},
	"rollouts.md": {
		before: `kubectl patch isvc iris --type merge -p 'spec: {predictor: {rollout: {steps: [{percent: 50, approval: true}]}, model: {env: [{name: NEW}]}}}'
kubectl wait isvc/iris --timeout 3m --for 'jsonpath={.status.rollouts[0].waitsFor[0]}=kubectl berth rollout approve'`,
		want: `(?s)waits for kubectl berth rollout approve.*has no canary.*Promoted`,
	},
	"storage.md":         {want: `1 of 1 verified`},
	"trainedmodel.md":    {want: `iris +http://.*/models/iris`},
	"troubleshooting.md": {want: `iris: Ready`},
}

// TestTheManualsCommandsWorkOnModels runs each page's commands in a shell of their own, in one namespace.
func TestTheManualsCommandsWorkOnModels(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t).withRegistry()
	f.needEveryKind()
	dir := t.TempDir()
	f.prepareExamples(dir)
	prelude := f.readersShell(dir)

	// These two pages create the services that the others name.
	pages := []manual.Page{"inferenceservice.md", "llminferenceservice.md"}
	pages = append(pages, slices.DeleteFunc(manual.Pages(t), func(page manual.Page) bool { return slices.Contains(pages, page) })...)
	ran := 0
	for _, page := range pages {
		commands, check := page.Commands(t, manual.Models), pageChecks[page]
		if len(commands) == 0 {
			require.Zero(t, check, "%s has no commands any more", page)
			continue
		}
		t.Log(page)
		script := server.ReplaceAllString(strings.Join(commands, ""), "set -m; $0 & set +m")
		port, err := process.FreePort()
		require.NoError(t, err)
		script = localPort.ReplaceAllString(check.before+"\n"+script+check.after, port)
		printed := runCommands(t, dir, prelude+script)
		require.Regexp(t, check.want, printed, page)
		require.NotContains(t, printed, "has no effect", page)
		f.waitUntilSettled(&v1beta1.InferenceService{ObjectMeta: f.meta("iris")})
		ran += len(commands)
	}
	require.Greater(t, ran, 25)
}

var (
	// server matches the commands that a reader leaves running in another terminal.
	server    = regexp.MustCompile(`(?m)^(go run|kubectl .*port-forward) .*`)
	localPort = regexp.MustCompile(`\b80[08]0\b`)
)

// prepareExamples makes the files and objects that the pages take for granted. The example server stands in for the
// runtimes of sklearn, and llama.cpp for vLLM.
func (f *fixture) prepareExamples(dir string) {
	t := f.t
	runtime := &v1alpha1.ServingRuntime{ObjectMeta: f.meta("example-server")}
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(runtime), runtime))
	runtime.ObjectMeta, runtime.Spec.SupportedModelFormats[0].Name = f.meta("kserve-mlserver"), "sklearn"
	f.create(runtime)
	account := &corev1.ServiceAccount{ObjectMeta: f.meta("default")}
	f.edit(account, func() { account.Secrets = []corev1.ObjectReference{{Name: f.s3Secret().Name}} })
	f.upload("iris/"+softmax.FileName, quiz.Model)

	f.upload(f.key("pets/"+softmax.FileName), []byte(strings.ReplaceAll(string(quiz.Model), "setosa", "dog")))
	for _, name := range []string{"cat-or-dog", "breed-small", "breed-large"} {
		step := f.service(stack.S3URI(f.key("pets")))
		step.Name = name
		f.create(step)
	}
	for _, page := range []manual.Page{"inferencegraph.md", "trainedmodel.md"} {
		objects, err := kube.Decode([]byte(page.Blocks(t, "yaml")[0]))
		require.NoError(t, err)
		for _, object := range objects {
			object.SetNamespace(f.namespace)
			f.create(object)
		}
	}

	qwen := f.llamaService("qwen", "Rhine", "Nile", "Amazon")
	qwen.SetGroupVersionKind(v1alpha2.GroupVersion.WithKind("LLMInferenceService"))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "iris"), 0o700))
	for name, content := range map[string]string{
		"iris.yaml":                manual.Page("inferenceservice.md").Blocks(t, "yaml")[0],
		"qwen.yaml":                f.json(qwen),
		"image.json":               f.json(instances{[][]float64{{5.1, 3.5, 1.4, 0.2}}}),
		"iris/" + softmax.FileName: string(quiz.Model),
		// A route or a forwarded port opens a moment after its command has returned.
		".curlrc": "silent\nshow-error\nfail\nretry 90\nretry-delay 1\nretry-all-errors\nnoproxy 127.0.0.1\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

// readersShell returns the lines that give a shell the namespace, the programs, and the network and credentials of a pod.
func (f *fixture) readersShell(dir string) string {
	t := f.t
	config, err := clientcmd.LoadFromFile(env.Cluster.Kubeconfig())
	require.NoError(t, err)
	config.Contexts[config.CurrentContext].Namespace = f.namespace
	require.NoError(t, clientcmd.WriteToFile(*config, filepath.Join(dir, "kubeconfig")))
	plugin, err := buildPlugin()
	require.NoError(t, err)
	oras, err := orasPrefix()
	require.NoError(t, err)
	modules, err := exec.CommandContext(t.Context(), "go", "env", "GOMODCACHE").Output()
	require.NoError(t, err)
	keys := f.s3Secret().Data
	// Outside the workspace, a command under cmd/ shares its compiled packages with `make build`.
	return fmt.Sprintf(`go() { GOWORK=$([[ $2 != ./cmd/* ]] || echo off) GOPATH=$HOME/go HOME=%q GOMODCACHE=%q GOFLAGS=%q CGO_ENABLED=0 http_proxy= command go -C %q "$@"; }
oras() { %q "$@" --plain-http -u %s -p %s; }
export KUBECONFIG=$HOME/kubeconfig PATH=$HOME/go/bin:%q:$PATH http_proxy=%s
export AWS_ENDPOINT_URL=http://%s AWS_ACCESS_KEY_ID=%s AWS_SECRET_ACCESS_KEY=%s AWS_EC2_METADATA_DISABLED=true
`, os.Getenv("HOME"), bytes.TrimSpace(modules), os.Getenv("GOFLAGS"), env.Cluster.Source.Path("."),
		filepath.Join(oras, "bin", "oras"), stack.RegistryUser, stack.RegistryPassword,
		filepath.Dir(plugin), f.proxyIntoCluster(), stack.S3Endpoint, keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"])
}

// proxyIntoCluster returns the URL of an HTTP proxy to the manual's hosts. It sends all others to Traefik.
func (f *fixture) proxyIntoCluster() string {
	inside := map[string]kube.Endpoint{
		"pets.default.svc.cluster.local": {Namespace: f.namespace, Service: "pets", PodPort: 8080},
		"registry.example.com":           stack.RegistryEndpoint,
		stack.S3Endpoint:                 stack.S3,
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := env.HTTPClient(cmp.Or(inside[r.Host], stack.Gateway))
		(&httputil.ReverseProxy{Transport: to.Transport, Rewrite: func(*httputil.ProxyRequest) {}}).ServeHTTP(w, r)
	}))
	f.t.Cleanup(proxy.Close)
	return proxy.URL
}
