package render

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/servingcert"
)

const (
	// exposedAnnotation is on the Secret of an authority whose key pods have had.
	exposedAnnotation = "berth.serving.kserve.io/exposed"
	// trustAnnotation is on pods that trust an authority whose key no pod has had. Its arrival in a
	// template restarts the pods, which read the authority only when they start.
	trustAnnotation = "berth.serving.kserve.io/private-authority"
)

// CertificateName is the name of the Secret with the pods' certificate.
func (res *Resolved) CertificateName() string { return res.name("-kserve-self-signed-certs") }

// CertificateSecret returns that Secret.
func (res *Resolved) CertificateSecret(c servingcert.Certificate) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: res.meta(res.CertificateName(), "workload"), Type: corev1.SecretTypeTLS, Data: c.Data}
	s.Annotations = map[string]string{res.Settings.LLM.RenewalAnnotations()[0]: c.RenewAt.UTC().Format(time.RFC3339)}
	return s
}

// Certificate reads back what CertificateSecret wrote.
func (res *Resolved) Certificate(s *corev1.Secret) servingcert.Certificate {
	c := servingcert.Certificate{Data: s.Data}
	for _, key := range res.Settings.LLM.RenewalAnnotations() {
		if at, err := time.Parse(time.RFC3339, s.Annotations[key]); err == nil && c.RenewAt.IsZero() {
			c.RenewAt = at
		}
	}
	return c
}

// AuthorityName is the name of the Secret with the key that signs the pods' certificate. No pod mounts it.
func (res *Resolved) AuthorityName() string { return res.name("-kserve-authority") }

// AuthoritySecret returns that Secret.
func (res *Resolved) AuthoritySecret(a servingcert.Authority) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: res.meta(res.AuthorityName(), "workload"), Type: corev1.SecretTypeTLS, Data: a.Data}
	if a.Exposed {
		s.Annotations = map[string]string{exposedAnnotation: "true"}
	}
	return s
}

// Authority reads back what AuthoritySecret wrote.
func (res *Resolved) Authority(s *corev1.Secret) servingcert.Authority {
	return servingcert.Authority{Data: s.Data, Exposed: s.Annotations[exposedAnnotation] != ""}
}

// TrustPrivateAuthority marks every pod template. Call it before any revision is chosen.
func (res *Resolved) TrustPrivateAuthority() {
	for _, w := range res.Workloads() {
		for _, pod := range w.Pods {
			metav1.SetMetaDataAnnotation(&pod.Template.ObjectMeta, trustAnnotation, "true")
		}
	}
}
