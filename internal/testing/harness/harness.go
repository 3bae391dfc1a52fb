// Package harness runs one of Berth's managers against a real API server, under its chart's RBAC rules.
package harness

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// A Harness is one test's namespace and manager. The namespace holds the settings too.
type Harness struct {
	*Cluster
	T         testing.TB
	Ctx       context.Context
	Namespace string
	// Installation is what the next manager starts with.
	Installation settings.Installation

	Manager *manager.Manager
	Stop    func()
	// abandoned is the queue depth that earlier managers left in the process's metrics.
	abandoned float64

	mu       sync.Mutex
	requests []string
}

// A Holder is a Harness, or a struct that embeds one.
type Holder interface{ harness() *Harness }

func (h *Harness) harness() *Harness { return h }

// New gives a test a namespace and a running manager. Adjust may change what that starts with.
func New(t testing.TB, c *Cluster, adjust ...func(*settings.Installation)) *Harness {
	h := &Harness{Cluster: c, T: t, Ctx: context.WithoutCancel(t.Context())}
	h.Installation = settings.Installation{Namespace: "test-" + rand.String(8), ClusterDomain: "cluster.local", InitializerImage: "initializer:1"}
	for _, change := range adjust {
		change(&h.Installation)
	}
	h.Namespace = h.NewNamespace(h.Installation.Namespace)
	h.Installation.KnativeNamespace = cmp.Or(h.Installation.KnativeNamespace, h.Namespace)
	h.StartManager()
	t.Cleanup(func() { h.Stop() })
	return h
}

// NewNamespace creates a namespace and returns its name.
func (h *Harness) NewNamespace(name string) string {
	require.NoError(h.T, h.Admin.Create(h.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

// In returns a harness for the objects of another namespace. Start and stop the manager through h.
func (h *Harness) In(namespace string) *Harness {
	return &Harness{Cluster: h.Cluster, T: h.T, Ctx: h.Ctx, Namespace: namespace}
}

// StartManager starts the manager, and waits until it leads and serves its webhooks.
func (h *Harness) StartManager() {
	h.abandoned = Metric("workqueue_depth")
	h.Manager, h.Stop = h.start(h.Env.WebhookInstallOptions.LocalServingPort)
}

// StartSecondManager runs another until the test ends, as if neither had --leader-elect.
func (h *Harness) StartSecondManager() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(h.T, err)
	require.NoError(h.T, listener.Close())
	_, stop := h.start(listener.Addr().(*net.TCPAddr).Port)
	h.T.Cleanup(stop)
}

func (h *Harness) start(webhookPort int) (_ *manager.Manager, stop func()) {
	cfg, hooks := rest.CopyConfig(h.asManager), h.Env.WebhookInstallOptions
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{h, next} })
	ctx, cancel := context.WithCancel(h.Ctx)
	mgr, err := manager.New(ctx, cfg, h.definition, manager.Options{
		Metrics: program.Metrics{Addr: "0"}, Workers: 4, Repeatable: true,
		Webhook:      webhook.Options{Host: hooks.LocalServingHost, Port: webhookPort, CertDir: hooks.LocalServingCertDir},
		Installation: h.Installation,
	})
	if err != nil {
		cancel()
		h.T.Fatal(err)
	}
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	<-mgr.Elected()
	testenv.Eventually(h.T, func(c *assert.CollectT) { assert.NoError(c, mgr.GetWebhookServer().StartedChecker()(nil)) })
	return mgr, sync.OnceFunc(func() {
		cancel()
		assert.NoError(h.T, <-done)
	})
}

// Restart replaces the manager with a new one.
func (h *Harness) Restart() {
	h.Stop()
	h.StartManager()
}

// recorder notes the manager's requests, apart from watches.
type recorder struct {
	h    *Harness
	next http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Query().Get("watch") == "" {
		r.h.mu.Lock()
		r.h.requests = append(r.h.requests, req.Method+" "+req.URL.RequestURI())
		r.h.mu.Unlock()
	}
	return r.next.RoundTrip(req)
}

// During returns the manager's requests from the start of act until it has nothing left to do.
// Events are left out, since they are sent in the background for what happened before.
func (h *Harness) During(act func()) []string {
	h.Settle()
	h.mu.Lock()
	h.requests = nil
	h.mu.Unlock()
	act()
	h.Settle()
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.requests), func(r string) bool { return strings.Contains(r, "/events") })
}

// Writes leaves the reads out of requests.
func Writes(requests []string) []string {
	return slices.DeleteFunc(requests, func(r string) bool { return strings.HasPrefix(r, "GET ") })
}

// Settle has every service reconciled once more, and waits until the controller is idle.
func (h *Harness) Settle() {
	h.T.Helper()
	before := Metric("controller_runtime_reconcile_total")
	h.Configure("unused", rand.String(8))
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		assert.Greater(c, Metric("controller_runtime_reconcile_total"), before)
		assert.Equal(c, h.abandoned, Metric("workqueue_depth")+Metric("controller_runtime_active_workers"))
	})
}

// Metric sums the series of the given name that have all the given label values.
func Metric(name string, values ...string) (sum float64) {
	families, _ := metrics.Registry.Gather()
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var have []string
			for _, label := range m.GetLabel() {
				have = append(have, label.GetValue())
			}
			if family.GetName() == name && !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(have, v) }) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

// Configure sets one key of the settings, and waits until the manager has seen it.
func (h *Harness) Configure(key, value string) {
	h.T.Helper()
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: settings.ConfigMapName}}
	if err := h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(cm), cm); apierrors.IsNotFound(err) {
		cm.Data = map[string]string{key: value}
		require.NoError(h.T, h.Admin.Create(h.Ctx, cm))
	} else {
		cm.Data[key] = value
		require.NoError(h.T, h.Admin.Update(h.Ctx, cm))
	}
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var cached corev1.ConfigMap
		require.NoError(c, h.Manager.GetCache().Get(h.Ctx, client.ObjectKeyFromObject(cm), &cached))
		assert.Equal(c, cm.ResourceVersion, cached.ResourceVersion)
	})
}
