package activation

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/settings"
)

// CacheRule limits a manager's cache of EndpointSlices to those that this package reads.
func CacheRule() cache.ByObject {
	return cache.ByObject{Label: Roles(RoleReplicas, RoleFront, RoleEntry)}
}

const sliceIndex = "role/service"

// IndexSlices prepares a cache for Slices.
func IndexSlices(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, sliceIndex, func(slice client.Object) []string {
		return []string{slice.GetLabels()[Label] + "/" + slice.GetLabels()[discoveryv1.LabelServiceName]}
	})
}

// Slices returns a Service's EndpointSlices of one role. They share memory with the cache.
func Slices(ctx context.Context, from client.Reader, service client.ObjectKey, role string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := from.List(ctx, &list, client.InNamespace(service.Namespace), client.UnsafeDisableDeepCopy, client.MatchingFields{sliceIndex: role + "/" + service.Name})
	return list.Items, err
}

// Replicas returns the pods of the activator in the managers' namespace, including those that are stopping.
func Replicas(ctx context.Context, from client.Reader, namespace string) (Addresses, error) {
	all, err := ReplicaSlices(ctx, from, namespace)
	return AddressesOf(all...), err
}

// ReplicaSlices returns the EndpointSlices that list those pods. They share memory with the cache.
func ReplicaSlices(ctx context.Context, from client.Reader, namespace string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := from.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy, client.MatchingLabels{Label: RoleReplicas})
	return list.Items, err
}

// Settings returns the present settings with Installation.Activator filled in, for admission's warnings.
func Settings(ctx context.Context, from client.Reader, store *settings.Store) (*settings.Settings, error) {
	shared, err := store.Get(ctx)
	if err != nil {
		return nil, err
	}
	cfg := *shared
	replicas, err := Replicas(ctx, from, cfg.Installation.Namespace)
	cfg.Installation.Activator = len(replicas.Ready()) > 0
	return &cfg, err
}
