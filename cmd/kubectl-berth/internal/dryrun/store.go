package dryrun

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/serving/workload"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// firstVersion is later than any resource version of a real cluster.
const firstVersion = 1 << 62

// maxPods bounds the pods that a dry run makes up for one Deployment.
const maxPods = 100

// A store is a Snapshot with one dry run's writes laid over it.
type store struct {
	snapshot *Snapshot
	// written has nil for an object that was deleted.
	written map[schema.GroupVersionKind]map[client.ObjectKey]client.Object
	// writes counts those that changed something.
	writes int64
}

// get returns nil for an absent object. Do not change the result.
func (s *store) get(ctx context.Context, id ID) (client.Object, error) {
	if obj, found := s.written[id.GroupVersionKind][id.ObjectKey]; found {
		return obj, nil
	}
	return s.snapshot.get(ctx, id)
}

func (s *store) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (all []client.Object, _ error) {
	stored, err := s.snapshot.list(ctx, kind, namespace, selector)
	written := s.written[kind]
	for _, obj := range stored {
		if _, replaced := written[client.ObjectKeyFromObject(obj)]; !replaced {
			all = append(all, obj)
		}
	}
	for _, obj := range written {
		if selects(kind, namespace, selector, obj) {
			all = append(all, obj)
		}
	}
	return all, err
}

func (s *store) set(id ID, obj client.Object) {
	if s.writes++; obj != nil {
		obj.SetResourceVersion(strconv.FormatInt(firstVersion+s.writes, 10))
	}
	if s.written[id.GroupVersionKind] == nil {
		s.written[id.GroupVersionKind] = map[client.ObjectKey]client.Object{}
	}
	s.written[id.GroupVersionKind][id.ObjectKey] = obj
}

// replace stores body as the API server would: it keeps the object's identity and status, and counts its generations.
func (s *store) replace(ctx context.Context, body cluster.Object) (client.Object, error) {
	id, body := IDOf(body), body.DeepCopy()
	old, err := s.get(ctx, id)
	if err != nil {
		return nil, err
	}
	before := untyped(old)
	body.Object["status"] = before.Object["status"]
	if replicas, has, _ := unstructured.NestedInt64(before.Object, "spec", "replicas"); has && workload.From(old) != nil {
		if _, set, _ := unstructured.NestedInt64(body.Object, "spec", "replicas"); !set { // The count is an autoscaler's.
			_ = unstructured.SetNestedField(body.Object, replicas, "spec", "replicas") // Every workload has a spec.
		}
	}
	obj, err := typed(body)
	if err != nil {
		return nil, err
	}
	generation := before.GetGeneration()
	if !equality.Semantic.DeepEqual(before.Object["spec"], untyped(obj).Object["spec"]) {
		generation++
	}
	obj.SetGeneration(generation)
	if old == nil {
		obj.SetUID(uuid.NewUUID())
		obj.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	} else {
		obj.SetUID(old.GetUID())
		obj.SetCreationTimestamp(old.GetCreationTimestamp())
		obj.SetResourceVersion(old.GetResourceVersion())
	}
	s.update(id, old, obj)
	return obj, nil
}

// update stores obj unless it equals old, so that a run can tell when nothing changes any more.
func (s *store) update(id ID, old, obj client.Object) {
	if !equality.Semantic.DeepEqual(old, obj) {
		s.set(id, obj)
	}
}

// untyped returns an empty object for nil.
func untyped(obj client.Object) cluster.Object {
	if obj == nil {
		return &unstructured.Unstructured{}
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // Every API type converts.
	return &unstructured.Unstructured{Object: fields}
}

// rollOut stands in for a workload's own controller, and reports that all its pods serve. It returns a Deployment's.
func (s *store) rollOut(id ID) (pods []client.Object) {
	old := s.written[id.GroupVersionKind][id.ObjectKey]
	if workload.From(old) == nil {
		return nil
	}
	obj, n := old.DeepCopyObject().(client.Object), workload.From(old).Wanted
	switch w := obj.(type) {
	case *appsv1.Deployment:
		w.Status = appsv1.DeploymentStatus{ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
		pod := &corev1.Pod{ObjectMeta: w.Spec.Template.ObjectMeta}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		pods = slices.Repeat([]client.Object{pod}, int(min(n, maxPods)))
	case *thirdparty.Rollout:
		w.Status = thirdparty.RolloutStatus{ObservedGeneration: strconv.FormatInt(w.Generation, 10), Replicas: n, UpdatedReplicas: n, AvailableReplicas: n}
	case *lwsv1.LeaderWorkerSet:
		w.Status = lwsv1.LeaderWorkerSetStatus{ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n}
	}
	s.update(id, old, obj)
	return pods
}
