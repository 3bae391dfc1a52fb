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
)

// A Runner runs the workloads of one resource in one pass.
type Runner struct {
	// Notes are those of the resource's annotation. SaveNotes writes them back.
	Notes restore.Notes

	engine   *Engine
	scope    *loop.Scope
	resource client.Object
	pods     []corev1.Pod
	history  []Stored
	versions versions
}

// Open starts a pass over a resource.
func (e *Engine) Open(ctx context.Context, s *loop.Scope, resource client.Object) (*Runner, error) {
	e.caches.Forget(s.Owner)
	records, recordsErr := listRecords(ctx, s)
	pods, err := Pods(ctx, s.Cache, s.Owner)
	r := &Runner{Notes: restore.Of(resource), engine: e, scope: s, resource: resource, pods: pods, history: Decode(records)}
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
	observed, err := r.Observe(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	result, err := Plan(spec, &observed, r.scope.Now)
	if err == nil {
		err = r.Commit(ctx, spec, result)
	}
	if refusal, refused := errors.AsType[canaryRefusal](err); refused {
		observed.Refusal = refusal.error
		if result, err = Plan(spec, &observed, r.scope.Now); err == nil {
			result.Steps = result.Steps[refusal.stable:] // Those are the same in both plans, and are done.
			err = r.Commit(ctx, spec, result)
		}
	}
	if err == nil && !spec.Stopped {
		s := &result.Status
		s.State = modelcache.Explain(ctx, r.scope, modelcache.MountOf(s.Revision.Main()), s.State)
	}
	return result, err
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
