// Package cluster is the plugin's connection, and finds Berth and its resources through it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/decode"
)

// An Object is a resource in unstructured form, because a stored one may not decode into its Go type.
type Object = *unstructured.Unstructured

// A Cluster is an API server, as one user sees it.
type Cluster struct {
	client.Client
	Config *rest.Config
	Core   corev1client.CoreV1Interface
}

// Connect sends no request yet.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // The API server's priority and fairness does this better.
	c, err := client.New(config, client.Options{Scheme: kinds.Scheme})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	return &Cluster{c, config, core}, err
}

// ReadOnly returns a copy of config through which nothing can be changed.
func ReadOnly(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	return config
}

type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return nil, errors.New("this command only reads")
	}
	return r.next.RoundTrip(req)
}

// Serves reports whether the cluster has a kind.
func (c *Cluster) Serves(gvk schema.GroupVersionKind) (bool, error) {
	_, err := c.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// One returns an object, or nil if it or its kind is absent.
func (c *Cluster) One(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (Object, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(gvk)
	if err := c.Get(ctx, key, obj); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return obj, nil
}

// All returns the objects of a kind, which are none if the kind is absent.
func (c *Cluster) All(ctx context.Context, gvk schema.GroupVersionKind, opts ...client.ListOption) (all []Object, _ error) {
	for next := ""; ; {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		if err := c.List(ctx, list, append(slices.Clip(opts), client.Limit(500), client.Continue(next))...); meta.IsNoMatchError(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		for i := range list.Items {
			all = append(all, &list.Items[i])
		}
		if next = list.GetContinue(); next == "" {
			return all, nil
		}
	}
}

// Resources returns the objects of several kinds in a namespace, or in all if that is empty. Kinds
// that the user may not read are left out, unless that leaves nothing.
func (c *Cluster) Resources(ctx context.Context, namespace string, among ...kinds.Kind) ([]Object, error) {
	return gather(among, func(k kinds.Kind) ([]Object, error) { return c.All(ctx, k.GVK(), client.InNamespace(namespace)) })
}

func gather(among []kinds.Kind, read func(kinds.Kind) ([]Object, error)) ([]Object, error) {
	found, refusals := make([][]Object, len(among)), make([]error, len(among))
	var group errgroup.Group
	for i, k := range among {
		group.Go(func() (err error) {
			if found[i], err = read(k); apierrors.IsForbidden(err) {
				refusals[i], err = err, nil
			}
			return err
		})
	}
	err := group.Wait()
	all := slices.Concat(found...)
	if err == nil && len(all) == 0 {
		err = refusals[0] // The first kind is the likeliest to be meant.
	}
	return all, err
}

// Find returns the object that NAME or KIND/NAME stands for, among the given kinds.
func (c *Cluster) Find(ctx context.Context, namespace, ref string, among ...kinds.Kind) (Object, error) {
	what, name := "resource of Berth's", ref
	if kindName, rest, qualified := strings.Cut(ref, "/"); qualified {
		k, known := kinds.Named(kindName)
		if !known || !slices.Contains(among, k) {
			return nil, fmt.Errorf("%q is not a kind that this command takes; use %s", kindName, refs(among, "NAME"))
		}
		what, name, among = k.Name, rest, []kinds.Kind{k}
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%q is not a name that a resource can have", name)
	}
	found, err := gather(among, func(k kinds.Kind) ([]Object, error) {
		obj, err := c.One(ctx, k.GVK(), client.ObjectKey{Namespace: namespace, Name: name})
		if obj == nil {
			return nil, err
		}
		return []Object{obj}, nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("there is no %s named %q in namespace %s", what, name, namespace)
	case len(found) == 1 || (slices.Contains(kinds.Serving, KindOf(found[0])) && !slices.Contains(kinds.Serving, KindOf(found[1]))):
		// A service often has the name of its runtime or cache.
		return found[0], nil
	}
	among = nil
	for _, obj := range found {
		among = append(among, KindOf(obj))
	}
	return nil, fmt.Errorf("several resources are named %q; say %s", name, refs(among, name))
}

// KindOf returns the kind of one of Berth's resources.
func KindOf(obj Object) kinds.Kind {
	k, _ := kinds.Of(obj)
	return k
}

func refs(among []kinds.Kind, name string) string {
	var all []string
	for _, k := range among {
		all = append(all, k.Ref(name))
	}
	return strings.Join(all, " or ")
}

// As converts obj to the Go type T, and leaves out the values that do not fit.
func As[T any](obj Object) *T {
	typed := new(T)
	Convert(obj, typed)
	return typed
}

// Convert copies obj into a Go type, and leaves out the values that do not fit.
func Convert(obj Object, into any) {
	data, _ := obj.MarshalJSON() // It came from JSON.
	decode.Lenient(data, into, nil)
}

// ListOf returns objects as a Kubernetes List.
func ListOf(items []Object) any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": append([]Object{}, items...)}
}
