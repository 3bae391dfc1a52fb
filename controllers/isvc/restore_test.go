package isvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func (h *fixture) loseCluster(more ...string) harness.Backup {
	return h.LoseCluster(append(more, "serving.kserve.io/v1beta1 InferenceService", "apps/v1 Deployment", "apps/v1 ControllerRevision", "v1 Service",
		"autoscaling/v2 HorizontalPodAutoscaler", "networking.k8s.io/v1 Ingress")...)
}

func TestARestoreKeepsTheSplit(t *testing.T) {
	const resource = "InferenceService"
	for name, c := range map[string]struct {
		order      []string
		keepOwners bool
	}{
		"the resource first":   {order: []string{resource, "Service", "Deployment", "ControllerRevision"}},
		"the Service last":     {order: []string{"Deployment", resource, "ControllerRevision", "Service"}},
		"with stale owners":    {order: []string{"Service", "Deployment", "ControllerRevision", resource}, keepOwners: true},
		"without the records":  {order: []string{"Deployment", resource}},
		"without the children": {order: []string{resource, "ControllerRevision"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t)
			h.run(h.serve())
			h.crash(h.split())
			backup := h.loseCluster()
			for _, kind := range c.order {
				h.Restore(backup, c.keepOwners, kind)
			}
			h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonCanaryFailed)
			h.awaitStable("m-predictor", "1")
		})
	}
}

func TestARestoredCanaryWaitsForItsStableRevision(t *testing.T) {
	h := start(t)
	h.run(h.serve())
	h.split()
	h.Apply(base, version("2"))
	stable := h.awaitStable(alt, "2")
	h.Apply(base, version("3"), percent(10))
	h.awaitCondition(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting)

	backup := h.loseCluster()
	h.Restore(backup, false, "InferenceService")
	h.awaitReady("False", engine.ReasonWaitingForRevision, serving.RestoreAnnotation)
	harness.AwaitGone[appsv1.Deployment](h, "m-predictor")
	h.Restore(backup, false, "ControllerRevision")
	assert.Equal(t, stable.Spec.Template, h.awaitStable(alt, "2").Spec.Template)
	harness.Await(h, "m-predictor", image("sklearn:3"))
}

func TestARestoredServiceWaitsForItsRuntime(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(sklearnRuntime, "{kind: ServingRuntime, metadata: {name: own}, spec: {containers: [{name: kserve-container, image: 'own:1'}]}}"))
	before := h.run(h.serve())
	backup := h.loseCluster("serving.kserve.io/v1alpha1 ServingRuntime")
	h.Restore(backup, false, "InferenceService")
	h.awaitReady("False", "WaitingForRuntime", "own")
	h.Restore(backup, false, "ServingRuntime")
	assert.Equal(t, before.Spec.Template.Spec, harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Spec)
}

func TestARestoredModelWaitsForItsService(t *testing.T) {
	h := start(t)
	h.serve(multiModel)
	h.Apply(baseModel)
	h.awaitList("a")
	backup := h.loseCluster("serving.kserve.io/v1alpha1 TrainedModel")
	h.Restore(backup, false, "TrainedModel")
	h.awaitModel("a", serving.Ready, "False", "InferenceServiceNotReady", "m does not exist")
	h.Restore(backup, false, "InferenceService")
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitList("a")
}
