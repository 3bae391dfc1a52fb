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

	// claimAnnotation names a Job's claim. It is needed because cached Jobs have their pod template stripped.
	claimAnnotation = "berth.serving.kserve.io/claim"

	maxJobsPerNode = 2
	// maxTrialNodes is how many nodes may try a source that no node has reached yet.
	maxTrialNodes = 3
	// startTimeout is how long a Job keeps its download slot without a running pod.
	startTimeout = 5 * time.Minute
)

// downloadSlots counts the running downloads, to limit them for each node and for the cluster.
type downloadSlots struct {
	maxNodes int
	byNode   map[*node]int
	byCopy   map[modelcache.Copy]int
	// reachable has the copies whose source some node has reached. For the others, failing counts the nodes
	// that have tried and failed.
	reachable sets.Set[modelcache.Copy]
	failing   map[modelcache.Copy]int
}

func (slots *downloadSlots) take(p *placement) {
	slots.byNode[p.node]++
	slots.byCopy[p.cache.copy]++
}

// wait says why a download may not start now, or returns "". At first only one node downloads a copy, to
// learn the revision that the others must fetch.
func (slots *downloadSlots) wait(p *placement) string {
	switch c := p.cache.copy; {
	case !slots.reachable.Has(c) && (slots.byCopy[c] > 0 || (slots.failing[c] >= maxTrialNodes && p.reported.Failures == 0)):
		return "the download waits until another node has learnt the source's revision"
	case slots.byNode[p.node] >= maxJobsPerNode:
		return "the download waits for others on this node"
	case slots.byNode[p.node] == 0 && slots.maxNodes > 0 && len(slots.byNode) >= slots.maxNodes:
		return "the download waits for other nodes, of which localModel.maxDownloadingNodes may download at once"
	}
	return ""
}

// syncJobs starts the Jobs that agents ask for while there are free slots, and deletes those that are no
// longer needed.
func (p *pass) syncJobs(ctx context.Context) {
	stored := map[client.ObjectKey]*batchv1.Job{}
	for i := range p.jobs {
		stored[client.ObjectKeyFromObject(&p.jobs[i])] = &p.jobs[i]
	}
	slots := &downloadSlots{
		maxNodes: int(*p.cfg.LocalModel.MaxDownloadingNodes.Count()), byNode: map[*node]int{}, byCopy: map[modelcache.Copy]int{},
		reachable: sets.New[modelcache.Copy](), failing: map[modelcache.Copy]int{},
	}
	var queue []*placement
	for _, placed := range p.downloads(slots) {
		key := client.ObjectKey{Namespace: placed.download.claim.Namespace, Name: placed.reported.Job}
		if job := stored[key]; job != nil && job.Annotations[claimAnnotation] == placed.download.claim.Name {
			delete(stored, key)
			p.checkJob(ctx, placed, job, slots)
		} else if job == nil && placed.node.ready && placed.reported.State != v1alpha1.ModelDownloadError {
			queue = append(queue, placed)
		}
	}
	for _, placed := range queue {
		p.start(ctx, placed, slots)
	}
	p.pruneJobs(stored)
}

// downloads returns the placements that ask for a Job and can have one. It also records in slots which
// sources are reachable or failing. Of the caches that share a copy, the oldest downloads it.
func (s *snapshot) downloads(slots *downloadSlots) (all []*placement) {
	for _, n := range s.nodes {
		seen := sets.New[modelcache.Copy]()
		for _, p := range n.placements {
			c := p.cache.copy
			if p.cache.revision != "" || (p.reported.State == v1alpha1.ModelDownloaded && !p.reported.Adopted) {
				slots.reachable.Insert(c)
			}
			if p.reported.Job == "" || p.mismatch() != nil || !p.download.usable || seen.Has(c) {
				continue
			}
			if seen.Insert(c); p.reported.Failures > 0 && n.ready {
				slots.failing[c]++
			}
			all = append(all, p)
		}
	}
	return all
}

// checkJob counts a running Job against the slots, or records why its pod does not run. A Job that cannot
// run gets no slot, so that one tenant's mistake does not hold up the others.
func (p *pass) checkJob(ctx context.Context, placed *placement, job *batchv1.Job, slots *downloadSlots) {
	key, end := client.ObjectKeyFromObject(job), modelcache.JobEnd(job)
	fault, since := podFault(p.jobPods[key]), job.CreationTimestamp
	if end != nil {
		since = end.LastTransitionTime
	}
	busy := ptr.Deref(job.Status.Ready, 0) > 0 || p.now.Sub(since.Time) < startTimeout
	switch {
	case placed.reported.State == v1alpha1.ModelDownloadError:
		if fault != nil && placed.reported.Reason == modelcache.ReasonJobFailed {
			placed.blocker = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
		}
		return
	case fault != nil && fault.Exit == nil:
		placed.blocker = conditions.False(fault.Reason, fmt.Sprintf("Job %s: %s", key, fault.Message))
	case busy && placed.node.ready: // A finished Job keeps its slot until the agent has reported the result.
		slots.take(placed)
		p.recheck = true
		return
	case len(p.jobPods[key]) == 0 || p.jobPods[key][0].Status.Phase == corev1.PodPending:
		placed.blocker = conditions.False(reasonNotStarted, fmt.Sprintf("Job %s has no running pod; kubectl describe says why, for the Job or its pod", key))
	default:
		return
	}
	if placed.reported.Failures == 0 && placed.node.ready {
		slots.failing[placed.cache.copy]++ // Otherwise every node would get a Job, and all would start at once after the fix.
	}
	if template := p.template(ctx, placed.cache); end == nil && template.err == nil && template.hash != job.Annotations[hashAnnotation] {
		p.remove(job) // The template has changed, which may have fixed it.
	}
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

func (p *pass) start(ctx context.Context, placed *placement, slots *downloadSlots) {
	template, id := p.template(ctx, placed.cache), "Job "+placed.cache.Key()
	if err := cmp.Or(template.err, p.refusal(id)); err != nil {
		placed.blocker = conditions.FromError(err)
	} else if why := slots.wait(placed); why != "" {
		placed.blocker = conditions.Pending(reasonQueued, why)
	} else {
		slots.take(placed)
		p.create(id, p.renderJob(placed, template), ignoreExisting)
	}
}

// pruneJobs deletes the Jobs that no agent asks for. A completed one is left until its time to live ends,
// unless its pod would block the deletion of a claim.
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
		if owner := metav1.GetControllerOfNoCopy(job); owner == nil || owner.Kind != "LocalModelNode" {
			continue
		}
		end := modelcache.JobEnd(job)
		if end == nil || end.Type != batchv1.JobComplete || !usable.Has(client.ObjectKey{Namespace: job.Namespace, Name: job.Annotations[claimAnnotation]}) {
			p.remove(job)
		}
	}
}
