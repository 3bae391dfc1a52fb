package dryrun

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/config"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// An ID names an object.
type ID struct {
	schema.GroupVersionKind
	client.ObjectKey
}

// IDOf returns the ID of an object that knows its kind.
func IDOf(obj client.Object) ID {
	return ID{obj.GetObjectKind().GroupVersionKind(), client.ObjectKeyFromObject(obj)}
}

func (id ID) String() string {
	return id.Kind + " " + strings.TrimPrefix(id.ObjectKey.String(), "/")
}

// A Snapshot is what runs start from. It reads each object once, so they all see the same.
type Snapshot struct {
	// cluster is nil for a fresh installation.
	cluster    *cluster.Cluster
	mapper     meta.RESTMapper
	components []cluster.Component
	// home is the managers' namespace, unless components say otherwise.
	home string

	// objects has nil for one that is known to be absent.
	objects     map[ID]client.Object
	lists       map[listID][]client.Object
	unseen      sets.Set[string]
	definitions map[kinds.Kind]*definition
}

type listID struct {
	kind                schema.GroupVersionKind
	namespace, selector string
}

func newSnapshot(home string, mapper meta.RESTMapper) *Snapshot {
	return &Snapshot{
		home: home, mapper: mapper, objects: map[ID]client.Object{}, lists: map[listID][]client.Object{},
		unseen: sets.New[string](), definitions: map[kinds.Kind]*definition{},
	}
}

// Live returns the snapshot of a cluster, to which it never writes.
func Live(ctx context.Context, c *cluster.Cluster, home string) (_ *Snapshot, err error) {
	w := newSnapshot(home, c.RESTMapper())
	w.cluster = c
	w.components, err = c.Components(ctx, home)
	return w, w.excuse(err, UnseenComponents)
}

// UnseenComponents is among what is Unseen if Components cannot be trusted.
const UnseenComponents = "the managers' Deployments"

// rareGroups are taken to be absent from a fresh installation, since their presence changes what is rendered.
var rareGroups = []string{"route.openshift.io", thirdparty.AlphaPoolGroup}

// Fresh returns a new installation in the namespace home: the built-in runtimes and presets, and the
// default settings. It has every optional API but rareGroups, unless they are among groups.
func Fresh(home string, groups []string) (*Snapshot, error) {
	for _, group := range groups {
		if !slices.Contains(rareGroups, group) {
			return nil, fmt.Errorf("%q is not an API group that can be added; use %s", group, strings.Join(rareGroups, " or "))
		}
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	for gvk := range kinds.Scheme.AllKnownTypes() {
		if !slices.Contains(rareGroups, gvk.Group) || slices.Contains(groups, gvk.Group) {
			mapper.Add(gvk, meta.RESTScopeNamespace)
		}
	}
	w := newSnapshot(home, mapper)
	for folder, namespace := range map[string]string{"runtimes": "", "presets": home} {
		files, _ := fs.Glob(config.Files, folder+"/*.yaml") // The pattern is well formed.
		for _, file := range files {
			doc, err := embedded(config.Files, file)
			if err != nil {
				return nil, err
			}
			doc.SetNamespace(namespace)
			doc.SetLabels(labels.Set{serving.BuiltInLabel: doc.GetName()})
			if _, err := w.remember(doc); err != nil {
				return nil, err
			}
		}
	}
	return w, nil
}

func embedded(files embed.FS, file string) (cluster.Object, error) {
	text, err := files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	docs, err := document.Parse(file, text)
	if err != nil {
		return nil, err
	}
	return docs[0].Unstructured, nil
}

// Unseen names what the user may not read, and was taken to be absent.
func (s *Snapshot) Unseen() []string { return sets.List(s.unseen) }

// Components returns Berth's workloads.
func (s *Snapshot) Components() []cluster.Component { return s.components }

// Home returns the namespace of the manager that works on a namespace.
func (s *Snapshot) Home(manager, namespace string) string {
	if c := cluster.Responsible(s.components, manager, namespace); c != nil {
		return c.Namespace
	}
	return s.home
}

func (s *Snapshot) excuse(err error, what string) error {
	if apierrors.IsForbidden(err) {
		s.unseen.Insert(what)
		return nil
	}
	return err
}

func (s *Snapshot) remember(stored cluster.Object) (client.Object, error) {
	if known, read := s.objects[IDOf(stored)]; read && known != nil {
		return known, nil
	}
	obj, err := typed(stored)
	if err != nil {
		return nil, err
	}
	obj.SetManagedFields(nil)
	s.objects[IDOf(stored)] = obj
	return obj, nil
}

func typed(obj cluster.Object) (client.Object, error) {
	into, err := kinds.Scheme.New(obj.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	cluster.Convert(obj, into)
	return into.(client.Object), nil
}

// get returns nil for an absent object.
func (s *Snapshot) get(ctx context.Context, id ID) (client.Object, error) {
	if known, read := s.objects[id]; read || s.cluster == nil {
		return known, nil
	}
	stored, err := s.cluster.One(ctx, id.GroupVersionKind, id.ObjectKey)
	if stored != nil {
		return s.remember(stored)
	}
	if err = s.excuse(err, id.String()); err == nil {
		s.objects[id] = nil
	}
	return nil, err
}

func (s *Snapshot) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (all []client.Object, _ error) {
	id := listID{kind, namespace, selector.String()}
	if known, read := s.lists[id]; read {
		return known, nil
	}
	if s.cluster == nil {
		all = slices.DeleteFunc(slices.Collect(maps.Values(s.objects)), func(obj client.Object) bool { return !selects(kind, namespace, selector, obj) })
		s.lists[id] = all
		return all, nil
	}
	stored, err := s.cluster.All(ctx, kind, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
	if err := s.excuse(err, "the list of "+kind.Kind+" objects"); err != nil {
		return nil, err
	}
	for _, one := range stored {
		obj, err := s.remember(one)
		if err != nil {
			return nil, err
		}
		all = append(all, obj)
	}
	s.lists[id] = all
	return all, nil
}

func selects(kind schema.GroupVersionKind, namespace string, selector labels.Selector, obj client.Object) bool {
	return obj != nil && obj.GetObjectKind().GroupVersionKind() == kind && (namespace == "" || obj.GetNamespace() == namespace) &&
		selector.Matches(labels.Set(obj.GetLabels()))
}
