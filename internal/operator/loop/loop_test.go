package loop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

func TestOnlyAnHPAsReportsAreLeftOut(t *testing.T) {
	type hpa = autoscalingv2.HorizontalPodAutoscaler
	for name, tc := range map[string]struct {
		now  hpa
		want bool
	}{
		"status":      {hpa{Status: autoscalingv2.HorizontalPodAutoscalerStatus{CurrentReplicas: 2}}, false},
		"spec":        {hpa{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 2}}, true},
		"labels":      {hpa{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b"}}}, true},
		"annotations": {hpa{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"a": "b"}}}, true},
		"owners":      {hpa{ObjectMeta: metav1.ObjectMeta{OwnerReferences: make([]metav1.OwnerReference, 1)}}, true},
		"replaced":    {hpa{ObjectMeta: metav1.ObjectMeta{UID: "new"}}, true},
	} {
		assert.Equal(t, tc.want, concernsOwner(event.UpdateEvent{ObjectOld: &hpa{}, ObjectNew: &tc.now}), name)
	}
	rolled := &appsv1.Deployment{Status: appsv1.DeploymentStatus{ReadyReplicas: 1}}
	assert.True(t, concernsOwner(event.UpdateEvent{ObjectOld: &appsv1.Deployment{}, ObjectNew: rolled}))
}
