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
func (p *Plan) CertificateName() string { return p.name("-kserve-self-signed-certs") }

// CertificateSecret returns that Secret.
func (p *Plan) CertificateSecret(c servingcert.Certificate) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: p.meta(p.CertificateName(), "workload"), Type: corev1.SecretTypeTLS, Data: c.Data}
	s.Annotations = map[string]string{p.Settings.LLM.RenewalAnnotations()[0]: c.RenewAt.UTC().Format(time.RFC3339)}
	return s
}

// Certificate reads back what CertificateSecret wrote.
func (p *Plan) Certificate(s *corev1.Secret) servingcert.Certificate {
	c := servingcert.Certificate{Data: s.Data}
	for _, key := range p.Settings.LLM.RenewalAnnotations() {
		if at, err := time.Parse(time.RFC3339, s.Annotations[key]); err == nil && c.RenewAt.IsZero() {
			c.RenewAt = at
		}
	}
	return c
}

// AuthorityName is the name of the Secret with the key that signs the pods' certificate. No pod mounts it.
func (p *Plan) AuthorityName() string { return p.name("-kserve-authority") }

// AuthoritySecret returns that Secret.
func (p *Plan) AuthoritySecret(a servingcert.Authority) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: p.meta(p.AuthorityName(), "workload"), Type: corev1.SecretTypeTLS, Data: a.Data}
	if a.Exposed {
		s.Annotations = map[string]string{exposedAnnotation: "true"}
	}
	return s
}

// Authority reads back what AuthoritySecret wrote.
func (p *Plan) Authority(s *corev1.Secret) servingcert.Authority {
	return servingcert.Authority{Data: s.Data, Exposed: s.Annotations[exposedAnnotation] != ""}
}

// TrustPrivateAuthority marks every pod template. Call it before any revision is chosen.
func (p *Plan) TrustPrivateAuthority() {
	for _, w := range p.Workloads() {
		for _, pod := range w.Pods {
			metav1.SetMetaDataAnnotation(&pod.Template.ObjectMeta, trustAnnotation, "true")
		}
	}
}
