package optionalkinds

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-serving/berth/internal/operator/failure"
)

// ReasonMissing is the reason of the error for a kind that the cluster does not serve.
const ReasonMissing = "CRDNotInstalled"

// providers names what a user installs to get an API group.
var providers = map[string]string{
	"argoproj.io":                   "Argo Rollouts",
	"gateway.networking.k8s.io":     "Gateway API",
	"inference.networking.k8s.io":   "the Gateway API Inference Extension",
	"inference.networking.x-k8s.io": "the Gateway API Inference Extension",
	"keda.sh":                       "KEDA",
	"leaderworkerset.x-k8s.io":      "LeaderWorkerSet",
	"llmd.ai":                       "llm-d's Workload Variant Autoscaler",
	"monitoring.coreos.com":         "the Prometheus Operator",
	"networking.istio.io":           "Istio",
	"opentelemetry.io":              "the OpenTelemetry Operator",
	"resource.k8s.io":               "Kubernetes 1.34 or later, for Dynamic Resource Allocation",
	"route.openshift.io":            "OpenShift",
	"serving.knative.dev":           "Knative Serving",
}

// IsOptional reports whether a kind comes with another project, which a cluster may not have.
func IsOptional(kind schema.GroupVersionKind) bool { return providers[kind.Group] != "" }

// Missing returns the error for a kind that the cluster does not serve.
func Missing(kind schema.GroupVersionKind) error {
	return failure.Stall(ReasonMissing, "the cluster does not serve %s in %s; install %s", kind.Kind, kind.GroupVersion(), cmp.Or(providers[kind.Group], "its CRD"))
}

// IsMissing reports whether err is one that Missing returned.
func IsMissing(err error) bool {
	reason, _ := failure.Describe(err)
	return reason == ReasonMissing
}
