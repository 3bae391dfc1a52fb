package trainedmodel

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/sidecarreport"
)

// A podReport is one pod's answer.
type podReport struct {
	name   string
	report sidecarapi.Report
	err    error
}

// askPods returns what the predictor's pods report of the listed models. Pods that are starting count only while none serves.
func askPods(ctx context.Context, cache client.Reader, svc *v1beta1.InferenceService, listed sets.Set[string]) ([]podReport, error) {
	pods, err := engine.Pods(ctx, cache, client.ObjectKeyFromObject(svc))
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !isPredictor(&pod) || !runsSidecar(pod)
	})
	if slices.ContainsFunc(pods, isReady) {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isReady(pod) })
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	reports := make([]podReport, len(pods))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, pod := range pods {
		group.Go(func() error {
			report, err := sidecarreport.Ask(ctx, pod.Status.PodIPs[0].IP, listed)
			if reports[i] = (podReport{pod.Name, report, err}); err != nil {
				log.FromContext(ctx).V(1).Info("A sidecar did not report", "pod", pod.Name, "cause", err.Error())
			}
			return nil
		})
	}
	return reports, group.Wait()
}

func runsSidecar(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && len(pod.Status.PodIPs) > 0 && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == sidecarapi.Container && c.State.Running != nil && !c.State.Running.StartedAt.IsZero()
	})
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// nextAsk returns when to ask the pods again, or zero for never. It is soon while a model is on
// its way, and later the longer that has taken.
func nextAsk(claims []claim, pods []podReport) (wait time.Duration) {
	if len(pods) == 0 {
		return 0 // A new pod brings its own event.
	}
	wait = time.Minute
	for _, c := range claims {
		if c.listed == nil || c.loaded(pods).IsTrue() {
			continue
		}
		var waited time.Duration
		if before := c.model.Status.Condition(v1alpha1.Loaded); before != nil && before.Status == c.loaded(pods).Status && before.ObservedGeneration == c.model.Generation {
			waited = time.Since(before.LastTransitionTime.Time)
		}
		wait = min(wait, max(time.Second, waited/10))
	}
	return wait
}
