package settings

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// LLM holds the keys that only LLMInferenceServices use.
type LLM struct {
	// Service is the key llmInferenceService, which is Berth's own.
	Service struct {
		DisableMonitors Switch `json:"disableMonitors"`
		// MonitorPickers gives each endpoint picker a ServiceMonitor, and its namespace a token for /metrics.
		MonitorPickers Switch `json:"monitorPickers"`
		// DisableAuthDelegation withholds from endpoint pickers the right to review tokens and access.
		DisableAuthDelegation Switch `json:"disableAuthDelegation"`
	}
	// Scheduler is the key scheduler.
	Scheduler struct {
		ExpirationAnnotations []string `json:"expirationAnnotations"`
	}
	// Autoscaler is the key autoscaling-wva-controller-config.
	Autoscaler struct {
		Prometheus Prometheus `json:"prometheus"`
	}
}

// Prometheus is where KEDA reads the variant autoscaler's result.
type Prometheus struct {
	URL        string `json:"url"`
	SkipVerify Switch `json:"tlsInsecureSkipVerify"`
	AuthModes  string `json:"authModes"`
	AuthName   string `json:"triggerAuthName"`
	AuthKind   string `json:"triggerAuthKind"`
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
