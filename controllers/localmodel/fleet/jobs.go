package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

const (
	reasonQueued     = "Queued"
	reasonNotStarted = "JobNotStarted"

	// claimAnnotation names a Job's claim, since the cache holds no pod template.
	claimAnnotation = "berth.serving.kserve.io/claim"

	maxJobsPerNode = 2
	// maxScouts is how many nodes try a source that has never answered.
	maxScouts = 3
	// startTimeout is how long a Job keeps its turn without a running pod.
	startTimeout = 5 * time.Minute
)

// turns counts the downloads that run.
type turns struct {
	maxNodes int
	byNode   map[*node]int
	byCopy   map[modelcache.Copy]int
	// proven are the copies whose source has answered, and failing counts the nodes that it has not.
	proven  sets.Set[modelcache.Copy]
	failing map[modelcache.Copy]int
}

func (t *turns) take(p *placement) {
	t.byNode[p.node]++
	t.byCopy[p.cache.copy]++
}

// wait says why a download may not start now, or returns "". One node goes ahead, to learn the
// revision that the others must fetch.
func (t *turns) wait(p *placement) string {
	switch c := p.cache.copy; {
	case !t.proven.Has(c) && (t.byCopy[c] > 0 || (t.failing[c] >= maxScouts && p.reported.Failures == 0)):
		return "the download waits until another node has learnt the source's revision"
	case t.byNode[p.node] >= maxJobsPerNode:
		return "the download waits for others on this node"
	case t.byNode[p.node] == 0 && t.maxNodes > 0 && len(t.byNode) >= t.maxNodes:
		return "the download waits for other nodes, of which localModel.maxDownloadingNodes may download at once"
	}
	return ""
}

// syncJobs starts the Jobs that agents ask for, as far as there are turns, and deletes those that are of no more use.
func (p *pass) syncJobs(ctx context.Context) {
	stored := map[client.ObjectKey]*batchv1.Job{}
	for i := range p.jobs {
		stored[client.ObjectKeyFromObject(&p.jobs[i])] = &p.jobs[i]
	}
	t := &turns{
		maxNodes: int(*p.cfg.LocalModel.MaxDownloadingNodes.Count()), byNode: map[*node]int{}, byCopy: map[modelcache.Copy]int{},
		proven: sets.New[modelcache.Copy](), failing: map[modelcache.Copy]int{},
	}
	var queue []*placement
	for _, placed := range p.downloads(t) {
		key := client.ObjectKey{Namespace: placed.download.claim.Namespace, Name: placed.reported.Job}
		if job := stored[key]; job != nil && job.Annotations[claimAnnotation] == placed.download.claim.Name {
			delete(stored, key)
			p.follow(ctx, placed, job, t)
		} else if job == nil && placed.node.ready && placed.reported.State != v1alpha1.ModelDownloadError {
			queue = append(queue, placed)
		}
	}
	for _, placed := range queue {
		p.start(ctx, placed, t)
	}
	p.pruneJobs(stored)
}

// downloads returns the placements that ask for a Job and can have one, and tells t of the others.
// Of the caches that share a copy, the oldest downloads it.
func (s *snapshot) downloads(t *turns) (all []*placement) {
	for _, n := range s.nodes {
		seen := sets.New[modelcache.Copy]()
		for _, p := range n.placements {
			c := p.cache.copy
			if p.cache.revision != "" || (p.reported.State == v1alpha1.ModelDownloaded && !p.reported.Adopted) {
				t.proven.Insert(c)
			}
			if p.reported.Job == "" || p.mismatch() != nil || !p.download.usable || seen.Has(c) {
				continue
			}
			if seen.Insert(c); p.reported.Failures > 0 && n.ready {
				t.failing[c]++
			}
			all = append(all, p)
		}
	}
	return all
}

// follow notes what is wrong with a Job's pod. A Job that cannot run gives up its turn, so that one
// tenant's mistake does not hold up the others.
func (p *pass) follow(ctx context.Context, placed *placement, job *batchv1.Job, t *turns) {
	key, end := client.ObjectKeyFromObject(job), modelcache.JobEnd(job)
	fault, since := podFault(p.jobPods[key]), job.CreationTimestamp
	if end != nil {
		since = end.LastTransitionTime
	}
	busy := ptr.Deref(job.Status.Ready, 0) > 0 || p.now.Sub(since.Time) < startTimeout
	switch {
	case placed.reported.State == v1alpha1.ModelDownloadError:
		if fault != nil && placed.reported.Reason == modelcache.ReasonJobFailed {
			placed.holdup = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
		}
		return
	case fault != nil && fault.Exit == nil:
		placed.holdup = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
	case busy && placed.node.ready: // One that has ended keeps its turn until its agent has said what it found.
		t.take(placed)
		p.recheck = true
		return
	case len(p.jobPods[key]) == 0 || p.jobPods[key][0].Status.Phase == corev1.PodPending:
		placed.holdup = conditions.False(reasonNotStarted, fmt.Sprintf("Job %s has no running pod; kubectl describe says why, for the Job or its pod", key))
	default:
		return
	}
	if placed.reported.Failures == 0 && placed.node.ready {
		t.failing[placed.cache.copy]++ // or every node would get a Job, and all would run at once when cured
	}
	if template := p.template(ctx, placed.cache); end == nil && template.err == nil && template.hash != job.Annotations[hashAnnotation] {
		p.remove(job) // The edit may be the cure.
	}
}

// podFault describes the pod of a Job, or returns nil.
func podFault(pods []corev1.Pod) *podhealth.Fault {
	if len(pods) == 0 || pods[0].Status.Phase == corev1.PodSucceeded {
		return nil
	}
	pod := pods[0]
	if pod.Status.Reason == "" { // The phase would hide the last words of its container.
		pod.Status.Phase = ""
	}
	return podhealth.Summarize([]corev1.Pod{pod}).Fault
}

func (p *pass) start(ctx context.Context, placed *placement, t *turns) {
	template, id := p.template(ctx, placed.cache), "Job "+placed.cache.Key()
	if err := cmp.Or(template.err, p.refusal(id)); err != nil {
		placed.holdup = conditions.FromError(err)
	} else if why := t.wait(placed); why != "" {
		placed.holdup = conditions.Pending(reasonQueued, why)
	} else {
		t.take(placed)
		p.create(id, p.renderJob(placed, template), cacheLags)
	}
}

// pruneJobs leaves a Job that completed to its time to live, unless its pod holds on to a claim that must go.
func (p *pass) pruneJobs(unasked map[client.ObjectKey]*batchv1.Job) {
	usable := sets.New[client.ObjectKey]()
	for _, c := range p.caches {
		for _, v := range c.volumes {
			if v.usable {
				usable.Insert(v.claim)
			}
		}
	}
	for _, job := range unasked {
		if owner := metav1.GetControllerOfNoCopy(job); owner == nil || owner.Kind != "LocalModelNode" {
			continue
		}
		end := modelcache.JobEnd(job)
		if end == nil || end.Type != batchv1.JobComplete || !usable.Has(client.ObjectKey{Namespace: job.Namespace, Name: job.Annotations[claimAnnotation]}) {
			p.remove(job)
		}
	}
}
