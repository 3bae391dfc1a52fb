package isvc_test

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// serve creates the base service with the given patches, and takes it to Ready.
func (h *fixture) serve(patches ...string) *appsv1.Deployment {
	h.T.Helper()
	h.Apply(base, patches...)
	d := h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.awaitReady("True", "")
	return d
}

func (h *fixture) awaitReady(status metav1.ConditionStatus, reason string, inMessage ...string) *v1beta1.InferenceService {
	h.T.Helper()
	return h.awaitCondition(serving.Ready, status, reason, inMessage...)
}

// awaitCondition waits for a condition of the service m at its present generation.
func (h *fixture) awaitCondition(t serving.ConditionType, status metav1.ConditionStatus, reason string, inMessage ...string) *v1beta1.InferenceService {
	h.T.Helper()
	svc := harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		harness.HasCondition(c, svc, &svc.Status.Status, t, status, reason, inMessage...)
	})
	h.CheckInvariants(&svc.Status.Status)
	return svc
}

func image(want string) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, want, d.Spec.Template.Spec.Containers[0].Image)
	}
}

func initializerImage(want string) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, want, d.Spec.Template.Spec.InitContainers[0].Image)
	}
}

func annotate(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {%q: %q}}", key, value)
}

func predictor(fields string) string { return "spec: {predictor: {" + fields + "}}" }

const withTransformer = "spec: {transformer: {containers: [{name: t, image: 'pre:1'}]}}"
