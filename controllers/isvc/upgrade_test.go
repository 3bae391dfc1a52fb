package isvc_test

import (
	"slices"
	"testing"

	"github.com/berth-serving/berth/apis/serving"

	"github.com/berth-serving/berth/internal/testing/testenv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestAnUpgradeFromStoredObjectsChangesNothing(t *testing.T) {
	for _, stored := range harness.ReadStored(t, "testdata/v0.2") {
		t.Run(stored.Name, func(t *testing.T) {
			h := startOn(t, full, stored.UseNamespace)
			h.Upgrade(stored)
			var before v1beta1.InferenceService
			require.NoError(t, h.Admin.Scheme().Convert(stored.Objects[0], &before, nil))
			was, now := before.Status.Components[v1beta1.PredictorComponent], h.awaitReady("True", "").Status.Components[v1beta1.PredictorComponent]
			assert.Equal(t, shares(was), shares(now))
			assert.Equal(t, was.LatestRolledoutRevision, now.LatestRolledoutRevision)
			for _, c := range before.Status.Conditions {
				if slices.Contains([]serving.ConditionType{v1beta1.CanaryReady, v1beta1.TemplatePending, serving.Sleeping}, c.Type) {
					h.awaitCondition(c.Type, c.Status, c.Reason)
				}
			}

			if stored.Name == "plain" {
				h.dropNote()
			}

			// The revision that served must now outlive its pods.
			selector := harness.Await[corev1.Service](h, "m-predictor").Spec.Selector
			stable := "m-predictor"
			if selector["app"] == "isvc."+alt {
				stable = alt
			}
			template := harness.Await[appsv1.Deployment](h, stable).Spec.Template
			h.stopAndResume(stable)
			assert.Equal(t, template, harness.Await[appsv1.Deployment](h, stable).Spec.Template)
		})
	}
}

func shares(s v1beta1.ComponentStatus) (percents []int64) {
	for _, target := range s.Traffic {
		percents = append(percents, *target.Percent)
	}
	return percents
}

// dropNote is a test of children that the earlier release made with a plain create, and so owned in another way.
func (h *fixture) dropNote() {
	h.Patch(h.awaitReady("True", ""), "metadata: {annotations: {note: null}}")
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		for _, child := range h.besideWorkload() {
			assert.NotContains(c, child.GetAnnotations(), "note", "%T", child)
		}
	})
}
