package manager_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/operator/crds"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// shared has no CRD to begin with.
var shared *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &shared, func() (c *harness.Cluster, err error) {
		c = &harness.Cluster{Env: &envtest.Environment{WebhookInstallOptions: testenv.Webhooks()}}
		if err := testenv.Start(c.Env); err != nil {
			return nil, err
		}
		c.Admin, err = client.NewWithWatch(c.Env.Config, client.Options{}) // envtest adds CRDs to the default scheme
		return c, err
	})
}

// A process is a running manager with no controller of its own.
type process struct {
	*manager.Manager
	stop func()

	mu       sync.Mutex
	requests map[string]int
}

func run(t *testing.T, opts manager.Options, plurals ...string) *process {
	p, cfg := &process{requests: map[string]int{}}, rest.CopyConfig(shared.Env.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{p, next} })
	hooks := shared.Env.WebhookInstallOptions
	opts.Repeatable, opts.Installation.Namespace = true, "default"
	opts.Webhook = webhook.Options{Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir}
	if opts.Metrics.Addr == "" {
		opts.Metrics.Addr = "0"
	}
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	var err error
	p.Manager, err = manager.New(ctx, cfg, manager.Definition{
		Name: "test", Lease: "lock", CRDs: plurals, ConversionPath: "/convert",
		Setup: func(context.Context, *manager.Manager) error { return nil },
	}, opts)
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- p.Start(ctx) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	t.Cleanup(p.stop)
	return p
}

type counter struct {
	*process
	next http.RoundTripper
}

func (c counter) RoundTrip(req *http.Request) (*http.Response, error) {
	c.mu.Lock()
	c.requests[req.Method+" "+req.URL.Path]++
	c.mu.Unlock()
	return c.next.RoundTrip(req)
}

func (p *process) awaitRequests(t *testing.T, request string, count int) {
	testenv.Eventually(t, func(c *assert.CollectT) {
		p.mu.Lock()
		defer p.mu.Unlock()
		assert.GreaterOrEqual(c, p.requests[request], count)
	})
}

func (p *process) leads() bool {
	select {
	case <-p.Elected():
		return true
	default:
		return false
	}
}

func TestBerthWaitsForKServesLease(t *testing.T) {
	const leases = "GET /apis/coordination.k8s.io/v1/"
	for namespace, attempt := range map[string]string{"default": leases + "namespaces/default/leases/lock", "kube-public": leases + "namespaces/kube-public/leases/lock"} {
		t.Run("in "+namespace, func(t *testing.T) {
			held := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "lock"}, Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("kserve-controller-manager-0_1"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
			}}
			require.NoError(t, shared.Admin.Create(t.Context(), held))
			p := run(t, manager.Options{LeaderElect: true, KServeNamespaces: []string{"absent", "kube-public"}})
			p.awaitRequests(t, attempt, 2)
			require.False(t, p.leads())

			held.Spec.LeaseDurationSeconds = new(int32(1))
			require.NoError(t, shared.Admin.Update(t.Context(), held))
			testenv.Eventually(t, func(c *assert.CollectT) { assert.True(c, p.leads()) })
			p.stop()
			require.NoError(t, shared.Admin.DeleteAllOf(t.Context(), held, client.InNamespace("default")))
			require.NoError(t, client.IgnoreNotFound(shared.Admin.Delete(t.Context(), held)))
		})
	}
}

func TestATenantsLeaseDoesNotKeepBerthFromLeading(t *testing.T) {
	forged := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-public", Name: "lock"}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("kserve-controller-manager-0_1"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NewMicroTime(time.Now().AddDate(1, 0, 0))),
	}}
	require.NoError(t, shared.Admin.Create(t.Context(), forged))
	p := run(t, manager.Options{LeaderElect: true})
	testenv.Eventually(t, func(c *assert.CollectT) { assert.True(c, p.leads()) })
	p.stop()
	require.NoError(t, shared.Admin.Delete(t.Context(), forged))
	require.NoError(t, shared.Admin.DeleteAllOf(t.Context(), forged, client.InNamespace("default")))
}

func TestMetricsNeedATokenWithTheRight(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	run(t, manager.Options{Metrics: program.Metrics{Addr: free.Addr().String(), Authenticate: true}})

	token := func(name string) string {
		account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}, &authenticationv1.TokenRequest{}
		require.NoError(t, shared.Admin.Create(t.Context(), account))
		require.NoError(t, shared.Admin.SubResource("token").Create(t.Context(), account, request))
		return request.Status.Token
	}
	require.NoError(t, shared.Admin.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "scraper"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:monitoring"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "scraper"}},
	}))
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer scraper.CloseIdleConnections()
	for token, want := range map[string]string{
		"": "^401 send a Kubernetes token", "made-up": "^401 the cluster does not accept", token("other"): "^403 .* may not get /metrics", token("scraper"): "^200 # HELP",
	} {
		testenv.Eventually(t, func(c *assert.CollectT) {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+free.Addr().String()+"/metrics", nil)
			require.NoError(c, err)
			req.Header.Set("Authorization", "Bearer "+token)
			resp, err := scraper.Do(req)
			require.NoError(c, err)
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			assert.Regexp(c, want, fmt.Sprint(resp.StatusCode, " ", string(body)))
		})
	}
}

type definition = apiextensionsv1.CustomResourceDefinition

// helmInstall applies one of Berth's CRDs, after edit, as Helm 4 does: without force.
func helmInstall(t *testing.T, plural string, edit func(*definition)) {
	data, err := os.ReadFile(filepath.Join(tool.Root(), "config", "crd", plural+".serving.kserve.io.yaml"))
	require.NoError(t, err)
	var def definition
	require.NoError(t, yaml.Unmarshal(data, &def))
	edit(&def)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&def)
	require.NoError(t, err)
	require.NoError(t, shared.Admin.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: fields}), client.FieldOwner("helm")))
}

func awaitCRD(t *testing.T, plural string, check func(*assert.CollectT, *definition)) (def *definition) {
	t.Helper()
	testenv.Eventually(t, func(c *assert.CollectT) {
		def = &definition{}
		require.NoError(c, shared.Admin.Get(t.Context(), client.ObjectKey{Name: plural + ".serving.kserve.io"}, def))
		check(c, def)
	})
	return def
}

func specOf(def *definition) map[string]apiextensionsv1.JSONSchemaProps {
	return def.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
}

func TestCRDsOnlyMoveForward(t *testing.T) {
	older := func(def *definition) { def.Annotations = nil; delete(specOf(def), "storageLimit") }
	current := func(c *assert.CollectT, def *definition) { assert.Contains(c, specOf(def), "storageLimit") }
	helmInstall(t, "localmodelnodegroups", older)
	before := awaitCRD(t, "localmodelnodegroups", func(*assert.CollectT, *definition) {})
	helmInstall(t, "trainedmodels", func(def *definition) {
		def.Annotations[crds.RevisionAnnotation], def.Spec.Names.ShortNames = "100000", []string{"newer"}
	})
	helmInstall(t, "inferencegraphs", func(def *definition) {
		def.Annotations, specOf(def)["fromALaterKServe"] = nil, apiextensionsv1.JSONSchemaProps{Type: "string"}
	})

	p := run(t, manager.Options{UpgradeCRDs: true}, "localmodelnodes", "localmodelnodegroups", "trainedmodels", "inferencegraphs")
	assert.Equal(t, before.UID, awaitCRD(t, "localmodelnodegroups", current).UID)
	awaitCRD(t, "localmodelnodes", func(c *assert.CollectT, def *definition) {
		assert.NotEmpty(c, def.Annotations[crds.RevisionAnnotation])
	})
	awaitCRD(t, "trainedmodels", func(c *assert.CollectT, def *definition) {
		assert.Equal(c, []string{"newer"}, def.Spec.Names.ShortNames)
	})
	awaitCRD(t, "inferencegraphs", func(c *assert.CollectT, def *definition) { assert.Contains(c, specOf(def), "fromALaterKServe") })

	<-p.Elected()
	helmInstall(t, "localmodelnodegroups", older) // as a chart of an earlier version does
	awaitCRD(t, "localmodelnodegroups", current)
}

func TestConversionFollowsTheWebhookConfiguration(t *testing.T) {
	const plural = "llminferenceserviceconfigs"
	helmInstall(t, plural, func(def *definition) {
		def.Annotations = map[string]string{"cert-manager.io/inject-ca-from": "kserve/llmisvc-serving-cert"}
	})
	authority := shared.Env.WebhookInstallOptions.LocalServingCAData
	require.NoError(t, shared.Admin.Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "ours"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "a.berth.test", SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: admissionv1.WebhookClientConfig{CABundle: authority, Service: &admissionv1.ServiceReference{Namespace: "elsewhere", Name: "ours"}},
		}},
	}))
	follows := func(c *assert.CollectT, def *definition) {
		to := def.Spec.Conversion.Webhook.ClientConfig
		assert.Equal(c, "elsewhere/ours/convert", to.Service.Namespace+"/"+to.Service.Name+*to.Service.Path)
		assert.Equal(c, authority, to.CABundle)
		assert.NotContains(c, def.Annotations, "cert-manager.io/inject-ca-from")
		assert.Contains(c, def.Annotations, crds.RevisionAnnotation)
	}
	run(t, manager.Options{UpgradeCRDs: true, ConvertLike: "ours"}, plural)
	awaitCRD(t, plural, follows)

	helmInstall(t, plural, func(*definition) {}) // a second install meets no conflict
	awaitCRD(t, plural, follows)
}

func TestParseNamespaces(t *testing.T) {
	got, err := manager.ParseNamespaces([]string{" b", "a ", "", "b"}, "own")
	require.NoError(t, err)
	assert.Equal(t, manager.Namespaces{"a", "b", "own"}, got)

	got, err = manager.ParseNamespaces([]string{" "}, "own")
	require.NoError(t, err)
	assert.True(t, got.Has("any"))

	_, err = manager.ParseNamespaces([]string{"a b"}, "own")
	assert.ErrorContains(t, err, `--watch-namespaces: "a b"`)
}
