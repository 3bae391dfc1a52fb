package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Workloads names all that the resource has a history of.
func (r *Runner) Workloads() (names []string) {
	for _, s := range r.history {
		if s.Record.OwnerUID == r.resource.GetUID() && !slices.Contains(names, s.Record.Workload) {
			names = append(names, s.Record.Workload)
		}
	}
	return names
}

// Retire is for a workload that the resource no longer wants, and that has just lost its requests.
// It keeps the given objects until every proxy has heard of that, and reports whether it still does.
func (r *Runner) Retire(ctx context.Context, workload string, objects ...client.Object) (draining bool, _ error) {
	spec := &Spec{Name: workload, Owner: r.owner()}
	result := planRetirement(spec, r.historyOf(workload), objects, r.scope.Now)
	return len(result.Steps) > 0, r.Commit(ctx, spec, result)
}

func planRetirement(spec *Spec, history []Stored, objects []client.Object, now time.Time) Result {
	p := &planner{spec: spec, observed: &Observed{History: history}, now: now}
	i := slices.IndexFunc(history, func(s Stored) bool { return s.Record.OwnerUID == spec.Owner.UID })
	if i < 0 {
		return Result{}
	}
	p.stored, p.record = &history[i], history[i].Record
	if p.record.DrainUntil = cmp.Or(p.record.DrainUntil, p.after(drainTime)); !p.isDraining() {
		return Result{}
	}
	return Result{Steps: append(p.store(), steps(Keep, objects...)...), RecheckAt: p.record.DrainUntil.Time}
}
