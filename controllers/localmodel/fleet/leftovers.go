package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// stopTimeout is how long a download that should have stopped keeps its node's slot. The pod of a node that has
// died never ends, and a tenant can keep its own from ending.
const stopTimeout = 5 * time.Minute

// leftovers asks the API server for the downloads that the survey lacks: Jobs that the cache has not seen
// yet or that are no longer wanted, and the pods of Jobs that are gone.
func (p *pass) leftovers(ctx context.Context, s *survey) (found []*download, _ error) {
	var jobs batchv1.JobList
	var pods corev1.PodList
	labelled := client.HasLabels{modelcache.Label, modelcache.JobNodeLabel}
	// The Jobs come first, so that one which is deleted between the two lists shows by its pod.
	if err := cmp.Or(
		p.live.List(ctx, &jobs, labelled, client.MatchingFields{"status.successful": "0"}),
		p.live.List(ctx, &pods, labelled, client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded))}),
	); err != nil {
		return nil, fmt.Errorf("listing the downloads that run: %w", err)
	}
	counted, seen := sets.New[client.ObjectKey](), map[types.UID]time.Time{}
	for _, job := range s.jobs {
		counted.Insert(client.ObjectKeyFromObject(job))
	}
	add := func(obj client.Object, job string, pod *corev1.PodSpec) {
		// Anyone can set the labels, but the admission policy keeps a download's claim to the manager's Jobs.
		if counted.Has(client.ObjectKey{Namespace: obj.GetNamespace(), Name: job}) || p.node(pod.NodeName) == nil || !mountsClaim(pod, isDownloadClaim) {
			return
		}
		if seen[obj.GetUID()] = cmp.Or(p.leftoverSince[obj.GetUID()], p.now); p.now.Sub(seen[obj.GetUID()]) < stopTimeout {
			found = append(found, &download{node: pod.NodeName, ending: true})
			p.recheckAfter(recheckInterval)
		}
	}
	for i := range jobs.Items {
		if job := &jobs.Items[i]; modelcache.JobEnd(job) == nil {
			add(job, job.Name, &job.Spec.Template.Spec)
		}
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; !hasEnded(pod) {
			add(pod, pod.Labels[batchv1.JobNameLabel], &pod.Spec)
		}
	}
	p.leftoverSince = seen
	return found, nil
}
