package llminferenceservice

import (
	"context"
	"fmt"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
)

const reasonNoScalingCRD = "ScalingCRDNotFound"

// findAutoscalerKinds does not fail for a missing kind, since the pods can run without their autoscaler.
func (p *pass) findAutoscalerKinds(ctx context.Context, w *render.Workload) error {
	w.Variants = w.Spec.Scaling != nil && w.Spec.Scaling.WVA != nil && p.Kinds.Serves(p.Owner, &thirdparty.VariantAutoscaling{})
	if !w.UsesKEDA() {
		return nil
	}
	err := p.Require(ctx, &kedav1.ScaledObject{})
	if optionalkinds.IsMissing(err) {
		w.NoAutoscaler, err = failure.Stall(reasonNoScalingCRD, "%v", err), nil
	}
	return err
}

// observeScaling notes what a workload's autoscaler reports. That has no bearing on Ready, since pods serve without metrics.
func (p *pass) observeScaling(ctx context.Context, w *render.Workload, result *engine.Result) (err error) {
	if w.Spec.Scaling == nil {
		return nil
	}
	state := conditions.True("", "") // The activator reports nothing.
	for _, step := range result.Steps {
		switch desired := step.Object.(type) {
		case *autoscalingv2.HorizontalPodAutoscaler:
			if stored := (&autoscalingv2.HorizontalPodAutoscaler{}); step.Action == engine.Apply {
				_, err = p.Writer.Existing(ctx, desired.Name, stored)
				state = hpaState(stored)
			}
		case *kedav1.ScaledObject:
			if stored := (&kedav1.ScaledObject{}); step.Action == engine.Apply {
				_, err = p.Writer.Existing(ctx, desired.Name, stored)
				state = scaledObjectState(stored)
			}
		}
	}
	if unscaled := result.Status.Unscaled; unscaled != nil {
		state = conditions.FromError(unscaled)
	}
	if w == p.resolved.Engines[0] {
		p.inform(v1alpha2.ScalingReady, state)
	} else {
		p.inform(v1alpha2.PrefillScalingReady, state)
	}
	return err
}

func hpaState(hpa *autoscalingv2.HorizontalPodAutoscaler) conditions.State {
	state := conditions.False("HPAProgressing", "the HorizontalPodAutoscaler has not reported yet")
	for _, c := range hpa.Status.Conditions {
		switch {
		case c.Type != autoscalingv2.AbleToScale && c.Type != autoscalingv2.ScalingActive:
		case c.Status == corev1.ConditionFalse:
			// The HPA's own message has numbers that change with every attempt.
			return conditions.False(c.Reason, fmt.Sprintf("%s is False; kubectl describe hpa %s says why", c.Type, hpa.Name))
		default:
			state = conditions.True("", "")
		}
	}
	return state
}

func scaledObjectState(scaled *kedav1.ScaledObject) conditions.State {
	for _, c := range scaled.Status.Conditions {
		if c.Type == kedav1.ConditionReady && c.Status == metav1.ConditionTrue {
			return conditions.True("", "")
		} else if c.Type == kedav1.ConditionReady && c.Status == metav1.ConditionFalse {
			return conditions.False(c.Reason, c.Message)
		}
	}
	return conditions.False("ScaledObjectProgressing", "KEDA has not reported yet")
}

// hpaStateChanged lets through those of an HPA's frequent reports that status shows.
func hpaStateChanged(e event.UpdateEvent) bool {
	return hpaState(e.ObjectOld.(*autoscalingv2.HorizontalPodAutoscaler)) != hpaState(e.ObjectNew.(*autoscalingv2.HorizontalPodAutoscaler))
}
