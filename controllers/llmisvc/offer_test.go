package llmisvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestTheGatewayIsToldOfTheModel(t *testing.T) {
	h := start(t)
	h.Configure("ingress", `{"enableLLMInferenceServiceTLS": true}`)
	h.Apply(base, spec("model: {name: tiny, lora: {adapters: [{name: sql, uri: 'hf://a/sql'}]}}, router: {scheduler: {}, route: {group: g, weight: 3}}"))
	service := harness.Await[corev1.Service](h, "m-kserve-workload-svc")
	assert.Equal(t, &offer.Offer{
		Models: []string{"tiny", "sql"}, Group: "g", Weight: 3,
		TLS: &offer.TLS{Authority: string(harness.Await[corev1.Secret](h, certificate).Data["ca.crt"]), ServerName: service.Name + "." + h.Namespace + ".svc"},
		Revisions: []offer.Revision{{
			Pods: offer.Pods{Selector: service.Spec.Selector, Port: intstr.FromInt32(8000)}, Percent: 100,
			Picker: &offer.Pods{Selector: harness.Await[corev1.Service](h, "m-epp-service").Spec.Selector, Port: intstr.FromString("grpc")},
		}},
	}, offer.Of(service))
}

func TestGatewayOnlyClosesTheOtherWaysWithoutARestart(t *testing.T) {
	h := start(t)
	before := h.serve(spec("router: {ingress: {}}")).Spec.Template
	h.Apply(base, spec("router: {ingress: {}}"), "metadata: {labels: {networking.kserve.io/visibility: gateway-only}}")
	policy := harness.Await[networkingv1.NetworkPolicy](h, "m-gateway-only").Spec
	harness.AwaitGone[networkingv1.Ingress](h, "m-kserve-ingress")
	selector, err := metav1.LabelSelectorAsSelector(&policy.PodSelector)
	require.NoError(t, err)
	assert.True(t, selector.Matches(labels.Set(before.Labels)))
	assert.Equal(t, before, harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template)

	h.Apply(base)
	harness.AwaitGone[networkingv1.NetworkPolicy](h, "m-gateway-only")
}
