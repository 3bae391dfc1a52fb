package activation

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CacheRule limits a manager's cache of EndpointSlices to those that this package reads.
func CacheRule() cache.ByObject {
	return cache.ByObject{Label: Roles(RoleReplicas, RoleGateways, RoleFront, RoleEntry)}
}

// SliceIndex is the cache index that Slices needs.
const SliceIndex = "role/service"

// SliceKeys is the function of SliceIndex.
func SliceKeys(slice client.Object) []string {
	return []string{slice.GetLabels()[Label] + "/" + slice.GetLabels()[discoveryv1.LabelServiceName]}
}

// IndexSlices adds SliceIndex to a cache.
func IndexSlices(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, SliceIndex, SliceKeys)
}

// Slices returns a Service's EndpointSlices of one role. They share memory with the cache.
func Slices(ctx context.Context, from client.Reader, service client.ObjectKey, role string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := from.List(ctx, &list, client.InNamespace(service.Namespace), client.UnsafeDisableDeepCopy, client.MatchingFields{SliceIndex: role + "/" + service.Name})
	return list.Items, err
}

// Replicas returns the pods of the activator in the managers' namespace, including those that are stopping.
func Replicas(ctx context.Context, from client.Reader, namespace string) (Addresses, error) {
	all, err := ReplicaSlices(ctx, from, namespace, RoleReplicas)
	return AddressesOf(all...), err
}

// ReplicaSlices returns the EndpointSlices that list the pods with RoleReplicas, RoleGateways or both. They share memory with the cache.
func ReplicaSlices(ctx context.Context, from client.Reader, namespace string, roles ...string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := from.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy, client.MatchingLabelsSelector{Selector: Roles(roles...)})
	return list.Items, err
}
