package activator

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/activation"
	"github.com/berth-serving/berth/internal/digest"
	"github.com/berth-serving/berth/internal/failure"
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
	var service corev1.Service
	if err := a.client.Get(ctx, req.NamespacedName, &service); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	terms, offered := activation.TermsOf(&service, a.Namespace)
	if known := a.front(req.NamespacedName); known != nil && (!offered || known.uid != service.UID) {
		a.retire(req.NamespacedName, known)
	}
	if !offered {
		return reconcile.Result{}, nil
	}
	return failure.Result(a.serve(ctx, &service, terms))
}

func (a *activator) serve(ctx context.Context, service *corev1.Service, terms activation.Terms) error {
	key := client.ObjectKeyFromObject(service)
	f := a.ensureFront(key, service.UID)
	stable, err := a.podSlices(ctx, key.Namespace, terms.Pods)
	if err != nil {
		return err
	}
	canary, err := a.podSlices(ctx, key.Namespace, terms.Canary.Pods)
	if err != nil {
		return err
	}
	if _, diverted := service.Spec.Selector[activation.Label]; !diverted {
		terms.Scale = activation.Scale{} // After a hand-back, requests go past the activator.
	}
	f.gate.name(service.Spec.Ports)
	f.gate.update(terms, stable, canary)

	entries, err := activation.Slices(ctx, a.client, key, activation.RoleEntry)
	if err != nil {
		return err
	}
	own := &discoveryv1.EndpointSlice{}
	if i := slices.IndexFunc(entries, func(e discoveryv1.EndpointSlice) bool { return e.Name == a.entryName(service) }); i >= 0 {
		own = &entries[i]
	}
	if err := a.fitDoors(ctx, f, service, own); err != nil {
		return err
	}
	replicas, err := activation.Replicas(ctx, a.client, a.Namespace)
	if err != nil || !replicas[a.Address] || a.running.Err() != nil {
		return err
	}
	if err := a.publish(ctx, a.entry(service, f), own); err != nil {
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
	if netip.MustParseAddr(a.Address).Is4() {
		return discoveryv1.AddressTypeIPv4
	}
	return discoveryv1.AddressTypeIPv6
}

func (a *activator) podSlices(ctx context.Context, namespace, service string) ([]discoveryv1.EndpointSlice, error) {
	if service == "" {
		return nil, nil
	}
	all, err := activation.Slices(ctx, a.client, client.ObjectKey{Namespace: namespace, Name: service}, activation.RolePods)
	return slices.DeleteFunc(all, func(s discoveryv1.EndpointSlice) bool { return s.AddressType != a.addressType() }), err
}

// fitDoors gives the front a door for each TCP port of its Service, and no other.
func (a *activator) fitDoors(ctx context.Context, f *front, service *corev1.Service, own *discoveryv1.EndpointSlice) error {
	a.opening.Lock()
	defer a.opening.Unlock()
	if a.running.Err() != nil {
		return nil // the replica is stopping, and its doors with it
	}
	published, surplus := map[string]int32{}, maps.Clone(f.doors)
	for _, port := range own.Ports {
		published[ptr.Deref(port.Name, "")] = ptr.Deref(port.Port, 0)
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		delete(surplus, port.Port)
		if _, open := f.doors[port.Port]; open {
			continue
		}
		refused := func(reason string) { refusals.WithLabelValues(service.Namespace, service.Name, reason).Inc() }
		d, err := a.openDoor(ctx, published[port.Name], newProxy(f.gate, port.Port, a.log.WithValues("service", client.ObjectKeyFromObject(service)), refused))
		if err != nil {
			return err
		}
		f.doors[port.Port] = d
	}
	for number, d := range surplus {
		d.shut()
		delete(f.doors, number)
	}
	return nil
}

// entryName follows from the address, so a restarted container finds the ports that it had. It
// begins with the Service's whole name, which is how ingress-nginx finds a Service's endpoints.
func (a *activator) entryName(service *corev1.Service) string {
	return service.Name + "-activator-" + digest.Bytes([]byte(string(service.UID) + a.Address))[:8]
}

func (a *activator) entry(service *corev1.Service, f *front) *discoveryv1.EndpointSlice {
	entry := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: a.entryName(service),
			Labels:          map[string]string{activation.Label: activation.RoleEntry, discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: managedBy},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID, Controller: new(true)}},
		},
		AddressType: a.addressType(),
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{a.Address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
		}},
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
		a.fronts[key] = &front{uid: uid, gate: newGate(&a.Options, &a.held, wake), doors: map[int32]door{}}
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
