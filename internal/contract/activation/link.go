package activation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
)

// A Link is a controller's view of the activator. A nil Link never finds one.
type Link struct {
	client    client.Client
	namespace string
}

// NewLink has the controller's resources reconciled when the activator comes or goes, and when one
// of their Services gains or loses an entry. The manager's cache needs CacheRule.
func NewLink(ctx context.Context, mgr *manager.Manager, l *loop.Loop, kind string, all handler.MapFunc) (*Link, error) {
	link := &Link{client: mgr.GetClient(), namespace: mgr.Settings.Namespace()}
	concerned := func(ctx context.Context, slice client.Object) []reconcile.Request {
		if slice.GetLabels()[Label] == RoleReplicas && slice.GetNamespace() == link.namespace {
			return all(ctx, slice)
		}
		var front corev1.Service
		key := client.ObjectKey{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
		if link.client.Get(ctx, key, &front, client.UnsafeDisableDeepCopy) != nil {
			return nil // it is another manager's
		}
		if owner := metav1.GetControllerOfNoCopy(&front); owner != nil && owner.Kind == kind {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: key.Namespace, Name: owner.Name}}}
		}
		return nil
	}
	if err := IndexSlices(ctx, mgr.GetFieldIndexer()); err != nil {
		return nil, err
	}
	return link, l.Watch(source.Kind[client.Object](mgr.GetCache(), &discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(concerned)))
}

// Open reads how things stand for the Service of the given name, at the start of a pass.
func (l *Link) Open(ctx context.Context, s loop.Scope, name string, wish Wish) (f *Front, err error) {
	f = &Front{link: l, scope: s, wish: wish}
	if l == nil {
		return f, nil
	}
	var live corev1.Service
	if found, err := s.Pass.Existing(ctx, name, &live); err != nil {
		return nil, err
	} else if found {
		f.was, f.wasOffered = ConfigOf(&live, l.namespace)
		f.terms = f.was // for a pass that does not get as far as Observe
	}
	key := client.ObjectKey{Namespace: s.Owner.Namespace, Name: name}
	if f.entries, err = Slices(ctx, l.client, key, RoleEntry); err != nil {
		return nil, err
	}
	wanted := wish.Scales() || wish.Splits
	if !wanted && !f.wasOffered {
		return f, nil
	}
	direct, err := Slices(ctx, l.client, key, RoleFront)
	if err != nil {
		return nil, err
	}
	replicas, err := ReplicaSlices(ctx, l.client, l.namespace)
	if err != nil {
		return nil, err
	}
	f.replicas = AddressesOf(replicas...)
	for _, slice := range replicas {
		timeout, _ := ParseTimeout(slice.Labels[WakeTimeoutLabel])
		f.defaultWakeTimeout = max(f.defaultWakeTimeout, timeout)
	}
	f.leadsToPod = len(AddressesOf(direct...).Ready()) > 0
	f.offered = wanted && wish.Unmet(len(f.replicas.Ready()) > 0) == ""
	for _, entry := range f.entries {
		f.diverted = f.diverted || (f.offered && f.wasOffered && metav1.IsControlledBy(&entry, &live) && f.isCurrent(&entry))
	}
	return f, nil
}
