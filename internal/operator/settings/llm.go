package settings

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// LLM holds the keys that only LLMInferenceServices use.
type LLM struct {
	Service    LLMService
	Scheduler  Scheduler
	Autoscaler VariantAutoscaler
}

// LLMService is the key llmInferenceService. It is Berth's own, and says how LLMInferenceServices are monitored. See
// docs/llminferenceservice.md.
type LLMService struct {
	// DisableMonitors gives a service no PodMonitor, unless its annotation asks for one.
	DisableMonitors Switch `json:"disableMonitors"`
	// MonitorPickers gives each endpoint picker a ServiceMonitor, and its namespace a token for `/metrics`.
	MonitorPickers Switch `json:"monitorPickers"`
	// DisableAuthDelegation withholds from endpoint pickers the right to review tokens, which turns their metrics off.
	DisableAuthDelegation Switch `json:"disableAuthDelegation"`
}

// Scheduler is the key scheduler. It applies to the TLS Secret of an LLMInferenceService.
type Scheduler struct {
	// ExpirationAnnotations lists the annotations that may hold the time to renew the certificate. The first is written. If
	// empty, it is `certificates.kserve.io/expiration`.
	ExpirationAnnotations []string `json:"expirationAnnotations"`
}

// VariantAutoscaler is the key autoscaling-wva-controller-config. It says where KEDA reads the result of llm-d's variant
// autoscaler. See docs/llm-scaling.md.
type VariantAutoscaler struct {
	Prometheus Prometheus `json:"prometheus"`
}

// Prometheus is where KEDA reads the variant autoscaler's result.
type Prometheus struct {
	// URL is the server's address.
	URL string `json:"url"`
	// SkipVerify accepts any certificate of the server.
	SkipVerify Switch `json:"tlsInsecureSkipVerify"`
	// AuthModes says how KEDA logs in, such as `bearer` or `tls`.
	AuthModes string `json:"authModes"`
	// AuthName names the object in which KEDA finds the credentials.
	AuthName string `json:"triggerAuthName"`
	// AuthKind is that object's kind: TriggerAuthentication or ClusterTriggerAuthentication.
	AuthKind string `json:"triggerAuthKind"`
}

// RenewalAnnotations are the annotations that may hold a certificate's renewal time. The first is written.
func (l LLM) RenewalAnnotations() []string {
	if given := l.Scheduler.ExpirationAnnotations; len(given) > 0 {
		return given
	}
	return []string{"certificates.kserve.io/expiration"}
}

// LLMGateway returns the default Gateway of LLMInferenceServices. A bare name is in the manager's namespace.
func (s *Settings) LLMGateway() types.NamespacedName {
	if !strings.Contains(s.Ingress.Gateway, "/") {
		return types.NamespacedName{Namespace: s.Installation.Namespace, Name: s.Ingress.Gateway}
	}
	return s.Ingress.GatewayKey()
}
