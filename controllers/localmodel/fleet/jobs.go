package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

const (
	reasonQueued     = "Queued"
	reasonNotStarted = "JobNotStarted"

	// claimAnnotation names a Job's claim. It is needed because cached Jobs have their pod template stripped.
	claimAnnotation = "berth.serving.kserve.io/claim"

	// maxTrialNodes is how many nodes may try a source that no node has reached yet.
	maxTrialNodes = 3
	// startTimeout is how long a Job may be without a running pod before it counts as stuck.
	startTimeout = 5 * time.Minute
	// newNodeAge is how long a node counts as new.
	newNodeAge = 15 * time.Minute
)

// A stoppedJob has been deleted to free its slot. For a while its download comes last, so that two never stop
// each other in turns.
type stoppedJob struct {
	// cause, if it has a reason, is why the Job could not run. Status goes on saying that.
	cause conditions.State
	// The download comes last only while the hash of its pod, and whether a pod waits for it, stay as they were.
	template string
	awaited  bool
	until    time.Time
}

// A survey sorts the Jobs that agents ask for by what they are doing.
type survey struct {
	running, queued []*download
	placements      map[*download]*placement
	jobs            map[*download]*batchv1.Job
	// finished are the copies whose Job has ended, and whose agent has not reported the result yet.
	finished sets.Set[modelcache.Copy]
	// failing counts the nodes that have tried a copy and failed.
	failing map[modelcache.Copy]int
}

func (s *survey) add(to *[]*download, placed *placement) *download {
	d := &download{node: placed.node.Name, copy: placed.version.copy, awaited: placed.isAwaited()}
	*to, s.placements[d] = append(*to, d), placed
	return d
}

// syncJobs starts the Jobs that agents ask for while there are free slots, and deletes those that are no
// longer needed.
func (p *pass) syncJobs(ctx context.Context) {
	maps.DeleteFunc(p.stoppedJobs, func(_ string, job stoppedJob) bool { return p.now.After(job.until) })
	stored := map[client.ObjectKey]*batchv1.Job{}
	for i := range p.jobs {
		stored[client.ObjectKeyFromObject(&p.jobs[i])] = &p.jobs[i]
	}
	s := &survey{placements: map[*download]*placement{}, jobs: map[*download]*batchv1.Job{}, finished: sets.New[modelcache.Copy](), failing: map[modelcache.Copy]int{}}
	var asking []*placement
	for _, placed := range p.downloads() {
		claim := placed.download().claim
		key := client.ObjectKey{Namespace: claim.Namespace, Name: placed.reported.Job}
		if job := stored[key]; job != nil && job.Annotations[claimAnnotation] == claim.Name {
			delete(stored, key)
			p.checkJob(ctx, placed, job, s)
		} else if job == nil && placed.node.ready && placed.reported.State != v1alpha1.ModelDownloadError {
			asking = append(asking, placed)
		}
		if cause := cmp.Or(placed.blocker, p.stoppedJobs[placed.reported.Job].cause); placed.node.ready && (placed.reported.Failures > 0 || cause.Reason != "") {
			s.failing[placed.version.copy]++
		}
	}
	for _, placed := range asking {
		p.enqueue(ctx, placed, s)
	}
	p.giveSlots(ctx, s)
	p.pruneJobs(stored)
}

// downloads returns the placements that ask for a Job and can have one. Of the caches that share a copy, the
// oldest downloads it.
func (s *snapshot) downloads() (all []*placement) {
	for _, n := range s.nodes {
		seen := sets.New[modelcache.Copy]()
		for _, p := range n.placements {
			if v := p.download(); p.reported.Job != "" && p.mismatch() == nil && v != nil && v.usable && !seen.Has(p.version.copy) {
				seen.Insert(p.version.copy)
				all = append(all, p)
			}
		}
	}
	return all
}

// isReachable reports whether some node has got bytes from the source.
func (v *version) isReachable() bool {
	return v.Revision != "" || slices.ContainsFunc(v.placements, func(p *placement) bool { return p.isWhole() && !p.reported.Adopted })
}

// checkJob counts a Job that has not ended against the slots, and records why its pod does not run.
func (p *pass) checkJob(ctx context.Context, placed *placement, job *batchv1.Job, s *survey) {
	key, end := client.ObjectKeyFromObject(job), modelcache.JobEnd(job)
	switch fault := podFault(p.jobPods[key]); {
	case placed.reported.State == v1alpha1.ModelDownloadError:
		if fault != nil && placed.reported.Reason == modelcache.ReasonJobFailed {
			placed.blocker = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
		}
		return
	case end != nil:
		if placed.node.ready && p.now.Sub(end.LastTransitionTime.Time) < startTimeout {
			s.finished.Insert(placed.version.copy)
			p.recheckAfter(recheckInterval)
		}
		return
	case fault != nil && fault.Exit == nil:
		placed.blocker = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
	case p.now.Sub(job.CreationTimestamp.Time) >= startTimeout && (len(p.jobPods[key]) == 0 || p.jobPods[key][0].Status.Phase == corev1.PodPending):
		placed.blocker = conditions.False(reasonNotStarted, fmt.Sprintf("Job %s has no running pod; kubectl describe says why, for the Job or its pod", key))
	}
	p.recheckAfter(recheckInterval)
	if !mayDelete(job) {
		return // leftovers counts it.
	}
	d := s.add(&s.running, placed)
	if s.jobs[d], d.stuck = job, placed.blocker.Reason != "" || !placed.node.ready; placed.blocker.Reason == "" {
		return
	}
	if template := p.template(ctx, placed.cache); template.err == nil && template.hash != job.Annotations[hashAnnotation] {
		d.ending = true
		p.remove(job) // The template has changed, which may have fixed it.
	}
}

// mayDelete reports whether a Job is still the manager's to delete. A namespace cache's is open to its tenant's edits.
func mayDelete(job *batchv1.Job) bool {
	owner := metav1.GetControllerOfNoCopy(job)
	return owner != nil && owner.Kind == "LocalModelNode" && job.DeletionTimestamp == nil
}

// podFault describes the pod of a Job, or returns nil.
func podFault(pods []corev1.Pod) *podhealth.Fault {
	if len(pods) == 0 || pods[0].Status.Phase == corev1.PodSucceeded {
		return nil
	}
	pod := pods[0]
	if pod.Status.Reason == "" { // A Failed phase would be reported in place of the container's own error.
		pod.Status.Phase = ""
	}
	return podhealth.Summarize([]corev1.Pod{pod}).Fault
}

func jobID(placed *placement) string { return "Job " + placed.cache.Key() }

// enqueue has a download wait for a slot, unless it could not run.
func (p *pass) enqueue(ctx context.Context, placed *placement, s *survey) {
	template, alone := p.template(ctx, placed.cache), !placed.version.isReachable()
	stopped, gaveWay := p.stoppedJobs[placed.reported.Job]
	if err := cmp.Or(template.err, p.refusal(jobID(placed))); err != nil {
		placed.blocker = conditions.FromError(err)
		return
	}
	if n := p.awaitedNode(placed.version); n != nil {
		placed.blocker = conditions.Pending(reasonQueued, "the download waits until the agent on "+n.Name+" has read KServe's copy, with which it must agree")
		return
	}
	// Otherwise every node would try a source that does not work, and all would start at once after the fix.
	if alone && s.failing[placed.version.copy] >= maxTrialNodes && placed.reported.Failures == 0 && !gaveWay {
		placed.blocker = conditions.Pending(reasonQueued, "the download waits until one of the nodes that have failed reaches the source")
		return
	}
	d := s.add(&s.queued, placed)
	d.onNewNode = p.now.Sub(placed.node.CreationTimestamp.Time) < newNodeAge
	if d.alone, d.gaveWay = alone, gaveWay && stopped.template == template.hash && stopped.awaited == d.awaited; d.gaveWay {
		placed.blocker = stopped.cause
		p.recheckAfter(recheckInterval)
	}
}

// giveSlots starts and stops Jobs. Before it does either it asks the API server what else runs, because
// the cache may lag, and does not tell the pod of a deleted Job from a tenant's.
func (p *pass) giveSlots(ctx context.Context, s *survey) {
	maxNodes := int(*p.cfg.LocalModel.MaxDownloadingNodes.Count())
	plan := planSlots(maxNodes, s.running, s.queued, s.finished)
	if maxNodes > 0 && len(plan.start)+len(plan.stop) > 0 {
		others, err := p.leftovers(ctx, s)
		if err != nil {
			p.fail(err)
			return
		}
		plan = planSlots(maxNodes, append(s.running, others...), s.queued, s.finished)
	}
	for d, why := range plan.waits {
		s.placements[d].blocker = cmp.Or(s.placements[d].blocker, conditions.Pending(reasonQueued, why))
	}
	for d := range plan.stop {
		job := s.jobs[d]
		p.stoppedJobs[job.Name] = stoppedJob{s.placements[d].blocker, job.Annotations[hashAnnotation], d.awaited, p.now.Add(startTimeout)}
		p.remove(job) // Its agent goes on asking for it, and the next Job resumes the download.
	}
	for _, d := range plan.start {
		placed := s.placements[d]
		placed.blocker = conditions.State{}
		delete(p.stoppedJobs, placed.reported.Job)
		p.create(jobID(placed), p.renderJob(placed, p.template(ctx, placed.cache)), ignoreExisting)
	}
}

// pruneJobs deletes the Jobs that no agent asks for. A completed one is left until its time to live ends,
// unless its node has left, or its pod would block the deletion of a claim.
func (p *pass) pruneJobs(unwanted map[client.ObjectKey]*batchv1.Job) {
	usable := sets.New[client.ObjectKey]()
	for _, c := range p.caches {
		for _, v := range c.volumes {
			if v.usable {
				usable.Insert(v.claim)
			}
		}
	}
	for _, job := range unwanted {
		if !mayDelete(job) {
			continue
		}
		end, claim := modelcache.JobEnd(job), client.ObjectKey{Namespace: job.Namespace, Name: job.Annotations[claimAnnotation]}
		if end == nil || end.Type != batchv1.JobComplete || !usable.Has(claim) || p.node(metav1.GetControllerOfNoCopy(job).Name) == nil {
			p.remove(job)
		}
	}
}
