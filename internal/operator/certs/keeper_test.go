package certs_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/berth-serving/berth/internal/operator/certs"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const year = 365 * 24 * time.Hour

type replicas struct {
	t       *testing.T
	client  client.Client
	clock   *clocktesting.FakeClock
	keepers []*certs.Keeper
}

func startTwo(t *testing.T) *replicas {
	log.SetLogger(logr.Discard())
	env := &envtest.Environment{}
	require.NoError(t, testenv.Start(env))
	t.Cleanup(func() { assert.NoError(t, env.Stop()) })
	c, err := client.New(env.Config, client.Options{})
	require.NoError(t, err)

	r := &replicas{t: t, client: c, clock: clocktesting.NewFakeClock(time.Now())}
	for range 2 {
		mgr, err := manager.New(env.Config, manager.Options{
			Metrics: metrics.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		})
		require.NoError(t, err)
		keeper := &certs.Keeper{Namespace: "default", Name: "hook", Clock: r.clock}
		require.NoError(t, keeper.SetupWithManager(mgr))
		r.keepers = append(r.keepers, keeper)
		done := make(chan error, 1)
		go func() { done <- mgr.Start(t.Context()) }()
		t.Cleanup(func() { assert.NoError(t, <-done) })
	}
	return r
}

func (r *replicas) configuration() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "hook"}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "a.berth.test", SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "default", Name: "hook"}},
	}}}
}

func (r *replicas) bundle(t require.TestingT) []byte {
	stored := r.configuration()
	require.NoError(t, r.client.Get(context.Background(), client.ObjectKeyFromObject(stored), stored))
	return stored.Webhooks[0].ClientConfig.CABundle
}

// verify checks each replica's certificate as an API server that holds bundle would.
func (r *replicas) verify(t require.TestingT, bundle []byte) {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(bundle))
	for _, keeper := range r.keepers {
		cert, err := keeper.GetCertificate(nil)
		require.NoError(t, err)
		_, err = cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook.default.svc", CurrentTime: r.clock.Now()})
		require.NoError(t, err)
	}
}

// succeed waits for a bundle other than old. Until the successor has had time to spread, an API
// server with either bundle must be satisfied.
func (r *replicas) succeed(old []byte) (bundle []byte) {
	testenv.Eventually(r.t, func(c *assert.CollectT) {
		r.verify(r.t, old)
		bundle = r.bundle(c)
		require.NotEqual(c, old, bundle)
	})
	r.verify(r.t, bundle)
	r.clock.Step(time.Hour)
	successor, _ := pem.Decode(bundle)
	testenv.Eventually(r.t, func(c *assert.CollectT) { r.verify(c, pem.EncodeToMemory(successor)) })
	return bundle
}

func TestReplicasStayTrustedThroughEveryRenewal(t *testing.T) {
	r := startTwo(t)
	ctx := t.Context()
	var bundle []byte
	// As Helm does, the configuration is created after the replicas have started.
	require.NoError(t, r.client.Create(ctx, r.configuration()))
	testenv.Eventually(t, func(c *assert.CollectT) {
		bundle = r.bundle(c)
		r.verify(c, bundle)
	})

	t.Log("a certificate is renewed without a new authority")
	r.clock.Step(year)
	r.verify(t, bundle)

	t.Log("a configuration that is made anew gets the same bundle")
	require.NoError(t, r.client.Delete(ctx, r.configuration()))
	require.NoError(t, r.client.Create(ctx, r.configuration()))
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, bundle, r.bundle(c)) })

	t.Log("an authority near its end gets a successor")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "hook"}}
	r.clock.Step(8*year + 24*time.Hour)
	require.NoError(t, r.client.Patch(ctx, secret, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"wake": "up"}}}`))))
	bundle = r.succeed(bundle)

	t.Log("so does one whose Secret is lost")
	require.NoError(t, r.client.Delete(ctx, secret))
	r.succeed(bundle)
}
