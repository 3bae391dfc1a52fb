package dryrun

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// firstVersion is later than any resource version of a real cluster.
const firstVersion = 1 << 62

// A store is a World with one rehearsal's writes laid over it.
type store struct {
	world *World
	// written has nil for an object that was deleted.
	written map[schema.GroupVersionKind]map[client.ObjectKey]client.Object
	// writes counts them.
	writes int64
	// children has what was last sent for each child of the present resource, or nil if it was deleted.
	children map[ID]cluster.Object
}

// get returns nil for an absent object. Do not change the result.
func (s *store) get(ctx context.Context, id ID) (client.Object, error) {
	if obj, found := s.written[id.GroupVersionKind][id.ObjectKey]; found {
		return obj, nil
	}
	return s.world.get(ctx, id)
}

func (s *store) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (all []client.Object, _ error) {
	stored, err := s.world.list(ctx, kind, namespace, selector)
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
	}
	s.set(id, obj)
	return obj, nil
}

// untyped returns an empty object for nil.
func untyped(obj client.Object) cluster.Object {
	if obj == nil {
		return &unstructured.Unstructured{}
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // Every API type converts.
	return &unstructured.Unstructured{Object: fields}
}

// rollOut plays the workloads' own controllers, and reports that all their pods serve.
func (s *store) rollOut() {
	for id := range s.children {
		switch w := s.written[id.GroupVersionKind][id.ObjectKey].(type) {
		case *appsv1.Deployment:
			n := ptr.Deref(w.Spec.Replicas, 1)
			w.Status = appsv1.DeploymentStatus{ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
		case *thirdparty.Rollout:
			n := ptr.Deref(w.Spec.Replicas, 1)
			w.Status = thirdparty.RolloutStatus{ObservedGeneration: strconv.FormatInt(w.Generation, 10), Replicas: n, UpdatedReplicas: n, AvailableReplicas: n}
		case *lwsv1.LeaderWorkerSet:
			n := ptr.Deref(w.Spec.Replicas, 1)
			w.Status = lwsv1.LeaderWorkerSetStatus{ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n}
		}
	}
}
