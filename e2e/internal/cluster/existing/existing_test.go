package existing

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

const twoContexts = `
current-context: production
contexts:
  - {name: production, context: {cluster: production}}
  - {name: lab, context: {cluster: lab}}
clusters:
  - {name: production, cluster: {server: "https://production.invalid"}}
  - {name: lab, cluster: {server: "https://lab.invalid"}}
`

func writeFile(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func TestOnlyTheNamedContextIsReachable(t *testing.T) {
	t.Setenv("KUBECONFIG", writeFile(t, twoContexts))
	file := filepath.Join(t.TempDir(), "kubeconfig")

	require.ErrorContains(t, extractContext("", file), "no context")
	require.NoError(t, extractContext("lab", file))

	config, err := clientcmd.LoadFromFile(file)
	require.NoError(t, err)
	require.Equal(t, "lab", config.CurrentContext)
	require.Len(t, config.Clusters, 1)
	require.Equal(t, "https://lab.invalid", config.Clusters["lab"].Server)
}

func TestLoadPushes(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	img, err := image.Static(writeFile(t, "program"), "amd64")
	require.NoError(t, err)
	want, err := img.Digest()
	require.NoError(t, err)
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/server:1")
	require.NoError(t, err)

	require.NoError(t, (&Provider{}).Load(t.Context(), tag, img))

	pushed, err := remote.Head(tag)
	require.NoError(t, err)
	require.Equal(t, want, pushed.Digest)
}

func TestVacateLeavesTheUsersObjects(t *testing.T) {
	owned := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{kube.OwnerLabel: "true"}}
	}
	released := func(name, namespace string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Annotations: map[string]string{"meta.helm.sh/release-namespace": namespace}}
	}
	ours := []client.Object{
		&corev1.Namespace{ObjectMeta: owned("kserve")},
		&rbacv1.ClusterRole{ObjectMeta: owned("traefik")},
		&rbacv1.ClusterRole{ObjectMeta: released("manager", "kserve")},
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "inferenceservices.serving.kserve.io"}},
	}
	theirs := []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "monitoring"}},
		&rbacv1.ClusterRole{ObjectMeta: released("prometheus", "monitoring")},
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "gateways.gateway.networking.k8s.io"}},
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, gatewayv1.Install)
	require.NoError(t, builder.AddToScheme(scheme))
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(ours...).WithObjects(theirs...).Build()

	require.ErrorContains(t, checkUnused(t.Context(), c), "inferenceservices.serving.kserve.io")
	require.NoError(t, cleanUp(t.Context(), c))
	require.NoError(t, checkUnused(t.Context(), c))

	for _, o := range ours {
		require.True(t, apierrors.IsNotFound(c.Get(t.Context(), client.ObjectKeyFromObject(o), o)), o.GetName())
	}
	for _, o := range theirs {
		require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(o), o))
	}
}
