package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// runStable adds the steps for the stable revision, describes it, and returns its workload as those steps leave it.
func (p *planner) runStable() (*workload.Replicated, error) {
	slot, stable, s := p.record.Slot, &p.record.Stable, &p.Status
	live, count := p.observed.Slots[slot], p.count(slot)
	objects, err := p.spec.Renderer.Workload(slot, stable, count.applied, live.Workload)
	if err != nil {
		return nil, err
	}
	if count.handOver {
		p.Steps = append(p.Steps, Step{Action: HandOver, Object: live.Workload, Replicas: count.wanted})
	}
	p.Steps = append(p.Steps, applying(objects, stable, count.applied != nil)...)

	w := expected(live.Workload, objects.Workload, stable, count.wanted)
	if p.spec.Elects {
		w.ExpectOne()
	}
	if s.Replacing = live.Replaces != nil && !w.IsRolledOut(); s.Replacing {
		p.Steps = append(p.Steps, Step{Action: Keep, Object: live.Replaces})
		w.AddOldPods(workload.From(live.Replaces))
	}
	s.Revision.Revision, s.Slot, s.RolledOut = *stable, slot, w.IsRolledOut()
	s.Copies, s.Available = p.summarize(p.podsIn(slot)).Ready, w.Available()
	s.State, s.Pods = p.describe(w, stable, p.podsIn(slot))
	if objects.Workers != nil {
		p.describeWorkers(expected(live.Workers, objects.Workers, stable, workload.From(objects.Workers).Wanted))
	}
	return w, nil
}

// applying returns the steps that write a revision's objects. Fixed is true if Berth owns the replica count.
func applying(objects Objects, r *revision.Revision, fixed bool) []Step {
	for _, step := range steps(Apply, objects.Workload, objects.Workers) {
		r.Mark(step.Object)
		if fixed {
			step.Object.GetAnnotations()[workload.FixedReplicasAnnotation] = "true"
		}
	}
	return steps(Apply, append(slices.Clip(objects.First), objects.Workload, objects.Workers)...)
}

// expected returns a workload as it is once it has been applied. One that changes is not yet rolled out. Live may be nil.
func expected(live, desired client.Object, r *revision.Revision, wanted int32) *workload.Replicated {
	w := workload.From(cmp.Or(live, desired))
	if live == nil || !r.RunsOn(live) || w.Wanted != wanted {
		return w.Changing(wanted)
	}
	return w
}

// describe returns the state of a workload, and a summary of those of its pods that run r.
func (p *planner) describe(w *workload.Replicated, r *revision.Revision, pods []corev1.Pod) (conditions.State, podhealth.Summary) {
	newest, remedy := podsOf(r, pods), ""
	if w.HasOldPods() || len(newest) < len(pods) {
		remedy = p.spec.Remedy
	}
	found := p.summarize(newest)
	return w.State(found, remedy), found
}

// describeWorkers adds the state of a separate workload of workers to their leader's.
func (p *planner) describeWorkers(workers *workload.Replicated) {
	s := &p.Status
	state, found := p.describe(workers, &p.record.Stable, Selected(p.observed.Pods, p.spec.Slots[s.Slot].WorkerPods))
	if state.IsWorseThan(s.State) {
		state.Message = "workers: " + state.Message
		s.State = state
	}
	s.Pods.Fault = cmp.Or(s.Pods.Fault, found.Fault)
	if s.State.Progressing {
		// The pods that still serve find each other through the Services of their own revision.
		p.Steps = append(p.Steps, Step{Action: Keep, Object: &corev1.Service{}})
	}
}
