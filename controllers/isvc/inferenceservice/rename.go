package inferenceservice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/restore"
)

// handoverKey is the annotation of a service's status that holds its handover. The service's notes repeat it for a restore.
const handoverKey = "berth.serving.kserve.io/predictor"

// A handover says which predictor takes a service's requests. After a change of predictor.name,
// which is also how a named canary is promoted, that is the old one until the new one is ready.
// Fields are only ever added.
type handover struct {
	// Serving is its name, which is empty for the unnamed predictor.
	Serving string `json:"serving,omitempty"`
	// Former is the one before it, for as long as old pods of a transformer or an explainer may call that.
	Former *string `json:"former,omitempty"`
	// Share is what the spec's predictor has had as a canary, and keeps until it takes everything.
	Share int64 `json:"share,omitempty"`
}

func handoverOf(svc *v1beta1.InferenceService, notes restore.Notes) (h handover) {
	text := svc.Status.Annotations[handoverKey]
	if svc.Status.ObservedGeneration == 0 { // The service is new, or restored.
		text = notes.Status[handoverKey]
	}
	_ = json.Unmarshal([]byte(text), &h) // Most services have none.
	for _, was := range svc.Status.CanaryStatuses {
		if was.Name == svc.Spec.Predictor.Name {
			h.Share = int64(was.TrafficPercent)
		}
	}
	if slices.ContainsFunc(svc.Spec.Canary, func(c v1beta1.CanarySpec) bool {
		return h.Former != nil && strings.TrimSpace(c.Predictor.Name) == *h.Former
	}) {
		h.Former = nil // It runs on as a canary.
	}
	return h
}

func (h handover) record(status *serving.Status, notes *restore.Notes) {
	delete(status.Annotations, handoverKey)
	if notes.Status = nil; h != (handover{}) {
		text, _ := json.Marshal(h) // Strings and numbers always marshal.
		notes.Status = map[string]string{handoverKey: string(text)}
		status.Annotations = labels.Merge(status.Annotations, notes.Status)
	}
}

// former returns the predictor that the spec no longer describes and that must still run, or nil.
// It keeps the revisions that it has.
func (r resolver) former(h handover, svc *v1beta1.InferenceService) *render.Component {
	old := svc.Spec.Predictor
	switch {
	case old.Name != h.Serving:
		old.Name = h.Serving
	case h.Former != nil && *h.Former != old.Name:
		old.Name = *h.Former
	default:
		return nil
	}
	resolved := render.Incomplete(manifest.Alone(svc, old), servingruntime.Runtime{}, r.settings)
	c := resolved.Components[0]
	if c.Frozen, resolved.BehindTransformer = true, svc.Spec.Transformer != nil; old.Name != h.Serving {
		c.Before = v1beta1.ComponentStatus{}
	}
	return c
}

func (o *outcome) isRenaming() bool {
	return o.former != nil && o.handover.Serving != o.resolved.Service.Spec.Predictor.Name
}

// isFormer reports whether a canary has the name of the predictor that still takes the requests. It becomes that canary afterwards.
func (o *outcome) isFormer(name string) bool { return o.isRenaming() && name == o.handover.Serving }

// runPredictors runs the canaries, the spec's predictor and the former one, and returns the one that takes the requests.
func runPredictors(ctx context.Context, s backend.Scope, b backend.Backend, found *outcome) (backend.Component, error) {
	c := found.resolved.Components[0]
	c.Named, found.retry = runCanaries(ctx, s, b, found)
	renaming := found.isRenaming()
	if renaming {
		found.prepareSuccessor(c)
	}
	running, err := b.Run(ctx, s, c)
	found.newest = running.Workload
	if renaming && (err != nil || !running.Workload.State.IsTrue() || !running.Workload.Engine.RolledOut) {
		if former, serves, formerErr := found.runFormer(ctx, s, b, running); serves || formerErr != nil {
			found.successor, found.successorErr = c, err
			found.resolved.ServeWith(found.former)
			return former, formerErr
		}
	}
	found.noteShares(c, running)
	if renaming {
		found.handover = handover{Serving: c.Resolved.Service.Spec.Predictor.Name, Former: new(found.handover.Serving)}
	} else if found.handover.Share = 0; found.former == nil {
		found.handover.Serving = c.Resolved.Service.Spec.Predictor.Name
	}
	return running, err
}

// prepareSuccessor has the new predictor start with as many pods as it must take over from.
func (o *outcome) prepareSuccessor(c *render.Component) {
	c.Before = v1beta1.ComponentStatus{}
	if o.mode != v1beta1.Standard || c.Class() == v1beta1.AutoscalerNone {
		return
	}
	least, serving := ptr.Deref(c.MinReplicas, 1), ptr.Deref(c.Resolved.Service.Status.ModelStatus.Copies, v1beta1.ModelCopies{}).Total
	if c.Class() != v1beta1.AutoscalerExternal {
		serving = min(serving, c.MaxReplicas)
	}
	if c.Floor = max(least, serving); c.Floor > 0 {
		c.MinReplicas = new(c.Floor) // Its autoscaler sees no load yet.
	}
}

// runFormer runs the old predictor while the new one is not ready, and reports whether that is worth waiting with.
func (o *outcome) runFormer(ctx context.Context, s backend.Scope, b backend.Backend, successor backend.Component) (_ backend.Component, serves bool, _ error) {
	c := o.resolved.Components[0]
	o.former.Named = slices.Clone(c.Named)
	if o.handover.Share > 0 && c.Traffic.Direct != nil {
		o.former.Named = append(o.former.Named, engine.Named{
			Name: c.Resolved.Service.Spec.Predictor.Name, Percent: o.handover.Share, Direct: c.Traffic.Direct, Available: successor.Workload.Engine.Available,
		})
	}
	running, err := b.Run(ctx, s, o.former)
	if errors.Is(err, engine.ErrUnresolved) { // It has never run.
		o.former = nil
		return running, false, nil
	}
	o.noteShares(o.former, running)
	// While neither serves, the old one stays, since it is the one that has worked.
	return running, running.Workload.State.IsTrue() || !successor.Workload.State.IsTrue(), err
}

// releaseFormer lets the former predictor go once every pod that calls a predictor knows the new name.
func (o *outcome) releaseFormer(ctx context.Context, s backend.Scope, b backend.Backend) error {
	if o.successor != nil {
		return nil
	}
	for t, c := range o.components {
		if w := c.Workload.Engine; t != v1beta1.PredictorComponent && o.former != nil && (!w.RolledOut || w.Canary != nil) {
			o.former.Named = nil
			_, err := b.Run(ctx, s, o.former)
			if !errors.Is(err, engine.ErrUnresolved) {
				return err
			}
		}
	}
	o.former, o.handover.Former = nil, nil
	return nil
}

// renameState is the predictor's while the former one takes the requests.
func (o *outcome) renameState(former conditions.State) conditions.State {
	state := o.newest.State
	if errors.Is(o.successorErr, engine.ErrUnresolved) {
		state = conditions.FromError(o.unresolved)
	} else if o.successorErr != nil {
		state = conditions.FromError(o.successorErr)
	}
	if !former.IsTrue() {
		return state
	}
	return conditions.Progressing("PredictorRenamed",
		fmt.Sprintf("%s takes the requests until %s is ready: %s", o.former.Meta.Name, o.successor.Meta.Name, cmp.Or(state.Message, "pods are being added")))
}

// retirePredictors keeps those that have just lost their requests for a moment, and returns their names.
func retirePredictors(ctx context.Context, s backend.Scope, wanted []string) (draining []string, _ error) {
	for _, name := range s.Engine.Workloads() {
		if slices.Contains(wanted, name) || !strings.HasSuffix(name, "-"+string(v1beta1.PredictorComponent)) {
			continue
		}
		if kept, err := s.Engine.Retire(ctx, name, append(render.WorkloadsNamed(name), &corev1.Service{})...); err != nil {
			return nil, err
		} else if kept {
			draining = append(draining, name)
		}
	}
	return draining, nil
}
