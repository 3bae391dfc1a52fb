package isvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const knativePrivate = "metadata: {labels: {networking.knative.dev/visibility: cluster-local}}"

var withAuth = annotate(v1alpha1.AuthAnnotation, "true")

func visibility(want string) func(*assert.CollectT, *thirdparty.KnativeService) {
	return func(c *assert.CollectT, k *thirdparty.KnativeService) {
		assert.Equal(c, want, k.Labels[serving.KnativeVisibilityLabel])
	}
}

func TestKnativesLabelMakesAStandardServicePrivate(t *testing.T) {
	h := start(t)
	before := h.serve()
	h.Apply(base, knativePrivate)
	harness.AwaitGone[networkingv1.Ingress](h, "m")
	assert.Equal(t, before.Spec.Template, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template)

	h.Apply(base, withTransformer, predictor("labels: {networking.knative.dev/visibility: cluster-local}"))
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-transformer"))
	harness.Await(h, "m", hosts("m", "m-transformer"))
}

func TestKServesLabelMakesAKnativeServicePrivateWhateverIsWrongWithIt(t *testing.T) {
	h := start(t)
	h.Apply(base, knative)
	before := harness.Await(h, "m-predictor", visibility(""))
	h.publish(before, "one")
	harness.Await[thirdparty.VirtualService](h, "m")

	h.Apply(base, knative, private, predictor("model: {runtime: absent}"))
	assert.Equal(t, before.Spec, harness.Await(h, "m-predictor", visibility(serving.ClusterLocal)).Spec)
	harness.Await(h, "m", func(c *assert.CollectT, v *thirdparty.VirtualService) {
		assert.ElementsMatch(c, []string{"knative-serving/knative-local-gateway", "mesh"}, v.Spec.Gateways)
	})
	assert.Empty(t, harness.Writes(h.During(h.Settle)))

	h.Apply(base, knative, private)
	h.awaitReady("True", "")
	harness.Await(h, "m-predictor", visibility(serving.ClusterLocal))
	h.Apply(base, knative)
	harness.Await(h, "m-predictor", visibility(""))
}

func TestAnOpenRouterLosesItsRequestsAtOnce(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, private)
	h.RollOut(harness.Await[appsv1.Deployment](h, "g"))

	h.Apply(baseGraph, private, steps("{serviceName: absent}"), annotate(v1alpha1.AuthAnnotation, "Yes"))
	d := harness.Await(h, "g", guarded)
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, d.Spec.Strategy.Type)
	harness.Await(h, "g", func(c *assert.CollectT, s *corev1.Service) {
		assert.Equal(c, d.Spec.Template.Labels[modelpod.TemplateLabel], s.Spec.Selector[modelpod.TemplateLabel])
	})

	h.RollOut(d)
	after := harness.Await(h, "g", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, appsv1.RollingUpdateDeploymentStrategyType, d.Spec.Strategy.Type)
	})
	assert.Equal(t, d.Spec.Template, after.Spec.Template)
	harness.Await(h, "g", func(c *assert.CollectT, s *corev1.Service) {
		assert.NotContains(c, s.Spec.Selector, modelpod.TemplateLabel)
	})
}

func TestAnOpenRouterGoesIfItCannotBeReplaced(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, private, stored)
	harness.Await[appsv1.Deployment](h, "g")
	h.Apply(baseGraph, private, stored, withAuth, steps("{nodeName: root}"))
	h.awaitGraph("False", "InvalidSpec")
	harness.AwaitGone[appsv1.Deployment](h, "g")
	harness.AwaitGone[corev1.Service](h, "g")
}

func TestAnOpenKnativeRouterIsNotLeftToServe(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, knative)
	open := harness.Await[thirdparty.KnativeService](h, "g")
	h.Apply(baseGraph, knative, withAuth)
	harness.Await(h, "g", func(c *assert.CollectT, k *thirdparty.KnativeService) {
		assert.NotEqual(c, open.UID, k.UID)
		assert.Contains(c, k.Spec.Template.Spec.Containers[0].Args, "--enable-auth")
	})
}

func TestStatusNamesAMissingIngressClass(t *testing.T) {
	h := start(t)
	h.Configure("ingress", `{"ingressClassName": "`+h.Namespace+`"}`)
	h.serve()
	h.awaitCondition(v1beta1.IngressReady, "True", "IngressClassNotFound", h.Namespace, "ingress.ingressClassName")
	h.Apply("{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: " + h.Namespace + "}, spec: {controller: example.com/proxy}}")
	h.awaitCondition(v1beta1.IngressReady, "True", "")
}
