package harness

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/scheme"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// A Cluster is an API server with Berth's CRDs, and one manager's webhooks and rules. Tests share
// it one at a time, each with a manager of its own.
type Cluster struct {
	Env   *envtest.Environment
	Admin client.WithWatch

	definition manager.Definition
	// asManager has the rules that the chart grants, and no others.
	asManager *rest.Config
}

// Main is the body of TestMain. It starts a cluster, stores it in shared, runs the tests and exits.
func Main(m *testing.M, shared **Cluster, start func() (*Cluster, error)) {
	log.SetLogger(logr.Discard())
	if os.Getenv("BERTH_TEST_LOG") != "" {
		log.SetLogger(zap.New(zap.UseDevMode(true)))
	}
	c, err := start()
	code := 1
	if *shared = c; err == nil {
		code, err = m.Run(), c.Env.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Hook returns the webhook of one of Berth's kinds, given in lower case.
func Hook(action, version, kind string) testenv.Webhook {
	return testenv.Webhook{Path: "/" + action + "-serving-kserve-io-" + version + "-" + kind, Group: serving.GroupName, Version: version, Resource: kind + "s"}
}

// Options say what a Cluster has beside Berth's CRDs.
type Options struct {
	Webhooks []testenv.Webhook
	// CRDFiles are paths, and Addons are kinds that Install knows.
	CRDFiles, Addons []string
	// Convert names the CRDs that the manager converts, at /convert.
	Convert []string
}

// StartCluster starts a Cluster for the given manager.
func StartCluster(def manager.Definition, opts Options) (*Cluster, error) {
	c := &Cluster{definition: def, Env: &envtest.Environment{
		CRDDirectoryPaths:     append(opts.CRDFiles, filepath.Join(tool.Root(), "config", "crd")),
		WebhookInstallOptions: testenv.Webhooks(opts.Webhooks...),
	}}
	err := testenv.Start(c.Env)
	if err == nil {
		err = errors.Join(c.connect(), c.Install(opts.Addons...), c.convert(opts.Convert))
	}
	if err != nil {
		return nil, errors.Join(err, c.Env.Stop())
	}
	return c, nil
}

// convert does what envtest does only for types that implement controller-runtime's conversion.
func (c *Cluster) convert(crds []string) (err error) {
	hooks := c.Env.WebhookInstallOptions
	patch := fmt.Appendf(nil, `{"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"],
		"clientConfig": {"url": "https://%s:%d/convert", "caBundle": %q}}}}}`,
		hooks.LocalServingHost, hooks.LocalServingPort, base64.StdEncoding.EncodeToString(hooks.LocalServingCAData))
	for _, name := range crds {
		crd := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
		crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
		err = errors.Join(err, c.Admin.Patch(context.Background(), crd, client.RawPatch(types.MergePatchType, patch)))
	}
	return err
}

func (c *Cluster) connect() (err error) {
	kinds := scheme.New()
	if err := clientgoscheme.AddToScheme(kinds); err != nil {
		return err
	}
	if c.Admin, err = client.NewWithWatch(c.Env.Config, client.Options{Scheme: kinds}); err != nil {
		return err
	}
	user, err := c.Env.AddUser(envtest.User{Name: "manager"}, nil)
	if err != nil {
		return err
	}
	c.asManager = user.Config()

	var role rbacv1.ClusterRole
	data, err := os.ReadFile(filepath.Join(tool.Root(), "config", "rbac", c.definition.Name, "role.yaml"))
	return errors.Join(err, yaml.Unmarshal(data, &role), c.Admin.Create(context.Background(), &role),
		c.Admin.Create(context.Background(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "manager"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
			Subjects:   []rbacv1.Subject{{Kind: "User", Name: "manager"}},
		}))
}

// addonCRDs says where the real CRD of each optional kind is, as a module and a file in it.
var addonCRDs = map[string][2]string{
	"HTTPRoute":              {"sigs.k8s.io/gateway-api@v1.6.3", "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml"},
	"Gateway":                {"sigs.k8s.io/gateway-api@v1.6.3", "config/crd/standard/gateway.networking.k8s.io_gateways.yaml"},
	"GatewayClass":           {"sigs.k8s.io/gateway-api@v1.6.3", "config/crd/standard/gateway.networking.k8s.io_gatewayclasses.yaml"},
	"InferencePool":          {"sigs.k8s.io/gateway-api-inference-extension@v1.6.2", "config/crd/bases/inference.networking.k8s.io_inferencepools.yaml"},
	"InferencePool alpha":    {"sigs.k8s.io/gateway-api-inference-extension@v1.4.0", "config/crd/bases/inference.networking.x-k8s.io_inferencepools.yaml"},
	"LeaderWorkerSet":        {"sigs.k8s.io/lws@v0.10.0", "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"},
	"ServiceMonitor":         {"github.com/prometheus-operator/prometheus-operator@v0.92.1", "example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml"},
	"PrometheusRule":         {"github.com/prometheus-operator/prometheus-operator@v0.92.1", "example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml"},
	"Certificate":            {"github.com/cert-manager/cert-manager@v1.21.3", "deploy/crds/cert-manager.io_certificates.yaml"},
	"Issuer":                 {"github.com/cert-manager/cert-manager@v1.21.3", "deploy/crds/cert-manager.io_issuers.yaml"},
	"ScaledObject":           {"github.com/kedacore/keda/v2@v2.20.2", "config/crd/bases/keda.sh_scaledobjects.yaml"},
	"Service":                {"knative.dev/serving@v0.51.0", "config/core/300-resources/service.yaml"},
	"VirtualService":         {"istio.io/api@v1.32.0", "kubernetes/customresourcedefinitions.gen.yaml"},
	"Rollout":                {"github.com/argoproj/argo-rollouts@v1.9.0", "manifests/crds/rollout-crd.yaml"},
	"OpenTelemetryCollector": {"github.com/open-telemetry/opentelemetry-operator@v0.165.0", "config/crd/bases/opentelemetry.io_opentelemetrycollectors.yaml"},
	"PodMonitor":             {"github.com/prometheus-operator/prometheus-operator@v0.92.1", "example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml"},
}

// Install adds the real CRDs of other projects.
func (c *Cluster) Install(kinds ...string) error {
	install := envtest.CRDInstallOptions{MaxTime: 2 * time.Minute}
	for _, kind := range kinds {
		path, err := testenv.ModuleFile(addonCRDs[kind][0], addonCRDs[kind][1])
		file := envtest.CRDInstallOptions{Paths: []string{path}, ErrorIfPathMissing: true}
		if err := cmp.Or(err, envtest.ReadCRDFiles(&file)); err != nil {
			return err
		}
		for _, crd := range file.CRDs {
			if crd.Spec.Names.Kind == strings.Fields(kind)[0] {
				install.CRDs = append(install.CRDs, crd)
			}
		}
	}
	_, err := envtest.InstallCRDs(c.Env.Config, install)
	return err
}
