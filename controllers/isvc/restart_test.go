package isvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const newRuntimeImage = "spec: {containers: [{name: kserve-container, image: 'sklearn:next'}]}"

func (h *fixture) awaitHeld(running *appsv1.Deployment) {
	h.T.Helper()
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", v1beta1.ReleaseAnnotation)
	h.Settle()
	assert.Equal(h.T, running.Spec.Template, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template)
}

func TestAnUpgradeRestartsNothingUntilReleased(t *testing.T) {
	h := start(t)
	running := h.serve()
	h.Installation.InitializerImage = "initializer:2"
	h.Restart()
	h.awaitHeld(running)

	h.Apply(base, predictor("minReplicas: 2, timeout: 30"))
	h.awaitHeld(running) // scaling and routing are no change to the pod

	tampered := harness.Await[appsv1.Deployment](h, "m-predictor")
	tampered.Spec.Template.Spec.InitContainers[0].Image = "tampered"
	assert.NoError(t, h.Admin.Update(h.Ctx, tampered))
	harness.Await(h, "m-predictor", initializerImage("initializer:1"))

	h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
	running = harness.Await(h, "m-predictor", initializerImage("initializer:2"))
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.Nil(c, svc.Status.Condition(v1beta1.TemplatePending))
	})

	h.Configure("storageInitializer", `{"image": "initializer:3"}`)
	h.awaitHeld(running) // a release is for once
	h.Configure("rollout", `{"automatic": true}`)
	harness.Await(h, "m-predictor", initializerImage("initializer:3"))
}

func TestAnEditRollsOutTheWaitingTemplate(t *testing.T) {
	h := start(t)
	running := h.serve()
	h.Configure("storageInitializer", `{"image": "initializer:2"}`)
	h.awaitHeld(running)
	h.Apply(base, predictor("model: {runtimeVersion: '2'}"))
	harness.Await(h, "m-predictor", image("sklearn:2"), initializerImage("initializer:2"))
}

func TestABrokenModelIsNotHeld(t *testing.T) {
	h := start(t)
	h.Apply(base)
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template, failedDownload)
	h.awaitReady("False", "ModelDownloadFailed")
	h.Configure("storageInitializer", `{"image": "initializer:fixed"}`)
	harness.Await(h, "m-predictor", initializerImage("initializer:fixed"))
}

func TestRuntimeEdits(t *testing.T) {
	t.Run("the owner's runtime rolls its services", func(t *testing.T) {
		h := start(t)
		h.serve()
		h.Apply(sklearnRuntime, newRuntimeImage)
		harness.Await(h, "m-predictor", image("sklearn:next"))
	})
	t.Run("a built-in one waits", func(t *testing.T) {
		const builtIn = "metadata: {labels: {berth.serving.kserve.io/built-in: sklearn}}"
		h := start(t)
		h.Apply(sklearnRuntime, builtIn)
		running := h.serve()
		h.Apply(sklearnRuntime, builtIn, newRuntimeImage)
		h.awaitHeld(running)
	})
	t.Run("disable-auto-update holds the runtime and nothing else", func(t *testing.T) {
		h := start(t)
		running := h.serve()
		h.Apply(base, annotate(v1beta1.DisableAutoUpdateAnnotation, "true"))
		h.Settle()
		h.Apply(sklearnRuntime, newRuntimeImage)
		h.awaitHeld(running)
		h.Apply(base, annotate(v1beta1.DisableAutoUpdateAnnotation, "true"), predictor("model: {args: [--verbose]}"))
		harness.Await(h, "m-predictor", image("sklearn:next"))
	})
	t.Run("a better runtime does not take over", func(t *testing.T) {
		h := start(t)
		h.serve()
		h.Apply(sklearnRuntime, "{kind: ServingRuntime, metadata: {name: better}}", newRuntimeImage)
		h.Apply(base, "metadata: {name: later}")
		harness.Await(h, "later-predictor", image("sklearn:next"))
		h.Settle()
		harness.Await(h, "m-predictor", image("sklearn:1"))
	})
}

func TestBrokenSettings(t *testing.T) {
	h := start(t)
	host := func(want string) func(*assert.CollectT, *networkingv1.Ingress) {
		return func(c *assert.CollectT, i *networkingv1.Ingress) {
			assert.Equal(c, "m-"+h.Namespace+"."+want, i.Spec.Rules[0].Host)
		}
	}
	h.serve()
	h.Configure("ingress", `{"ingressDomain": "one.example"}`)
	harness.Await(h, "m", host("one.example"))

	h.Configure("ingress", `{"ingressDomain": "two.example",}`)
	h.AwaitEvents("InvalidSettings", "ingress: not valid JSON: line 1")
	assert.Empty(t, h.During(h.Settle), "the last good value holds")

	assert.Empty(t, harness.Writes(h.During(h.Restart)), "with no last good value, nothing is touched")
	h.awaitReady("True", "")
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, "metadata: {name: new}")), "fix ConfigMap "+h.Namespace+"/inferenceservice-config")

	h.Configure("ingress", `{"ingressDomain": "two.example"}`)
	harness.Await(h, "m", host("two.example"))
}

func TestAnEditWithAnEmptyValueRollsOut(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, predictor("nodeSelector: {node-role.kubernetes.io/gpu: ''}"))
	harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) { assert.Len(c, d.Spec.Template.Spec.NodeSelector, 1) })
}

func TestScalingRoutingAndSettingsRestartNothing(t *testing.T) {
	h := start(t)
	note := annotate("note", "kept")
	running := h.serve(note)
	h.Configure("security", `{"autoMountServiceAccountToken": false}`)
	h.Apply(base, note, class("none"), predictor("minReplicas: 2"), "metadata: {labels: {networking.kserve.io/visibility: cluster-local}}")
	assert.Equal(t, running.Spec.Template, harness.Await(h, "m-predictor", replicas(2)).Spec.Template)
	assert.Nil(t, h.awaitReady("True", "").Status.Condition(v1beta1.TemplatePending))

	h.Configure("inferenceService", `{"serviceAnnotationDisallowedList": ["note"]}`)
	h.awaitHeld(running)
}
