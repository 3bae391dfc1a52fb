package activator

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// managedBy marks the activator's EndpointSlices, so that Kubernetes' own controller leaves them alone.
const managedBy = "activator.berth.serving.kserve.io"

// A proxiedService is a Service whose requests this replica takes.
type proxiedService struct {
	uid  types.UID
	gate *gate
	// listeners are keyed by the number of the Service's port, so that renaming the port does not close one.
	// Only the Service's reconcile touches them.
	listeners map[int32]serviceListener
}

// Reconcile makes this replica serve a Service as its config says, and then publishes an EndpointSlice
// that sends callers here. Each replica does so on its own, and works even if its ports differ from the
// others'.
func (a *activator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !a.awaitCluster(ctx) {
		return reconcile.Result{}, ctx.Err()
	}
	a.policiesStale.Store(true)
	var service corev1.Service
	if err := a.client.Get(ctx, req.NamespacedName, &service); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	config, offered := activation.ConfigOf(&service, a.Namespace)
	if known := a.lookUp(req.NamespacedName); known != nil && (!offered || known.uid != service.UID) {
		a.retire(req.NamespacedName, known)
	}
	if !offered {
		return reconcile.Result{}, nil
	}
	return failure.Result(a.serve(ctx, &service, config))
}

func (a *activator) serve(ctx context.Context, service *corev1.Service, config activation.ServiceConfig) error {
	key := client.ObjectKeyFromObject(service)
	proxied := a.ensureService(key, service.UID)
	stable, canaries, err := a.podsOf(ctx, key.Namespace, config)
	if err != nil {
		return err
	}
	if _, diverted := service.Spec.Selector[activation.Label]; !diverted {
		config.Scale = activation.Scale{} // After a hand-back, requests go past the activator.
	}
	config.PodLabels = plannedLabels(service, config)
	proxied.gate.setPorts(activation.PodPorts(service))
	proxied.gate.update(config, stable, canaries)

	activatorSlices, err := activation.Slices(ctx, a.client, key, activation.RoleEntry)
	if err != nil {
		return err
	}
	own := &discoveryv1.EndpointSlice{}
	if i := slices.IndexFunc(activatorSlices, func(e discoveryv1.EndpointSlice) bool { return e.Name == a.sliceName(service) }); i >= 0 {
		own = &activatorSlices[i]
	}
	if err := a.syncListeners(ctx, proxied, service, activation.PortsOf(own), activation.PortsOf(activation.Oldest(activatorSlices))); err != nil {
		return err
	}
	listing, err := activation.ReplicaSlices(ctx, a.client, a.Namespace, activation.RoleReplicas)
	replicas := activation.AddressesOf(listing...)
	if err != nil || !replicas[a.Address] || a.running.Err() != nil {
		return err
	}
	if err := a.publish(ctx, a.desiredSlice(service, proxied, listing), own); err != nil {
		return err
	}
	// Delete the slices of replicas that have gone only after publishing ours, so that the Service always has
	// an endpoint.
	for _, slice := range activatorSlices {
		if !replicas[activation.EntryAddress(&slice)] {
			if err := a.client.Delete(ctx, &slice, client.Preconditions{UID: &slice.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func (a *activator) addressType() discoveryv1.AddressType {
	if a.address().Is4() {
		return discoveryv1.AddressTypeIPv4
	}
	return discoveryv1.AddressTypeIPv6
}

// plannedLabels returns the labels that the pods will have after a wake-up. If the config lacks them, the
// Service's labels and selector are a close guess.
func plannedLabels(service *corev1.Service, config activation.ServiceConfig) labels.Set {
	if len(config.PodLabels) > 0 {
		return config.PodLabels
	}
	return labels.Merge(service.Labels, service.Spec.Selector)
}

func (a *activator) podsOf(ctx context.Context, namespace string, config activation.ServiceConfig) (stable []discoveryv1.EndpointSlice, canaries [][]discoveryv1.EndpointSlice, _ error) {
	for _, c := range canariesOf(config) {
		pods, err := a.podSlices(ctx, namespace, c.Pods)
		if err != nil {
			return nil, nil, err
		}
		canaries = append(canaries, pods)
	}
	stable, err := a.podSlices(ctx, namespace, config.Pods)
	return stable, canaries, err
}

func (a *activator) podSlices(ctx context.Context, namespace, service string) ([]discoveryv1.EndpointSlice, error) {
	if service == "" {
		return nil, nil
	}
	all, err := activation.Slices(ctx, a.client, client.ObjectKey{Namespace: namespace, Name: service}, activation.RolePods)
	return slices.DeleteFunc(all, func(s discoveryv1.EndpointSlice) bool { return s.AddressType != a.addressType() }), err
}

// sliceName names this replica's EndpointSlice. It depends on the address, so that a restarted container
// finds the ports that it had. It begins with the Service's whole name, which is how ingress-nginx finds a
// Service's endpoints.
func (a *activator) sliceName(service *corev1.Service) string {
	return service.Name + "-activator-" + digest.Bytes([]byte(string(service.UID) + a.Address))[:8]
}

// endpoint names this replica's pod and node as the replicas' own Service does. Cloud load balancers
// and Istio look the pod up, and leave out an endpoint that has only an address.
func (a *activator) endpoint(replicas []discoveryv1.EndpointSlice) discoveryv1.Endpoint {
	own := discoveryv1.Endpoint{
		Addresses: []string{a.Address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
	}
	for _, slice := range replicas {
		for _, e := range slice.Endpoints {
			if slices.Contains(e.Addresses, a.Address) && ptr.Deref(e.Conditions.Ready, true) {
				listed := e.DeepCopy()
				own.TargetRef, own.NodeName, own.Zone = listed.TargetRef, listed.NodeName, listed.Zone
			}
		}
	}
	return own
}

func (a *activator) desiredSlice(service *corev1.Service, proxied *proxiedService, replicas []discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: a.sliceName(service),
			Labels:          map[string]string{activation.Label: activation.RoleEntry, discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: managedBy},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID, Controller: new(true)}},
		},
		AddressType: a.addressType(),
		Endpoints:   []discoveryv1.Endpoint{a.endpoint(replicas)},
	}
	for _, port := range service.Spec.Ports {
		if l, open := proxied.listeners[port.Port]; open && port.Protocol == corev1.ProtocolTCP {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, AppProtocol: port.AppProtocol, Port: &l.port})
		}
	}
	return slice
}

func (a *activator) publish(ctx context.Context, desired, live *discoveryv1.EndpointSlice) error {
	switch {
	case live.UID == "":
		return client.IgnoreAlreadyExists(a.client.Create(ctx, desired)) // The cache is behind, and its event will cause another reconcile.
	case equality.Semantic.DeepEqual(live.Ports, desired.Ports) && equality.Semantic.DeepEqual(live.Endpoints, desired.Endpoints):
		return nil
	}
	desired.ResourceVersion = live.ResourceVersion
	return a.client.Update(ctx, desired)
}

func (a *activator) lookUp(key client.ObjectKey) *proxiedService {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.services[key]
}

func (a *activator) allServices() map[client.ObjectKey]*proxiedService {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.services)
}

func (a *activator) ensureService(key client.ObjectKey, uid types.UID) *proxiedService {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.services[key] == nil {
		wake := func(scale activation.Scale) error { return a.wake(key, scale) }
		a.services[key] = &proxiedService{uid: uid, gate: newGate(&a.Options, key, a.budgets, wake), listeners: map[int32]serviceListener{}}
	}
	return a.services[key]
}

// retire stops serving a Service. It leaves the EndpointSlices for the manager to delete, because only
// that knows when callers reach the pods directly.
func (a *activator) retire(key client.ObjectKey, proxied *proxiedService) {
	proxied.gate.retire()
	for _, l := range proxied.listeners {
		l.stop()
	}
	forgetMetrics(key)
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.services, key)
}
