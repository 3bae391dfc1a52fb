// Package dryrun shows what the managers would do. It calls their webhooks and their passes, and so
// the engine's Plan, with a snapshot of a cluster to read and a writer that only takes notes.
package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

// maxPasses is more than any change needs to come to rest.
const maxPasses = 8

// Reconciled are the kinds that have children, each after those that it depends on.
var Reconciled = append(slices.Clone(kinds.Serving), kinds.TrainedModel)

// A Run is a Snapshot with edits applied to it. It is not safe for concurrent use.
type Run struct {
	store       *store
	controllers map[controllerID]*controller
}

type controllerID struct {
	kind kinds.Kind
	// installed names the manager's workload, if it has one.
	installed string
}

// NewRun starts a run.
func (s *Snapshot) NewRun() *Run {
	return &Run{controllers: map[controllerID]*controller{}, store: &store{snapshot: s, written: map[schema.GroupVersionKind]map[client.ObjectKey]client.Object{}}}
}

func (r *Run) controller(kind kinds.Kind, namespace string) (c *controller, err error) {
	snapshot := r.store.snapshot
	installed := ptr.Deref(cluster.Responsible(snapshot.components, kind.Manager, namespace), cluster.Component{Namespace: snapshot.home})
	id := controllerID{kind, installed.Namespace + "/" + installed.Ref}
	if c = r.controllers[id]; c == nil {
		if c, err = newController(r.store, kind, installed); err != nil {
			return nil, fmt.Errorf("setting up %s: %w", kind.Manager, err)
		}
		r.controllers[id] = c
	}
	return c, nil
}

// Resources returns those of the Reconciled kinds in a namespace, or in all, in the order to reconcile them.
func (r *Run) Resources(ctx context.Context, namespace string) (ids []ID, _ error) {
	for _, kind := range Reconciled {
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

// Order sorts resources into the order to reconcile them, and drops repeats.
func Order(ids []ID) []ID {
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids)
}

func compareIDs(a, b ID) int {
	turn := func(id ID) int {
		return slices.IndexFunc(Reconciled, func(k kinds.Kind) bool { return k.GVK() == id.GroupVersionKind })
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
	case o.Status.IsTrue(serving.Stalled) || len(o.Children) == 0 || slices.Contains(obstacles, ready.Reason):
		return ready
	}
	return nil // It waits for a controller that a dry run lacks, such as a Gateway's.
}

// obstacles are the reasons that no start of a pod can clear.
var obstacles = []string{routestatus.ReasonNotFound, "NameTaken", "ServiceNotFound", "IsNotMMSPredictor", "MemoryResourceNotAvailable"}

// Reconcile makes passes over a resource of one of the Reconciled kinds until nothing changes.
func (r *Run) Reconcile(ctx context.Context, id ID) (o Outcome, _ error) {
	obj, err := r.store.get(ctx, id)
	if obj == nil {
		return o, err
	}
	kind, _ := kinds.Of(obj)
	c, err := r.controller(kind, id.Namespace)
	if err != nil {
		return o, err
	}
	c.cache.pods = nil
	o.Exists, o.Choices = true, c.choices(ctx, obj)
	w := &writer{controller: c, owner: obj, sent: map[ID]cluster.Object{}}
	for pass, before := 0, int64(-1); pass < maxPasses && before != r.store.writes; pass++ {
		before = r.store.writes
		// The clock runs fast, so that a revision which has lost its requests goes.
		if err := r.pass(ctx, id, w, time.Now().Add(time.Duration(pass)*time.Minute)); err != nil {
			return o, fmt.Errorf("%s: %w", id, err)
		}
	}

	for _, child := range slices.SortedFunc(maps.Keys(w.sent), compareIDs) {
		switch body := w.sent[child]; {
		case child.Kind == "ControllerRevision": // The history is bookkeeping.
		case body == nil:
			o.Deleted = append(o.Deleted, child)
		default:
			o.Children = append(o.Children, presentable(body))
		}
	}
	o.Status = kinds.Status(untyped(w.owner))
	return o, nil
}

// pass syncs the writer's resource once, and then lets its workloads become ready.
func (r *Run) pass(ctx context.Context, id ID, w *writer, now time.Time) error {
	old := w.owner
	w.owner, w.applied, w.kept = old.DeepCopyObject().(client.Object), sets.New[ID](), sets.New[ID]()
	scope := &loop.Scope{
		Owner: id.ObjectKey, Now: now, Writer: w, Cache: w.cache, References: w.cache,
		Settings: w.settings, Kinds: w.cache, Events: &events.FakeRecorder{},
	}
	_, err := failure.Result(w.sync(ctx, scope, w.owner))
	r.store.update(id, old, w.owner)
	w.cache.pods = []client.Object{}
	for child := range w.applied {
		w.cache.pods = append(w.cache.pods, r.store.rollOut(child)...)
	}
	return err
}

// Stored returns an object as the Snapshot has it, or nil.
func (s *Snapshot) Stored(ctx context.Context, id ID) (cluster.Object, error) {
	obj, err := s.get(ctx, id)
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
