package isvc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// canaries lists entries such as "blue 20", each with a model of its own.
func canaries(entries ...string) string {
	for i, entry := range entries {
		name, share, _ := strings.Cut(entry, " ")
		entries[i] = fmt.Sprintf("{trafficPercent: %s, predictor: {name: %s, model: {modelFormat: {name: sklearn}, storageUri: 's3://b/%[2]s'}}}", share, name)
	}
	return "spec: {canary: [" + strings.Join(entries, ", ") + "]}"
}

func promoted(name string) string {
	return predictor(fmt.Sprintf("name: %s, model: {storageUri: 's3://b/%[1]s'}", name))
}

func (h *fixture) awaitBackends(want string) {
	h.T.Helper()
	for _, name := range []string{"m", "m-predictor"} {
		harness.Await(h, name, func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
			var got []string
			for _, b := range route.Spec.Rules[0].BackendRefs {
				got = append(got, fmt.Sprint(b.Name, "=", *b.Weight))
			}
			assert.Equal(c, want, strings.Join(got, " "), name)
		})
	}
}

func (h *fixture) awaitNamedShares(want string) {
	h.T.Helper()
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		var got []string
		for _, s := range svc.Status.CanaryStatuses {
			got = append(got, fmt.Sprint(s.Name, "=", s.TrafficPercent))
		}
		assert.Equal(c, want, strings.Join(got, " "))
	})
}

func TestNamedCanariesGetTheirSharesOnceReadyAndOneIsPromoted(t *testing.T) {
	h := start(t)
	h.useGateway("")
	h.Apply(base, canaries("blue 20", "green 10"))
	h.run(harness.Await[appsv1.Deployment](h, "m-predictor"))
	blue := h.run(harness.Await[appsv1.Deployment](h, "m-blue-predictor"))
	h.awaitBackends("m-predictor-pods=80 m-predictor-to-blue=20")
	h.awaitNamedShares("blue=20 green=0")
	h.awaitCondition(v1beta1.CanaryPredictorReady, "False", "CanariesNotReady", "canary green")
	assert.NotEmpty(t, harness.Await[hpa](h, "m-blue-predictor").OwnerReferences)

	h.run(harness.Await[appsv1.Deployment](h, "m-green-predictor"))
	h.awaitNamedShares("blue=20 green=10")
	h.awaitCondition(v1beta1.CanaryPredictorReady, "True", "AllCanariesReady")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(base, promoted("blue"))
	h.awaitBackends("m-blue-predictor=1")
	assert.Equal(t, blue.Spec.Template, harness.Await[appsv1.Deployment](h, blue.Name).Spec.Template)
	for _, name := range []string{"m-predictor", "m-green-predictor"} {
		harness.AwaitGone[appsv1.Deployment](h, name)
		harness.AwaitGone[hpa](h, name)
	}
}

func TestARenameWaitsForTheNewPods(t *testing.T) {
	h := start(t)
	leadsTo := func(service string) func(*assert.CollectT, *networkingv1.Ingress) {
		return func(c *assert.CollectT, ingress *networkingv1.Ingress) {
			assert.Equal(c, service, ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name)
		}
	}
	old := h.run(h.serve())
	h.Apply(base, predictor("name: blue"))
	renamed := harness.Await[appsv1.Deployment](h, "m-blue-predictor")
	assert.True(t, h.awaitCondition(v1beta1.PredictorReady, "True", "PredictorRenamed", "m-predictor takes the requests").Status.IsTrue(serving.Ready))
	h.Restart()
	h.Settle()
	harness.Await(h, "m", leadsTo("m-predictor"))
	assert.Equal(t, old.Spec, harness.Await[appsv1.Deployment](h, old.Name).Spec)

	h.run(renamed)
	harness.Await(h, "m", leadsTo("m-blue-predictor"))
	harness.AwaitGone[appsv1.Deployment](h, old.Name)
	harness.AwaitGone[corev1.Service](h, old.Name)
}

func TestWhatIsWrongWithACanaryIsNamed(t *testing.T) {
	h := start(t)
	canary := func(fields string) string {
		return "spec: {canary: [{trafficPercent: 1, predictor: {name: a, " + fields + "}}]}"
	}
	const model = "model: {modelFormat: {name: sklearn}}"
	for patch, want := range map[string]string{
		canaries("a 60", "b 50"):           "add up to 100",
		canaries("a 1", "a 1"):             "spec.canary[1].predictor.name",
		canary(model + ", maxReplicas: 2"): "spec.canary[0].predictor.maxReplicas",
		canary("model: {storageUrl: x}"):   `did you mean "storageUri"`,
	} {
		assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, patch)), want)
	}
}

func TestATakeoverKeepsANamedPredictorAndItsCanary(t *testing.T) {
	h := start(t)
	as := func(name, child string) string {
		return strings.ReplaceAll(child, "m-predictor", "m-"+name+"-predictor")
	}
	h.Stop()
	unowned := h.Parse(as("next", kserveHPA))
	require.NoError(t, h.Admin.Create(h.Ctx, unowned, client.FieldOwner("manager")))
	h.takeOver([]string{base, batched, predictor("name: blue, minReplicas: 6, maxReplicas: 6"), canaries("next 50")},
		as("blue", kserveDeployment), as("blue", kserveService), as("blue", kserveHPA), as("next", kserveDeployment), as("next", kserveService))
	h.AwaitAdopted(unowned)
	for _, name := range []string{"m-blue-predictor", "m-next-predictor"} {
		h.RollOut(harness.Await(h, name, image("sklearn:0")))
	}
	h.awaitReady("True", "")
	h.awaitNamedShares("next=50")
}

func TestThePredictorKeepsItsPodsUntilACanaryServes(t *testing.T) {
	h := start(t)
	h.Apply(base, class("none"), predictor(`minReplicas: 5, serviceAccountName: ""`),
		"spec: {canary: [{trafficPercent: 80, predictor: {name: next, serviceAccountName: reader, model: {modelFormat: {name: sklearn}}}}]}")
	harness.Await(h, "m-predictor", replicas(5))
	canary := harness.Await(h, "m-next-predictor", replicas(4))
	assert.Equal(t, "reader", canary.Spec.Template.Spec.ServiceAccountName, "the predictor's empty value does not erase it")

	h.RollOut(canary)
	harness.Await(h, "m-predictor", replicas(1))
	h.Report(canary, "{availableReplicas: 0, readyReplicas: 0}")
	harness.Await(h, "m-predictor", replicas(5))
}
