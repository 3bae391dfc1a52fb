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

// managedBy keeps Kubernetes' own controller from the entries.
const managedBy = "activator.berth.serving.kserve.io"

// A front is a Service that this replica serves.
type front struct {
	uid  types.UID
	gate *gate
	// doors are by the number of the Service's port, which outlasts a change of its name. Only the
	// Service's reconcile touches them.
	doors map[int32]door
}

// Reconcile makes this replica serve a Service as its terms say, and then sends callers to it.
// Each replica does so alone, so they need not agree on ports.
func (a *activator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !a.awaitCluster(ctx) {
		return reconcile.Result{}, ctx.Err()
	}
	a.policiesStale.Store(true)
	var service corev1.Service
	if err := a.client.Get(ctx, req.NamespacedName, &service); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	terms, offered := activation.ConfigOf(&service, a.Namespace)
	if known := a.front(req.NamespacedName); known != nil && (!offered || known.uid != service.UID) {
		a.retire(req.NamespacedName, known)
	}
	if !offered {
		return reconcile.Result{}, nil
	}
	return failure.Result(a.serve(ctx, &service, terms))
}

func (a *activator) serve(ctx context.Context, service *corev1.Service, terms activation.ServiceConfig) error {
	key := client.ObjectKeyFromObject(service)
	f := a.ensureFront(key, service.UID)
	stable, canary, err := a.podsOf(ctx, key.Namespace, terms)
	if err != nil {
		return err
	}
	if _, diverted := service.Spec.Selector[activation.Label]; !diverted {
		terms.Scale = activation.Scale{} // After a hand-back, requests go past the activator.
	}
	terms.PodLabels = plannedLabels(service, terms)
	f.gate.name(activation.PodPorts(service))
	f.gate.update(terms, stable, canary)

	entries, err := activation.Slices(ctx, a.client, key, activation.RoleEntry)
	if err != nil {
		return err
	}
	own := &discoveryv1.EndpointSlice{}
	if i := slices.IndexFunc(entries, func(e discoveryv1.EndpointSlice) bool { return e.Name == a.entryName(service) }); i >= 0 {
		own = &entries[i]
	}
	if err := a.fitDoors(ctx, f, service, activation.PortsOf(own), activation.PortsOf(activation.Oldest(entries))); err != nil {
		return err
	}
	listing, err := activation.ReplicaSlices(ctx, a.client, a.Namespace)
	replicas := activation.AddressesOf(listing...)
	if err != nil || !replicas[a.Address] || a.running.Err() != nil {
		return err
	}
	if err := a.publish(ctx, a.entry(service, f, listing), own); err != nil {
		return err
	}
	// Only now, so that the Service always leads somewhere.
	for _, entry := range entries {
		if !replicas[activation.EntryAddress(&entry)] {
			if err := a.client.Delete(ctx, &entry, client.Preconditions{UID: &entry.UID}); client.IgnoreNotFound(err) != nil {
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

// plannedLabels returns the labels of the pods to come. If the terms lack them, the Service's are nearly the same.
func plannedLabels(service *corev1.Service, terms activation.ServiceConfig) labels.Set {
	if len(terms.PodLabels) > 0 {
		return terms.PodLabels
	}
	return labels.Merge(service.Labels, service.Spec.Selector)
}

func (a *activator) podsOf(ctx context.Context, namespace string, terms activation.ServiceConfig) (stable, canary []discoveryv1.EndpointSlice, err error) {
	if stable, err = a.podSlices(ctx, namespace, terms.Pods); err == nil {
		canary, err = a.podSlices(ctx, namespace, terms.Canary.Pods)
	}
	return stable, canary, err
}

func (a *activator) podSlices(ctx context.Context, namespace, service string) ([]discoveryv1.EndpointSlice, error) {
	if service == "" {
		return nil, nil
	}
	all, err := activation.Slices(ctx, a.client, client.ObjectKey{Namespace: namespace, Name: service}, activation.RolePods)
	return slices.DeleteFunc(all, func(s discoveryv1.EndpointSlice) bool { return s.AddressType != a.addressType() }), err
}

// entryName follows from the address, so a restarted container finds the ports that it had. It
// begins with the Service's whole name, which is how ingress-nginx finds a Service's endpoints.
func (a *activator) entryName(service *corev1.Service) string {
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

func (a *activator) entry(service *corev1.Service, f *front, replicas []discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	entry := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: a.entryName(service),
			Labels:          map[string]string{activation.Label: activation.RoleEntry, discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: managedBy},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID, Controller: new(true)}},
		},
		AddressType: a.addressType(),
		Endpoints:   []discoveryv1.Endpoint{a.endpoint(replicas)},
	}
	for _, port := range service.Spec.Ports {
		if d, open := f.doors[port.Port]; open && port.Protocol == corev1.ProtocolTCP {
			entry.Ports = append(entry.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, AppProtocol: port.AppProtocol, Port: &d.port})
		}
	}
	return entry
}

func (a *activator) publish(ctx context.Context, desired, live *discoveryv1.EndpointSlice) error {
	switch {
	case live.UID == "":
		return client.IgnoreAlreadyExists(a.client.Create(ctx, desired)) // its event brings another look
	case equality.Semantic.DeepEqual(live.Ports, desired.Ports) && equality.Semantic.DeepEqual(live.Endpoints, desired.Endpoints):
		return nil
	}
	desired.ResourceVersion = live.ResourceVersion
	return a.client.Update(ctx, desired)
}

func (a *activator) front(key client.ObjectKey) *front {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.fronts[key]
}

func (a *activator) allFronts() map[client.ObjectKey]*front {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.fronts)
}

func (a *activator) ensureFront(key client.ObjectKey, uid types.UID) *front {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fronts[key] == nil {
		wake := func(scale activation.Scale) error { return a.wake(key, scale) }
		a.fronts[key] = &front{uid: uid, gate: newGate(&a.Options, key.Namespace, a.budgets, wake), doors: map[int32]door{}}
	}
	return a.fronts[key]
}

// retire leaves the entries to the manager, which knows when the pods have taken over.
func (a *activator) retire(key client.ObjectKey, f *front) {
	f.gate.retire()
	for _, d := range f.doors {
		d.shut()
	}
	forgetMetrics(key)
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.fronts, key)
}
