package dryrun

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

var errUnsupported = errors.New("a rehearsal cannot make this kind of request")

// A storeClient is one controller's client and cache. It has no way to write to a cluster.
type storeClient struct {
	store *store
	// manager is the field manager whose applies describe whole objects.
	manager string
	// selector limits lists of other projects' kinds, as the controller's cache would.
	selector labels.Selector
	// exceptions are the kinds that the cache selects otherwise.
	exceptions map[schema.GroupVersionKind]labels.Selector
	indexes    map[indexID]client.IndexerFunc
	// noPods hides the pods, which have no part in a rollout that is only played.
	noPods bool
}

type indexID struct {
	kind  schema.GroupVersionKind
	field string
}

var _ client.Client = &storeClient{}

func (c *storeClient) Scheme() *runtime.Scheme     { return kinds.Scheme }
func (c *storeClient) RESTMapper() meta.RESTMapper { return c.store.world.mapper }

func (c *storeClient) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(obj, kinds.Scheme)
}

func (c *storeClient) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	return apiutil.IsObjectNamespaced(obj, kinds.Scheme, c.RESTMapper())
}

func (c *storeClient) IndexField(_ context.Context, obj client.Object, field string, values client.IndexerFunc) error {
	kind, err := c.GroupVersionKindFor(obj)
	c.indexes[indexID{kind, field}] = values
	return err
}

func (c *storeClient) stored(ctx context.Context, key client.ObjectKey, like client.Object) (ID, client.Object, error) {
	kind, err := c.GroupVersionKindFor(like)
	if err != nil {
		return ID{}, nil, err
	}
	obj, err := c.store.get(ctx, ID{kind, key})
	if err == nil && obj == nil {
		err = apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	return ID{kind, key}, obj, err
}

func (c *storeClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	_, obj, err := c.stored(ctx, key, into)
	if err == nil {
		assign(into, obj)
	}
	return err
}

// assign copies an object into one of the same type, or into its metadata alone.
func assign(into runtime.Object, from client.Object) {
	if reflect.TypeOf(into) == reflect.TypeOf(from) {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
	} else {
		cluster.Convert(untyped(from), into)
	}
}

func (c *storeClient) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	kind, err := c.GroupVersionKindFor(into)
	if kind.Kind = strings.TrimSuffix(kind.Kind, "List"); err != nil || (c.noPods && kind.Kind == "Pod") {
		return err
	}
	o, selector := (&client.ListOptions{}).ApplyOptions(opts), c.selector
	if own := c.exceptions[kind]; own != nil {
		selector = own
	} else if kind.Group == serving.GroupName {
		selector = labels.Everything()
	}
	all, err := c.store.list(ctx, kind, o.Namespace, selector)
	if err != nil {
		return err
	}
	for _, term := range cmp.Or(o.FieldSelector, fields.Everything()).Requirements() {
		index := c.indexes[indexID{kind, term.Field}]
		if index == nil {
			return errUnsupported
		}
		all = slices.DeleteFunc(all, func(obj client.Object) bool { return !slices.Contains(index(obj), term.Value) })
	}
	slices.SortFunc(all, func(a, b client.Object) int { return compareIDs(IDOf(a), IDOf(b)) })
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

// send stores a whole child, and answers in reply.
func (c *storeClient) send(ctx context.Context, body cluster.Object, reply client.Object) error {
	stored, err := c.store.replace(ctx, body)
	if err == nil {
		c.store.children[IDOf(body)] = body
		assign(reply, stored)
	}
	return err
}

func (c *storeClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if len((&client.CreateOptions{}).ApplyOptions(opts).DryRun) > 0 {
		return nil
	}
	return c.Update(ctx, obj)
}

func (c *storeClient) Update(ctx context.Context, obj client.Object, _ ...client.UpdateOption) error {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	body := untyped(obj)
	body.SetGroupVersionKind(kind)
	return c.send(ctx, body, obj)
}

func (c *storeClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	data, err := patch.Data(obj)
	if err != nil {
		return err
	}
	if patch.Type() != types.ApplyPatchType {
		return c.edit(ctx, obj, patch.Type(), data)
	}
	if (&client.PatchOptions{}).ApplyOptions(opts).FieldManager != c.manager {
		return c.Get(ctx, client.ObjectKeyFromObject(obj), obj) // It only gives a field a second owner.
	}
	body := &unstructured.Unstructured{}
	if err := body.UnmarshalJSON(data); err != nil {
		return err
	}
	return c.send(ctx, body, obj)
}

func (c *storeClient) edit(ctx context.Context, obj client.Object, how types.PatchType, patch []byte) error {
	id, old, err := c.stored(ctx, client.ObjectKeyFromObject(obj), obj)
	if err != nil {
		return err
	}
	edited, err := patched(untyped(old), how, patch)
	if err != nil {
		return err
	}
	stored, err := typed(edited)
	if err == nil {
		c.store.set(id, stored)
		assign(obj, stored)
	}
	return err
}

func patched(obj cluster.Object, how types.PatchType, patch []byte) (cluster.Object, error) {
	data, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch how {
	case types.MergePatchType:
		data, err = jsonpatch.MergePatch(data, patch)
	case types.JSONPatchType:
		var steps jsonpatch.Patch
		if steps, err = jsonpatch.DecodePatch(patch); err == nil {
			data, err = steps.Apply(data)
		}
	default:
		err = errUnsupported
	}
	if obj = new(unstructured.Unstructured); err == nil {
		err = obj.UnmarshalJSON(data)
	}
	return obj, err
}

func (c *storeClient) Delete(ctx context.Context, obj client.Object, _ ...client.DeleteOption) error {
	id, _, err := c.stored(ctx, client.ObjectKeyFromObject(obj), obj)
	if err == nil {
		c.store.set(id, nil)
		c.store.children[id] = nil
	}
	return err
}

func (c *storeClient) DeleteAllOf(context.Context, client.Object, ...client.DeleteAllOfOption) error {
	return errUnsupported
}

func (c *storeClient) Apply(context.Context, runtime.ApplyConfiguration, ...client.ApplyOption) error {
	return errUnsupported
}

func (c *storeClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c *storeClient) SubResource(string) client.SubResourceClient { return subresource{of: c} }

// A subresource can be patched, which is all that controllers do with one.
type subresource struct {
	client.SubResourceClient
	of *storeClient
}

func (s subresource) Patch(ctx context.Context, obj client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.of.Patch(ctx, obj, patch)
}
