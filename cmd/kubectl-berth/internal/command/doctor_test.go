package command_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestDoctorNamesWhatIsMissing(t *testing.T) {
	h := start(t)
	contains(t, h.berth(1, "doctor"), "problem  Berth is not installed")
	h.install("isvc-manager", "v0.2.0", 1)
	h.serve()
	contains(t, h.berth(0, "doctor"), "ok       isvc-manager v0.2.0", "These CRDs are this version's", "There is no IngressClass istio")

	h.install("activator", "v0.5.0", 0)
	h.Apply(service, "{metadata: {name: k, annotations: {serving.kserve.io/autoscalerClass: keda}}}")
	h.Apply(service, "{metadata: {name: hpa}, spec: {predictor: {maxReplicas: 3}}}")
	h.Apply(`{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: q}, spec: {model: {uri: "hf://a/b"}}}`)
	hook := h.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: left},
		webhooks: [{name: a.kserve-webhook-server.validator, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: kserve, name: gone}}}]}`)
	defer func() { require.NoError(t, h.Admin.Delete(h.Ctx, hook)) }()
	contains(t, h.berth(1, "doctor"), "problem  activator v0.5.0", "isvc-manager v0.2.0 is more than 2 minor versions behind activator v0.5.0",
		"does not serve ScaledObject", "has no metrics API", "No llmisvc-manager works on some resources", "Service kserve/gone has no ready pod")

	h.Configure("ingress", "{")
	contains(t, h.berth(1, "doctor -o json"), `"message": "A setting is broken: `)
}

func TestDoctorChecksAGatewayOnlyService(t *testing.T) {
	const noGateway, policy = "no gateway in the managers' namespace", "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}"
	h := start(t)
	h.install("isvc-manager", "v0.2.0", 1)
	h.Apply(service, "metadata: {labels: {networking.kserve.io/visibility: gateway-only}}")
	harness.Await[networkingv1.NetworkPolicy](h, "m-isvc-gateway-only")
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template, "{phase: Running}")
	contains(t, h.berth(0, "doctor"), noGateway)

	h.install("llm-gateway", "v0.1.0", 1)
	h.Apply(policy, "metadata: {name: deny}")
	h.Apply(policy, "{metadata: {name: elsewhere}, spec: {podSelector: {matchLabels: {app: other}}, ingress: [{}]}}")
	assert.NotContains(t, h.berth(0, "doctor"), "gateway-only")

	h.Apply(policy, "{metadata: {name: open}, spec: {ingress: [{}]}}")
	contains(t, h.berth(0, "doctor"), "NetworkPolicy "+h.Namespace+"/open admits further callers")
}

func TestDoctorForetellsATakeover(t *testing.T) {
	const (
		meta       = "{name: m-predictor, labels: {app: isvc.m-predictor, component: predictor, serving.kserve.io/inferenceservice: m}}"
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: " + meta + ", spec: {selector: {matchLabels: {app: isvc.m-predictor}}, " +
			"template: {metadata: " + meta + `, spec: {containers: [{name: kserve-container, image: "sklearn:0"}]}}}}`
	)
	h := start(t)
	h.Configure("agent", `{"image": "kserve/agent:v0.18.0"}`)
	h.Stop()
	owner := h.LeftByKServe(nil, service)
	left := h.LeftByKServe(owner, deployment)
	lease := h.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kserve-controller-manager-leader-lock},
		spec: {holderIdentity: kserve-controller-manager-1, leaseDurationSeconds: 3600, renewTime: %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
	out := h.berth(0, "doctor")
	contains(t, out, "KServe's manager holds the lease "+h.Namespace, "A takeover needs the chart isvc-manager", "agent.image",
		"A takeover adds a child of kind Service", "A takeover keeps the pods of these\n           InferenceService "+h.Namespace+"/m")
	assert.NotContains(t, out, "of the Deployment")

	const warning = "the canaries of these begin to get traffic"
	assert.NotContains(t, out, warning)
	h.Patch(owner, "spec: {canary: [{trafficPercent: 10, predictor: {name: next, model: {modelFormat: {name: sklearn}}}}]}")
	contains(t, h.berth(0, "doctor"), warning+"\n           InferenceService "+h.Namespace+"/m")

	require.NoError(t, h.Admin.Delete(h.Ctx, lease))
	h.install("isvc-manager", "v0.2.0", 1)
	h.StartManager()
	h.AwaitAdopted(left)
	h.await(v1beta1.TemplatePending, "True", revision.ReasonInherited)
	out = h.berth(0, "doctor")
	contains(t, out, "still run KServe's pod template")
	assert.NotContains(t, out, "A takeover")
}
