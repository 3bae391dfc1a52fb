package llminferenceservice

import (
	"context"
	"errors"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

const reasonNoScalingCRD = "ScalingCRDNotFound"

// autoscale points the workload's autoscaler at it. If that cannot be set up, the pods run and keep
// the autoscaler that they had, but the workload is not what its owner asked for.
func (p *pass) autoscale(ctx context.Context, w *render.Workload, target autoscalingv2.CrossVersionObjectReference) error {
	if w == p.plan.Engines[0] && p.front.OwnsCount() {
		return errors.Join(
			p.Pass.Remove(ctx, &kedav1.ScaledObject{}, w.ScalerName("keda")), p.Pass.Remove(ctx, &autoscalingv2.HorizontalPodAutoscaler{}, w.ScalerName("hpa")))
	}
	if w.Spec.Scaling == nil || w.Spec.Scaling.WVA == nil {
		return nil
	}
	err := p.Require(ctx, &thirdparty.VariantAutoscaling{})
	if err == nil && w.Spec.Scaling.WVA.KEDA != nil {
		err = p.applyKEDA(ctx, w, target)
	} else if err == nil {
		// The other autoscaler goes first, so that two never act at once.
		if err = p.Pass.Remove(ctx, &kedav1.ScaledObject{}, w.ScalerName("keda")); err == nil {
			err = p.applyAll(ctx, w.VariantAutoscaling(target), w.HPA(target))
		}
	}
	if optionalkinds.IsMissing(err) {
		return failure.Stall(reasonNoScalingCRD, "%v", err)
	}
	return err
}

func (p *pass) applyKEDA(ctx context.Context, w *render.Workload, target autoscalingv2.CrossVersionObjectReference) error {
	if err := p.Require(ctx, &kedav1.ScaledObject{}); err != nil {
		return err
	}
	desired, err := w.ScaledObject(target)
	if err == nil {
		err = p.applyAll(ctx, w.VariantAutoscaling(target))
	}
	if err == nil {
		err = p.Pass.Remove(ctx, &autoscalingv2.HorizontalPodAutoscaler{}, w.ScalerName("hpa"))
	}
	if err != nil {
		return err
	}
	stored, err := apply.Child(ctx, p.Pass, desired)
	if err != nil {
		return err
	}
	if ready := stored.Status.Conditions.GetReadyCondition(); ready.Status == metav1.ConditionFalse {
		p.autoscaler = conditions.False(ready.Reason, "KEDA reports for ScaledObject "+stored.Name+": "+ready.Message)
	}
	return nil
}
