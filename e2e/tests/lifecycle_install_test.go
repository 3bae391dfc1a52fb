//go:build e2e

package tests

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/release"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

func TestThePackageInstallsInOnePass(t *testing.T) {
	f := newEmptyCluster(t)
	dist, jobs := f.distribution(), newBareFixture(t)
	values := slices.Concat(registryValue(), stack.AgentValues("localmodel-agent."),
		[]string{"--set", "llm-gateway.enabled=true,localmodel-manager.enabled=true,localmodel-agent.enabled=true,localmodel-manager.jobNamespace=" + jobs.namespace})
	install := func() {
		require.NoError(t, env.InstallRelease(t.Context(), release.Umbrella, dist.chart(release.Umbrella), values...))
	}

	// The parts that are off by default come by an upgrade, at which Helm creates no CRD.
	require.NoError(t, dist.install(t.Context(), release.Umbrella))
	require.Equal(t, "Webhook", f.kubectl("get", "crd", "llminferenceservices.serving.kserve.io", "--output", "jsonpath={.spec.conversion.strategy}"))
	install()
	var runtimes v1alpha1.ClusterServingRuntimeList
	require.NoError(t, env.List(t.Context(), &runtimes))
	require.Len(t, runtimes.Items, 14)
	require.NoError(t, env.WaitForLLMWebhooks(t.Context()))
	f.prepare()
	service := f.servePredictions()
	f.requireRightAnswers(service)

	require.Contains(t, f.kubectl("get", "isvc", "--namespace", f.namespace), "REASON")

	t.Run("Kubernetes' own roles include Berth's kinds", func(t *testing.T) {
		f := f.in(t)
		for _, role := range []string{"view", "edit"} {
			f.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role, "--namespace", f.namespace)
		}
		for question, want := range map[string]bool{
			"view list inferenceservices": true, "view create inferenceservices": false, "edit create llminferenceservices": true,
			"edit create apikeys": true, "edit list usagereports": true, "edit update usagereports": false, "edit create clusterusagelimits": false,
		} {
			f.eventually(question, func(ctx context.Context) error {
				words := strings.Fields(question)
				if _, err := env.Kubectl(ctx, "auth", "can-i", words[1], words[2], "--as", words[0], "--namespace", f.namespace); (err == nil) != want {
					return fmt.Errorf("the answer is not %t", want)
				}
				return nil
			})
		}
	})

	t.Run("metrics need a token, and tell the version", func(t *testing.T) {
		f := f.in(t)
		f.apply("scraper.yaml", f.namespace)
		status, _ := f.scrape(f.kubectl("create", "token", "default", "--namespace", f.namespace))
		require.Equal(t, http.StatusForbidden, status)
		_, metrics := f.scrape(f.kubectl("create", "token", "scraper", "--namespace", f.namespace))
		require.Contains(t, metrics, fmt.Sprintf(`berth_build_info{component="isvc-manager",version=%q} 1`, dist.parts[stack.ManagerRelease].Version))
	})

	crds, models, managers, uid := f.crdUIDs(), f.ownPodRuns(), f.podRuns(client.InNamespace(stack.BerthNamespace)), service.UID
	require.Len(t, crds, 19)
	for range 3 {
		install()
	}
	require.Equal(t, managers, f.podRuns(client.InNamespace(stack.BerthNamespace)))
	template := append([]string{"template", release.Umbrella, dist.chart(release.Umbrella)}, values...)
	require.Equal(t, f.helm(template...), f.helm(template...))

	require.NoError(t, checkManagerPermissions(t.Context()))
	f.helm("uninstall", release.Umbrella)
	require.NoError(t, env.WaitForNoPods(t.Context(), client.InNamespace(stack.BerthNamespace)))
	f.waitUntilReady(service)
	require.Equal(t, uid, service.UID)
	require.Equal(t, crds, f.crdUIDs())
	require.Equal(t, models, f.ownPodRuns())
	require.Contains(t, f.kubectl("get", "namespace", jobs.namespace), "Active")
	f.requireNoFailedRequest()
}

// scrape asks one of isvc-manager's pods for its metrics.
func (f *fixture) scrape(token string) (status int, body string) {
	f.t.Helper()
	scraper := env.HTTPClient(kube.Endpoint{Namespace: stack.BerthNamespace, Service: "berth-isvc-webhook", PodPort: 8080})
	scraper.Transport.(*http.Transport).TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, "https://manager/metrics", nil)
	require.NoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := scraper.Do(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	return response.StatusCode, string(text)
}

func TestThePlainManifestsInstall(t *testing.T) {
	f := newEmptyCluster(t)
	dist := f.distribution()
	f.kubectl("apply", "--filename", dist.path(release.CRDsFile))
	require.NotContains(t, f.kubectl("apply", "--filename", dist.path(release.CRDsFile)), "created")
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		logs := checkManagerPermissions(ctx)
		_, err := env.Kubectl(ctx, "delete", "--filename", dist.path(release.ManifestFile), "--selector", "app.kubernetes.io/part-of=berth", "--wait=false")
		require.NoError(t, err)
		require.NoError(t, logs)
	})
	f.kubectl("apply", "--filename", dist.path(release.ManifestFile))
	f.prepare()
	f.requireRightAnswers(f.serve(f.service(f.uploadModel())))

	for mistake, field := range map[string]string{
		`minReplicas: "two"`:          "spec.predictor.minReplicas",
		`affinity: {nodeAfinity: {}}`: `spec.predictor.affinity.nodeAfinity: Forbidden: unknown field; did you mean "nodeAffinity"?`,
	} {
		file := filepath.Join(t.TempDir(), "service.yaml")
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: mistaken}
spec: {predictor: {%s, model: {modelFormat: {name: sklearn}}}}`, mistake), 0o600))
		_, err := env.Kubectl(t.Context(), "apply", "--namespace", f.namespace, "--filename", file)
		require.ErrorContains(t, err, field)
	}
}

func TestACloneInstallsForOneTenant(t *testing.T) {
	f := newEmptyCluster(t)
	neighbour := newBareFixture(t)
	clone := f.clone("HEAD")
	_, err := distribute(t.Context(), clone, t.TempDir(), stack.ManagerRelease, "storage-initializer")
	require.NoError(t, err)

	// The manager's own namespace is the only one that it is given.
	flags := append(registryValue(), "--namespace", f.namespace, "--set", "replicas=1,watchNamespaces={"+f.namespace+"}")
	f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}})
	t.Cleanup(func() {
		_, err := env.Helm(context.WithoutCancel(t.Context()), "uninstall", "tenant", "--namespace", f.namespace, "--ignore-not-found")
		require.NoError(t, err)
	})
	require.NoError(t, env.InstallRelease(t.Context(), "tenant", clone.Path("charts/isvc-manager"), flags...))
	require.NoError(t, env.PrepareNamespace(t.Context(), neighbour.namespace))
	foreign := neighbour.service(neighbour.uploadModel())
	neighbour.create(foreign)

	f.eventually("the tenant's webhooks", func(ctx context.Context) error { return env.PrepareNamespace(ctx, f.namespace) })
	f.servePredictions()

	stored := &v1beta1.InferenceService{}
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(foreign), stored))
	require.Equal(t, foreign.ResourceVersion, stored.ResourceVersion)
	require.Empty(t, stored.Annotations, "no webhook has seen it")
	var deployments appsv1.DeploymentList
	require.NoError(t, env.List(t.Context(), &deployments, client.InNamespace(neighbour.namespace)))
	require.Empty(t, deployments.Items)

	rights := f.kubectl("auth", "can-i", "--list", "--no-headers", "--namespace", neighbour.namespace, "--as", "system:serviceaccount:"+f.namespace+":berth-isvc-manager")
	writes := regexp.MustCompile(`\b(create|update|patch|delete)\b`)
	for line := range strings.Lines(rights) {
		require.NotRegexp(t, `^(secrets|pods|configmaps|deployments|inferenceservices|customresourcedefinitions)\b`, line)
		if writes.MatchString(line) {
			require.Regexp(t, `^selfsubject|berth-isvc-webhook-`+f.namespace, line)
		}
	}
	require.NoError(t, checkPermissionsIn(t.Context(), client.InNamespace(f.namespace), client.MatchingLabels{"app.kubernetes.io/name": stack.ManagerRelease}))
}
