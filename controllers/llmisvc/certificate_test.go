package llmisvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/berth-serving/berth/internal/testing/harness"
)

const (
	certificate  = "m-kserve-self-signed-certs"
	addressedPod = "{podIP: 10.1.2.3, podIPs: [{ip: 10.1.2.3}]}"
)

func covers(host string) func(*assert.CollectT, *corev1.Secret) {
	return func(c *assert.CollectT, s *corev1.Secret) {
		chain, err := cert.ParseCertsPEM(s.Data["tls.crt"])
		require.NoError(c, err)
		assert.NoError(c, chain[0].VerifyHostname(host))
	}
}

func TestTheCertificateIgnoresPodsWithoutTLS(t *testing.T) {
	h := start(t)
	d := h.serve()
	before := harness.Await(h, certificate, covers("m-kserve-workload-svc."+h.Namespace+".svc"))
	h.AwaitCached(h.RunPod(d.Spec.Template, addressedPod))
	h.Settle()
	assert.Equal(t, before, harness.Await[corev1.Secret](h, certificate))

	h.Patch(before.DeepCopy(), annotate("certificates.kserve.io/expiration", "2020-01-01T00:00:00Z"))
	harness.Await(h, certificate, func(c *assert.CollectT, s *corev1.Secret) {
		assert.NotEqual(c, before.Data["tls.key"], s.Data["tls.key"])
	})
}

func TestTheCertificateFollowsPodsWithTLS(t *testing.T) {
	h := start(t)
	h.Configure("ingress", `{"enableLLMInferenceServiceTLS": "true"}`)
	d := h.serve()
	before := harness.Await(h, certificate, covers(harness.Await[corev1.Service](h, "m-kserve-workload-svc").Spec.ClusterIP))
	assert.Empty(t, harness.Writes(h.During(func() { h.AwaitCached(h.RunPod(d.Spec.Template, "{}")) })), "a pod without an address needs nothing")

	h.RunPod(d.Spec.Template, addressedPod)
	assert.Equal(t, before.Data["ca.crt"], harness.Await(h, certificate, covers("10.1.2.3")).Data["ca.crt"])
	assert.Empty(t, harness.Writes(h.During(h.Settle)))
}
