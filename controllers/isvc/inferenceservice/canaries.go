package inferenceservice

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A canary is one entry of spec.canary, and what the pass found of it.
type canary struct {
	name    string
	percent int64
	// component is nil if the entry cannot be merged with the predictor.
	component *render.Component
	running   backend.Component
	// hasRun is true once running is set, and err says why the entry's own pods do not run.
	hasRun bool
	err    error
	share  engine.Share
}

// canaries fails only for an outage. Any other fault of a canary is its own, and leaves the service ready.
func (r resolver) canaries(ctx context.Context, svc *v1beta1.InferenceService, found *outcome) error {
	taken := sets.New("", svc.Spec.Predictor.Name)
	for i, entry := range svc.Spec.Canary[:min(len(svc.Spec.Canary), manifest.MaxCanaries)] {
		c := &canary{name: strings.TrimSpace(entry.Predictor.Name), percent: int64(entry.TrafficPercent)}
		found.canaries = append(found.canaries, c)
		alone, err := manifest.CanaryService(svc, i)
		if err != nil || taken.Has(c.name) || r.mode != v1beta1.Standard {
			c.err = failure.Stall(render.ReasonInvalidSpec, "spec.canary[%d] is invalid; apply the service again to see why", i)
			continue
		}
		taken.Insert(c.name)
		resolved, runtime, err := r.resolve(ctx, alone)
		if resolved == nil {
			found.resolved = nil
			return err
		}
		c.component, c.err = resolved.Components[0], err
		c.component.Before, c.component.Facts = v1beta1.ComponentStatus{}, endpoint.Facts(alone, v1beta1.PredictorComponent, runtime)
	}
	return nil
}

// runCanaries returns those that can be given a share, and the errors that are worth a retry.
func runCanaries(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) (named []engine.Named, retry error) {
	for _, c := range found.canaries {
		if c.component == nil || found.isFormer(c.name) {
			continue
		}
		running, err := b.Run(ctx, s, c.component)
		if err != nil {
			if !errors.Is(err, engine.ErrUnresolved) {
				c.err, retry = err, failure.Worse(retry, err)
			}
			keepPredictor(s, c.component.Meta.Name)
			continue
		}
		c.running, c.hasRun = running, true
		named = append(named, engine.Named{Name: c.name, Percent: c.percent, Direct: c.component.Traffic.Direct, Available: running.Workload.Engine.Available})
	}
	return named, retry
}

// keepPredictor exempts the children of a predictor that could not be applied from pruning.
func keepPredictor(s backend.Scope, name string) {
	meta := metav1.ObjectMeta{Name: name}
	for _, child := range append(render.WorkloadsNamed(name), &corev1.Service{ObjectMeta: meta}, &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: meta}) {
		s.Writer.Keep(child)
	}
}

// noteShares takes the canaries' real shares from the predictor that gets the service's requests.
func (o *outcome) noteShares(front *render.Component, running backend.Component) {
	for i, share := range running.Workload.Engine.Named {
		for _, c := range o.canaries {
			if c.name == front.Named[i].Name {
				c.share = share
			}
		}
	}
}

func (c *canary) state() conditions.State {
	switch {
	case c.err != nil:
		return conditions.FromError(c.err)
	case !c.hasRun:
		return conditions.Pending(reasonWaiting, "it is not updated until the predictor is")
	}
	return c.running.Workload.State
}

// describeCanaries has no bearing on Ready, since the predictor takes the share of a canary that is not ready.
func (o *outcome) describeCanaries(status *v1beta1.InferenceServiceStatus, set *conditions.Set) {
	if o.resolved == nil && !o.stopped {
		return
	}
	before := status.CanaryStatuses
	status.CanaryStatuses = nil
	var faults, notes []string
	for _, c := range o.canaries {
		entry := v1beta1.CanaryStatus{Name: c.name, Ready: c.running.Workload.Engine.Available > 0, TrafficPercent: int32(c.share.Percent)}
		if i := slices.IndexFunc(before, func(s v1beta1.CanaryStatus) bool { return s.Name == c.name }); !o.stopped {
			var was v1beta1.ModelStatus
			if i >= 0 {
				was = before[i].ModelStatus
			}
			entry.ModelStatus = modelStatus(was, c.running.Workload, c.hasRun, c.err)
		}
		status.CanaryStatuses = append(status.CanaryStatuses, entry)
		if state := c.state(); !state.IsTrue() {
			faults = append(faults, fmt.Sprintf("canary %s: %s", c.name, state.Message))
		} else if c.share.Note != "" {
			notes = append(notes, fmt.Sprintf("canary %s %s", c.name, c.share.Note))
		}
	}
	switch {
	case len(o.canaries) == 0:
	case o.stopped:
		set.Inform(v1beta1.CanaryPredictorReady, conditions.Stopped)
	case len(faults) > 0:
		set.Inform(v1beta1.CanaryPredictorReady, conditions.False("CanariesNotReady", strings.Join(faults, "; ")))
	default:
		set.Inform(v1beta1.CanaryPredictorReady, conditions.True("AllCanariesReady", strings.Join(notes, ". ")))
	}
}
