package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// A reader shows a store as a controller's cache would show the cluster. It is also its loop.Kinds.
type reader struct {
	store *store
	// selector limits lists of other projects' kinds, and exceptions has the kinds that are selected otherwise.
	selector   labels.Selector
	exceptions map[schema.GroupVersionKind]labels.Selector
	indexes    []loop.Index
	// pods, if not nil, take the place of the cluster's, which do not follow what a dry run writes.
	pods []client.Object
}

func newReader(s *store, childLabel string) *reader {
	selector, _ := labels.Parse(childLabel) // These are constants.
	return &reader{store: s, selector: selector, exceptions: map[schema.GroupVersionKind]labels.Selector{}}
}

// prepareFor adds the selectors and indexes that an engine expects.
func (r *reader) prepareFor(e *engine.Engine) {
	for kind, rule := range engine.CacheRules(e.Kind) {
		r.exceptions[kindOf(kind)] = rule.Label
	}
	r.indexes = append(e.Indexes(), engine.SliceIndex, llminferenceservice.PeerIndex)
}

func kindOf(obj runtime.Object) schema.GroupVersionKind {
	kind, _ := apiutil.GVKForObject(obj, kinds.Scheme) // The scheme has every manager's kinds.
	return kind
}

func (r *reader) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind := kindOf(into)
	obj, err := r.store.get(ctx, ID{kind, key})
	if obj == nil {
		return cmp.Or[error](err, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name))
	}
	assign(into, obj)
	return nil
}

// assign copies an object into one of the same type, or into its metadata alone.
func assign(into runtime.Object, from client.Object) {
	if reflect.TypeOf(into) == reflect.TypeOf(from) {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
	} else {
		cluster.Convert(untyped(from), into)
	}
}

func (r *reader) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	kind, o := kindOf(into), (&client.ListOptions{}).ApplyOptions(opts)
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	all, err := r.cached(ctx, kind, o.Namespace)
	if err != nil {
		return err
	}
	for _, term := range cmp.Or(o.FieldSelector, fields.Everything()).Requirements() {
		i := slices.IndexFunc(r.indexes, func(index loop.Index) bool { return kindOf(index.Kind) == kind && index.Name == term.Field })
		if i < 0 {
			return fmt.Errorf("a dry run has no index %s of %s", term.Field, kind.Kind)
		}
		all = slices.DeleteFunc(all, func(obj client.Object) bool { return !slices.Contains(r.indexes[i].Keys(obj), term.Value) })
	}
	itemType := reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem()
	var items []runtime.Object
	for _, obj := range all {
		if o.LabelSelector == nil || o.LabelSelector.Matches(labels.Set(obj.GetLabels())) {
			item := reflect.New(itemType).Interface().(runtime.Object)
			assign(item, obj)
			items = append(items, item)
		}
	}
	return meta.SetList(into, items)
}

// cached returns the objects of a kind that the controller's cache would hold, in order.
func (r *reader) cached(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]client.Object, error) {
	if r.pods != nil && kind.Kind == "Pod" {
		return slices.Clone(r.pods), nil
	}
	selector := cmp.Or(r.exceptions[kind], r.selector)
	if strings.HasSuffix(kind.Group, serving.GroupName) {
		selector = labels.Everything()
	}
	all, err := r.store.list(ctx, kind, namespace, selector)
	slices.SortFunc(all, func(a, b client.Object) int { return compareIDs(IDOf(a), IDOf(b)) })
	return all, err
}

func (r *reader) Known(obj client.Object) bool {
	kind := kindOf(obj)
	_, err := r.store.snapshot.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	return err == nil
}

func (r *reader) Serves(_ client.ObjectKey, obj client.Object) bool { return r.Known(obj) }

func (r *reader) Require(_ context.Context, _ client.ObjectKey, obj client.Object) error {
	if r.Known(obj) {
		return nil
	}
	return optionalkinds.Missing(kindOf(obj))
}
