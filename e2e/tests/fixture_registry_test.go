//go:build e2e

package tests

import (
	"context"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// orasPrefix is fetched once, since two fetches into one folder would break each other.
var orasPrefix = sync.OnceValues(func() (string, error) { return env.Cluster.Source.Conda(context.Background(), "oras", "oras=1.2.3") })

// withRegistry starts the registry, and gives the namespace's stack.ModelAccount a pull secret for it.
func (f *fixture) withRegistry() *fixture {
	f.t.Helper()
	require.NoError(f.t, env.Ensure(f.t.Context(), "registry", env.InstallRegistry))
	f.create(&corev1.Secret{ObjectMeta: f.meta("pull"), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{
		corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, stack.Registry, stack.RegistryUser, stack.RegistryPassword),
	}})
	account := &corev1.ServiceAccount{ObjectMeta: f.meta(stack.ModelAccount)}
	f.edit(account, func() { account.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}} })
	return f
}

// artifact returns the URI of one of the namespace's repositories, with its tag.
func (f *fixture) artifact(name string) string {
	return "oci+fetch://" + stack.Registry + "/" + f.key(name)
}

// oras runs that program in dir. Its last arguments are the reference of name in a registry, and then after.
func (f *fixture) oras(at kube.Endpoint, dir, action, name string, after ...string) string {
	f.t.Helper()
	tunnel := httptest.NewServer(&httputil.ReverseProxy{Transport: env.HTTPClient(at).Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host
	}})
	defer tunnel.Close()
	prefix, err := orasPrefix()
	require.NoError(f.t, err)
	args := append(strings.Fields(action), "--plain-http", "-u", stack.RegistryUser, "-p", stack.RegistryPassword, tunnel.Listener.Addr().String()+"/"+f.key(name))
	cmd := exec.CommandContext(f.t.Context(), filepath.Join(prefix, "bin", "oras"), append(args, after...)...)
	cmd.Dir = dir
	output, err := command.Output(cmd)
	require.NoError(f.t, err)
	return output
}

// push stores each file as a layer, and a folder as a packed one. It returns the manifest's digest.
func (f *fixture) push(at kube.Endpoint, name string, files map[string]string) string {
	f.t.Helper()
	dir := storagetest.Write(f.t, files)
	entries, err := os.ReadDir(dir)
	require.NoError(f.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return f.oras(at, dir, "push --format go-template={{.digest}}", name, names...)
}

func irisFiles(note string) map[string]string {
	return map[string]string{softmax.FileName: string(quiz.Model), "docs/note.txt": note}
}

// waitForVersion waits until the service's status shows one version, and returns it.
func (f *fixture) waitForVersion(service *v1beta1.InferenceService, version string) serving.ModelVersion {
	f.t.Helper()
	f.waitFor(service, "to serve only "+version, func() bool {
		return isSettled(service) && len(service.Status.ModelVersions) == 1 && service.Status.ModelVersions[0].Version == version
	})
	return service.Status.ModelVersions[0]
}
