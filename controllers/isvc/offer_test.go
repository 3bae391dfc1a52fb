package isvc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// offers checks a Service's offer, as its name, its path, and the share of each app.
func offers(want string) func(*assert.CollectT, *corev1.Service) {
	return func(c *assert.CollectT, s *corev1.Service) {
		var got []string
		if o := offer.Of(s); o != nil {
			got = append(slices.Clip(o.Models), o.Path)
			for _, r := range o.Revisions {
				got = append(got, fmt.Sprintf("%s:%s=%d", r.Selector["app"], r.Port.String(), r.Percent))
			}
		}
		assert.Equal(c, want, strings.Join(got, " "))
	}
}

func TestOnlyAServerWithOpenAIsAPIIsOfferedToTheGateway(t *testing.T) {
	h := start(t)
	before := h.run(h.serve())
	harness.Await(h, "m-predictor", offers(""))

	const closed = "metadata: {labels: {networking.kserve.io/visibility: gateway-only}}"
	h.Apply(base, closed)
	h.awaitCondition(serving.GatewayReachable, "False", "NotOffered")
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, closed, "metadata: {name: other}", annotate(serving.DeploymentModeAnnotation, "Knative"))), "needs Standard mode")

	speaks := annotate(serving.OpenAIPathAnnotation, " openai/ ")
	h.Apply(base, speaks, closed)
	harness.Await(h, "m-predictor", offers("m /openai isvc.m-predictor:8080=100"))
	harness.Await[networkingv1.NetworkPolicy](h, "m-isvc-gateway-only")
	harness.AwaitGone[networkingv1.Ingress](h, "m")
	assert.Equal(t, before.Spec.Template, harness.Await[appsv1.Deployment](h, before.Name).Spec.Template)

	h.Apply(base, speaks, canaries("blue 10"))
	h.run(harness.Await[appsv1.Deployment](h, "m-blue-predictor"))
	harness.Await(h, "m-predictor", offers("m /openai isvc.m-predictor:8080=90 isvc.m-blue-predictor:8080=10"))
	harness.Await(h, "m-blue-predictor", offers(""))

	h.Apply(base, speaks, predictor("model: {runtime: absent}"))
	h.awaitReady("False", "RuntimeNotRecognized")
	harness.Await(h, "m-predictor", offers("m /openai isvc.m-predictor:8080=100"))
	harness.AwaitGone[networkingv1.NetworkPolicy](h, "m-isvc-gateway-only")
}
