package backend

import (
	"context"
	"errors"
	"fmt"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// autoscale points the component's autoscaler at its workload. The autoscaler of the other class
// goes first, so that two never act at once; KEDA also refuses a workload that has an HPA.
func autoscale(ctx context.Context, s Scope, c *render.Component, target autoscalingv2.CrossVersionObjectReference, w *Workload) (err error) {
	if w.front.OwnsCount() {
		return errors.Join(s.Pass.Remove(ctx, &kedav1.ScaledObject{}, c.Meta.Name), s.Pass.Remove(ctx, &autoscalingv2.HorizontalPodAutoscaler{}, c.Meta.Name))
	}
	switch c.Class() {
	case v1beta1.AutoscalerHPA:
		if err = s.Pass.Remove(ctx, &kedav1.ScaledObject{}, c.Meta.Name); err == nil {
			_, err = apply.Child(ctx, s.Pass, c.HPA(target))
		}
	case v1beta1.AutoscalerKEDA:
		if err = applyKEDA(ctx, s, c, target, w); optionalkinds.IsMissing(err) {
			// The pods run, and keep the HPA that they had, but this is not what the owner asked for.
			s.Pass.Keep(&autoscalingv2.HorizontalPodAutoscaler{})
			w.State, err = conditions.FromError(err), nil
		}
	}
	return err
}

func applyKEDA(ctx context.Context, s Scope, c *render.Component, target autoscalingv2.CrossVersionObjectReference, w *Workload) error {
	if err := s.Require(ctx, &kedav1.ScaledObject{}); err != nil {
		return err
	}
	if len(c.CollectedMetrics()) > 0 {
		if err := s.Require(ctx, &thirdparty.Collector{}); err != nil {
			return err
		}
	}
	if err := s.Pass.Remove(ctx, &autoscalingv2.HorizontalPodAutoscaler{}, c.Meta.Name); err != nil {
		return err
	}
	stored, err := apply.Child(ctx, s.Pass, c.ScaledObject(target))
	if err != nil {
		return err
	}
	if ready := stored.Status.Conditions.GetReadyCondition(); ready.Status == metav1.ConditionFalse {
		w.detail(v1beta1.AutoscalerReady, conditions.False(ready.Reason, fmt.Sprintf("KEDA reports for ScaledObject %s: %s", stored.Name, ready.Message)))
	}
	return nil
}

// applyCollector does nothing unless a collector must forward some metric, and can be made.
func applyCollector(ctx context.Context, s Scope, c *render.Component) error {
	if len(c.CollectedMetrics()) == 0 {
		return nil
	}
	if err := s.Require(ctx, &thirdparty.Collector{}); optionalkinds.IsMissing(err) {
		return nil // autoscale reports it
	} else if err != nil {
		return err
	}
	_, err := apply.Child(ctx, s.Pass, c.Collector())
	return err
}
