package fleet

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

type user struct{ namespace, group string }

// pendingPods describes the pods of a version that fit no node. The zero value stands for none.
type pendingPods struct {
	// since is when the oldest was created.
	since time.Time
	// needLabel is true if one can be scheduled only where the copy is whole already.
	needLabel bool
}

func (a pendingPods) plus(b pendingPods) pendingPods {
	if a.since.IsZero() || (!b.since.IsZero() && b.since.Before(a.since)) {
		a.since = b.since
	}
	a.needLabel = a.needLabel || b.needLabel
	return a
}

// A scheduledPod has a node, and uses a version of a cache there.
type scheduledPod struct {
	uid     types.UID
	node    *node
	version *version
}

// addUser notes a service or a pod in a namespace, and returns the version that it uses, or nil.
func (s *snapshot) addUser(namespace string, use modelcache.Use) *version {
	c := s.byKey[use.Key(namespace)]
	if c == nil || !c.serves(namespace) {
		return nil
	}
	v, u := c.version(use.Version), user{namespace, use.Group}
	if v == nil || v.State == v1alpha1.VersionFetching {
		return nil
	}
	v.used, v.inherited = true, v.inherited || use.Inherited
	if !bool(s.cfg.LocalModel.DisableVolumeManagement) && !slices.Contains(v.users, u) {
		v.users = append(v.users, u)
	}
	return v
}

// addPods sorts the pods into those of Jobs and those that mount a cache.
func (s *snapshot) addPods(pods []corev1.Pod) {
	s.jobPods, s.mounted = map[client.ObjectKey][]corev1.Pod{}, map[client.ObjectKey]bool{}
	for i := range pods {
		pod := &pods[i]
		if m := modelcache.MountOf(pod); m == nil {
			job := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[batchv1.JobNameLabel]}
			s.jobPods[job] = append(s.jobPods[job], *pod)
		} else if !hasEnded(pod) && mayMount(pod, m.Copy) {
			s.addPod(pod, m)
		}
	}
}

// addPod counts a pod as a user too, because the pods of an earlier template may still use a cache or a
// version that their service no longer names.
func (s *snapshot) addPod(pod *corev1.Pod, m *modelcache.Mount) {
	n, claim := s.node(pod.Spec.NodeName), client.ObjectKey{Namespace: pod.Namespace, Name: m.Claim}
	if s.mounted[claim] = s.mounted[claim] || n != nil; n != nil {
		n.inUse.Insert(m.Copy)
	}
	if c := s.byKey[m.Key(pod.Namespace)]; c == nil || c.Copy(m.Version) != m.Copy {
		return // An earlier cache of that name had another source.
	}
	switch v := s.addUser(pod.Namespace, m.Use); {
	case v == nil:
	case n != nil:
		s.scheduled = append(s.scheduled, scheduledPod{pod.UID, n, v})
	case isUnschedulable(pod):
		_, needLabel := pod.Spec.NodeSelector[m.Copy.NodeLabel()]
		v.pending[m.Group] = v.pending[m.Group].plus(pendingPods{pod.CreationTimestamp.Time, needLabel})
	}
}

// mayMount reports whether a copy is open to a pod. Its author may have written any copy into its annotation.
func mayMount(pod *corev1.Pod, c modelcache.Copy) bool {
	return c.Namespace() == "" || c.Namespace() == pod.Namespace
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isUnschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated
	})
}

func (r *reconciler) readServices(ctx context.Context, s *snapshot, kind client.Object, list client.ObjectList) error {
	err := r.Kinds.Require(ctx, everything.NamespacedName, kind)
	if optionalkinds.IsMissing(err) {
		return nil
	} else if err == nil {
		err = r.Client.List(ctx, list, client.UnsafeDisableDeepCopy)
	}
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		s.addService(item.(client.Object))
		return nil
	})
}

func (s *snapshot) addService(service client.Object) {
	var used []*cache
	for _, use := range usesBy(service) {
		if c := s.byKey[use.Key(service.GetNamespace())]; c != nil && c.serves(service.GetNamespace()) {
			if s.addUser(service.GetNamespace(), use); !slices.Contains(used, c) {
				used = append(used, c)
			}
		}
	}
	if s.cfg.LocalModel.DisableVolumeManagement {
		return
	}
	for _, c := range used {
		listed := &c.services
		if _, llm := service.(*v1alpha2.LLMInferenceService); llm {
			listed = &c.llmServices
		}
		*listed = append(*listed, v1alpha1.NamespacedName(client.ObjectKeyFromObject(service)))
	}
}
