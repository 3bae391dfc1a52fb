// Package dryrun runs the managers' own webhooks and controllers in memory, over a cluster that
// is only read or over none, to learn what they would do.
package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// maxPasses is more than any change needs to come to rest.
const maxPasses = 8

// Played are the kinds whose controllers a rehearsal runs, each after those that it depends on.
var Played = append(slices.Clone(kinds.Serving), kinds.TrainedModel)

// A Rehearsal is one possible future of a World. It is not safe for concurrent use.
type Rehearsal struct {
	store  *store
	stages map[stageID]*stage
}

type stageID struct {
	kind kinds.Kind
	// installed names the manager's workload, if it has one.
	installed string
}

// Rehearse starts a rehearsal.
func (w *World) Rehearse() *Rehearsal {
	return &Rehearsal{stages: map[stageID]*stage{}, store: &store{
		world: w, written: map[schema.GroupVersionKind]map[client.ObjectKey]client.Object{}, children: map[ID]cluster.Object{},
	}}
}

func (r *Rehearsal) stage(ctx context.Context, kind kinds.Kind, namespace string) (s *stage, err error) {
	world := r.store.world
	installed := ptr.Deref(cluster.Responsible(world.components, kind.Manager, namespace), cluster.Component{Namespace: world.home})
	id := stageID{kind, installed.Namespace + "/" + installed.Ref}
	if s = r.stages[id]; s == nil {
		if s, err = newStage(ctx, r.store, kind, installed); err != nil {
			return nil, fmt.Errorf("setting up %s: %w", kind.Manager, err)
		}
		r.stages[id] = s
	}
	return s, nil
}

// Resources returns those of the Played kinds in a namespace, or in all, in the order to play them.
func (r *Rehearsal) Resources(ctx context.Context, namespace string) (ids []ID, _ error) {
	for _, kind := range Played {
		all, err := r.store.list(ctx, kind.GVK(), namespace, labels.Everything())
		if err != nil {
			return nil, err
		}
		for _, obj := range all {
			if obj.GetDeletionTimestamp() == nil {
				ids = append(ids, IDOf(obj))
			}
		}
	}
	return Order(ids), nil
}

// Order sorts resources into the order to play them, and drops repeats.
func Order(ids []ID) []ID {
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids)
}

func compareIDs(a, b ID) int {
	turn := func(id ID) int {
		return slices.IndexFunc(Played, func(k kinds.Kind) bool { return k.GVK() == id.GroupVersionKind })
	}
	return cmp.Or(cmp.Compare(turn(a), turn(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// An Outcome is where a resource's controller comes to rest, if every pod starts.
type Outcome struct {
	// Exists is false if there is no such resource.
	Exists bool
	Status serving.Status
	// Children are as they were applied, without bookkeeping or the values of Secrets.
	Children []cluster.Object
	Deleted  []ID
	Choices  []Choice
}

// Obstacle returns why the resource could not become Ready even if its pods started, or nil.
func (o Outcome) Obstacle() *serving.Condition {
	ready := o.Status.Condition(serving.Ready)
	switch {
	case ready == nil || ready.Status != "False" || o.Status.IsTrue(serving.Stopped):
		return nil
	case o.Status.IsTrue(serving.Stalled) || len(o.Children) == 0 || slices.Contains(lasting, ready.Reason):
		return ready
	}
	return nil // It waits for a controller that is not played, such as a Gateway's.
}

var lasting = []string{routestatus.ReasonNotFound, "NameTaken", "ServiceNotFound", "IsNotMMSPredictor", "MemoryResourceNotAvailable"}

// Play reconciles a resource of one of the Played kinds until nothing changes.
func (r *Rehearsal) Play(ctx context.Context, id ID) (o Outcome, _ error) {
	obj, err := r.store.get(ctx, id)
	if obj == nil {
		return o, err
	}
	kind, _ := kinds.Of(obj)
	s, err := r.stage(ctx, kind, id.Namespace)
	if err != nil {
		return o, err
	}
	o.Exists, o.Choices = true, s.choices(ctx, obj)
	request := reconcile.Request{NamespacedName: id.ObjectKey}
	model, isModel := obj.(*v1alpha1.TrainedModel)
	if isModel {
		request.Name = strings.TrimSpace(model.Spec.InferenceService)
	}

	r.store.children = map[ID]cluster.Object{}
	for pass, before := 0, int64(-1); pass < maxPasses && before != r.store.writes; pass++ {
		// The controller of TrainedModels would call any pod that it saw.
		before, s.client.noPods = r.store.writes, pass > 0 || isModel
		if _, err := s.controller.Reconcile(ctx, request); err != nil {
			return o, fmt.Errorf("%s: %w", id, err)
		}
		r.store.rollOut()
	}

	for _, child := range slices.SortedFunc(maps.Keys(r.store.children), compareIDs) {
		if body := r.store.children[child]; body != nil {
			o.Children = append(o.Children, presentable(body))
		} else {
			o.Deleted = append(o.Deleted, child)
		}
	}
	obj, err = r.store.get(ctx, id)
	o.Status = kinds.Status(untyped(obj))
	return o, err
}

// Stored returns an object as the World has it, or nil.
func (w *World) Stored(ctx context.Context, id ID) (cluster.Object, error) {
	obj, err := w.get(ctx, id)
	if obj == nil {
		return nil, err
	}
	return untyped(obj), nil
}

func presentable(child cluster.Object) cluster.Object {
	for _, field := range []string{"resourceVersion", "uid", "ownerReferences", "creationTimestamp"} {
		unstructured.RemoveNestedField(child.Object, "metadata", field)
	}
	delete(child.Object, "status")
	annotations := child.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		name, own := strings.CutPrefix(key, "berth.serving.kserve.io/")
		return own && (strings.HasSuffix(name, "-hash") || strings.HasPrefix(name, "template"))
	})
	if data, _ := child.Object["data"].(map[string]any); child.GetKind() == "Secret" {
		annotations = nil // They say when a certificate that was made just now is due.
		for key := range data {
			data[key] = ""
		}
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	child.SetAnnotations(annotations)
	return child
}
