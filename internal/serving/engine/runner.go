package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// A Runner runs the workloads of one resource in one pass.
type Runner struct {
	// Notes are those of the resource's annotation. SaveNotes writes them back.
	Notes restore.Notes
	// Rollouts describe the canaries of the workloads that have been run.
	Rollouts []serving.RolloutStatus

	engine   *Engine
	scope    *loop.Scope
	resource client.Object
	pods     []corev1.Pod
	history  []Stored
	versions versions
	caching  caching
	// policies is nil until they have been read.
	policies *signaturepolicy.Policies
}

// Open starts a pass over a resource.
func (e *Engine) Open(ctx context.Context, s *loop.Scope, resource client.Object) (*Runner, error) {
	e.caches.Forget(s.Owner)
	records, recordsErr := listRecords(ctx, s)
	pods, err := Pods(ctx, s.Cache, s.Owner)
	r := &Runner{Notes: restore.Of(resource), engine: e, scope: s, resource: resource, pods: pods, history: Decode(records)}
	r.caching.live = map[string][]*revision.Revision{}
	e.used.replace(s.Owner, r.history, resource.GetUID())
	if err := cmp.Or(recordsErr, err); err != nil {
		return r, err
	}
	return r, r.holdVersions(ctx)
}

// Pods returns all of the resource's. Do not change them.
func (r *Runner) Pods() []corev1.Pod { return r.pods }

// Run observes, plans and executes. It leaves the steps of the result's Traffic to the caller.
func (r *Runner) Run(ctx context.Context, spec *Spec) (Result, error) {
	outcome := r.RunTogether(ctx, spec)[0]
	return outcome.Result, outcome.Err
}

// RunTogether is Run for workloads whose revisions are tried, promoted and rolled back as one. The first decides.
func (r *Runner) RunTogether(ctx context.Context, specs ...*Spec) []Outcome {
	observed := make([]*Observed, len(specs))
	for i, spec := range specs {
		o, err := r.Observe(ctx, spec)
		if observed[i] = &o; err != nil {
			return slices.Repeat([]Outcome{{Err: err}}, len(specs))
		}
	}
	plan := func() []Outcome { return PlanTogether(specs, observed, r.scope.Now) }
	outcomes := plan()
	if source := outcomes[0].Log; source != nil {
		observed[0].Log = new(r.readLog(ctx, *source))
		outcomes = plan()
	}
	for i, spec := range specs {
		if outcomes[i].Err == nil {
			outcomes[i].Err = r.CarryVersions(ctx, outcomes[i].Result)
		}
		if outcomes[i].Err == nil {
			outcomes[i].Err = r.Commit(ctx, spec, outcomes[i].Result)
		}
		if refusal, refused := errors.AsType[canaryRefusal](outcomes[i].Err); refused {
			observed[i].Refusal = refusal.error
			again := plan()
			copy(outcomes[i:], again[i:])
			outcomes[i].Steps = outcomes[i].Steps[min(refusal.stable, len(outcomes[i].Steps)):] // Those are the same in both plans, and are done.
			if outcomes[i].Err = cmp.Or(again[i].Err, r.Commit(ctx, spec, outcomes[i].Result)); i > 0 && outcomes[0].Err == nil {
				outcomes[0].Status.Canary = again[0].Status.Canary
			}
		}
		if err := outcomes[0].Err; err != nil && (specs[0].Canary.IsWanted() || r.HasMoved(specs[0].Name)) {
			// The others must not act on a decision that was not stored.
			return slices.Repeat([]Outcome{{Err: err}}, len(specs))
		}
		if outcomes[i].Err == nil {
			r.finish(ctx, spec, &outcomes[i].Result)
		}
	}
	return outcomes
}

// finish follows a plan that has been carried out.
func (r *Runner) finish(ctx context.Context, spec *Spec, result *Result) {
	if r.engine.monitor.Keep(r.scope.Owner, spec.Name, result.Watch); spec.Stopped {
		return
	}
	s := &result.Status
	if s.Canary != nil {
		r.Rollouts = append(r.Rollouts, s.Canary.Rollout)
	}
	s.State = modelcache.Explain(ctx, r.scope, modelcache.MountOf(s.Revision.Main()), r.pods, s.State)
}

// Revisions returns the stable one and the candidate of each workload, as the pass found them.
func (r *Runner) Revisions() (all []*revision.Revision) {
	for _, s := range r.history {
		if s.Record.Workload != "" {
			all = append(all, &s.Record.Stable, cmp.Or(s.Record.Candidate, &s.Record.Stable))
		}
	}
	return all
}

// HasMoved reports whether a workload may run anywhere but in its first slot alone.
func (r *Runner) HasMoved(workload string) bool {
	_, noted := r.Notes.Rollouts[workload]
	return noted || slices.ContainsFunc(r.historyOf(workload), func(s Stored) bool { return s.Record.Slot != 0 || s.Record.Attempt.exists() })
}

// Commit executes a result's steps, and then passes on its Events, its notes and its time for the next pass.
func (r *Runner) Commit(ctx context.Context, spec *Spec, result Result) error {
	if err := r.Execute(ctx, result.Steps); err != nil {
		return err
	}
	for _, e := range result.Events {
		r.scope.Events.Eventf(r.resource, nil, e.Type, e.Reason, "Rollout", "%s", e.Note)
	}
	r.Notes.SetRollout(spec.Name, result.Noted)
	r.caching.live[spec.Name] = result.Live
	r.scope.RecheckAt(result.RecheckAt)
	return nil
}

// A canaryRefusal is the error for a refused step that only the canary needs.
type canaryRefusal struct {
	error
	// stable is the number of steps before the canary's first.
	stable int
}

// Execute carries out steps in order, and stops at the first that fails.
func (r *Runner) Execute(ctx context.Context, all []Step) error {
	for _, step := range all {
		err := r.execute(ctx, step)
		if err != nil && step.ForCanary && !failure.IsOutage(err) && !apierrors.IsConflict(err) {
			return canaryRefusal{err, slices.IndexFunc(all, func(s Step) bool { return s.ForCanary })}
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) execute(ctx context.Context, step Step) (err error) {
	switch w := r.scope.Writer; step.Action {
	case Apply:
		_, err = w.Apply(ctx, step.Object)
	case HandOver:
		err = w.HandOverReplicas(ctx, step.Object, step.Replicas)
	case Create:
		// A second manager may have stored the same record.
		if err = client.IgnoreAlreadyExists(w.Create(ctx, step.Object)); err == nil {
			r.engine.used.add(r.scope.Owner, step.Object.GetUID())
		}
	case Delete:
		err = w.Delete(ctx, step.Object)
	case Keep:
		w.Keep(step.Object)
	}
	return err
}

// Prune deletes the history of all workloads but the named ones.
func (r *Runner) Prune(ctx context.Context, workloads ...string) error {
	r.engine.monitor.Stop(r.scope.Owner, func(name string) bool { return !slices.Contains(workloads, name) })
	maps.DeleteFunc(r.Notes.Rollouts, func(name string, _ restore.Rollout) bool { return !slices.Contains(workloads, name) })
	for _, s := range r.history {
		if !slices.Contains(workloads, s.Record.Workload) {
			if err := r.scope.Writer.Delete(ctx, s.Object); err != nil {
				return err
			}
		}
	}
	return nil
}

// SaveNotes writes the resource's annotation, if Notes differ from it.
func (r *Runner) SaveNotes(ctx context.Context) error {
	if text := r.Notes.String(); text != r.resource.GetAnnotations()[serving.RestoreAnnotation] {
		return r.scope.Writer.Annotate(ctx, serving.RestoreAnnotation, text)
	}
	return nil
}
