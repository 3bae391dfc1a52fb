package netpolicy

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// An Index knows a cluster's pods by address, and its namespaces and policies. It is safe for concurrent use.
type Index struct {
	mu sync.RWMutex
	// pods can have several pods for one address: a node's, or one that is being reused.
	pods       map[netip.Addr][]*corev1.Pod
	namespaces map[string]labels.Set
	// policies are by namespace and name. The inner maps are replaced and never changed, so that a
	// large policy is evaluated without the lock.
	policies map[string]map[string]*Policy
}

// NewIndex returns an index that knows nothing.
func NewIndex() *Index {
	return &Index{pods: map[netip.Addr][]*corev1.Pod{}, namespaces: map[string]labels.Set{}, policies: map[string]map[string]*Policy{}}
}

// StripPod is a cache transform that keeps only what an Index reads.
func StripPod(obj any) (any, error) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, nil
	}
	kept := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion, CreationTimestamp: pod.CreationTimestamp, Labels: pod.Labels,
	}}
	kept.Spec.HostNetwork = pod.Spec.HostNetwork
	// A pod that has ended keeps its address in status, although another may have it by now.
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		kept.Status.PodIPs = pod.Status.PodIPs
	}
	var named []corev1.ContainerPort
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, port := range c.Ports {
			if port.Name != "" && port.Protocol == corev1.ProtocolTCP {
				named = append(named, port)
			}
		}
	}
	if len(named) > 0 {
		kept.Spec.Containers = []corev1.Container{{Ports: named}}
	}
	return kept, nil
}

// Replace takes in a change to a Namespace, a NetworkPolicy or a pod that StripPod has made. Before
// is nil for a new object, and now for a deleted one.
func (x *Index) Replace(before, now any) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch old := before.(type) {
	case *corev1.Pod:
		x.removePod(old)
	case *corev1.Namespace:
		delete(x.namespaces, old.Name)
	case *networkingv1.NetworkPolicy:
		x.editPolicies(old.Namespace, func(all map[string]*Policy) { delete(all, old.Name) })
	}
	switch obj := now.(type) {
	case *corev1.Pod:
		for _, address := range addressesOf(obj) {
			x.pods[address] = append(x.pods[address], obj)
		}
	case *corev1.Namespace:
		x.namespaces[obj.Name] = obj.Labels
	case *networkingv1.NetworkPolicy:
		x.editPolicies(obj.Namespace, func(all map[string]*Policy) { all[obj.Name] = Parse(obj) })
	}
}

func addressesOf(pod *corev1.Pod) (all []netip.Addr) {
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil {
			all = append(all, address)
		}
	}
	return all
}

func (x *Index) removePod(pod *corev1.Pod) {
	for _, address := range addressesOf(pod) {
		x.pods[address] = slices.DeleteFunc(x.pods[address], func(p *corev1.Pod) bool { return p.Namespace == pod.Namespace && p.Name == pod.Name })
		if len(x.pods[address]) == 0 {
			delete(x.pods, address)
		}
	}
}

func (x *Index) editPolicies(namespace string, edit func(map[string]*Policy)) {
	all := map[string]*Policy{}
	maps.Copy(all, x.policies[namespace])
	edit(all)
	if x.policies[namespace] = all; len(all) == 0 {
		delete(x.policies, namespace)
	}
}

// holder returns the pod that most recently got the address as its own, and not through the host's
// network, or nil.
func (x *Index) holder(address netip.Addr) (newest *corev1.Pod) {
	for _, pod := range x.pods[address] {
		if !pod.Spec.HostNetwork && (newest == nil || !pod.CreationTimestamp.Before(&newest.CreationTimestamp)) {
			newest = pod
		}
	}
	return newest
}

func (x *Index) endpoint(address netip.Addr, namespace string, podLabels labels.Set) Endpoint {
	return Endpoint{Address: address, Namespace: namespace, Labels: podLabels, NamespaceLabels: x.namespaces[namespace]}
}

// Caller returns the endpoint that has an address. Known is true only for a pod, or for a node that runs a
// pod on the host's network.
func (x *Index) Caller(address netip.Addr) (_ Endpoint, known bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if pod := x.holder(address); pod != nil {
		return x.endpoint(address, pod.Namespace, pod.Labels), true
	}
	return Endpoint{Address: address}, len(x.pods[address]) > 0
}

// Pod returns the pod that listens at an address, if it is one of the namespace's.
func (x *Index) Pod(namespace string, at netip.AddrPort) (_ Target, found bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	pod, sharing := x.holder(at.Addr()), x.pods[at.Addr()]
	if i := slices.IndexFunc(sharing, func(p *corev1.Pod) bool { return p.Namespace == namespace }); pod == nil && i >= 0 {
		pod = sharing[i]
	}
	if pod == nil || pod.Namespace != namespace {
		return Target{}, false
	}
	t := Target{Endpoint: x.endpoint(at.Addr(), namespace, pod.Labels), Port: int32(at.Port())}
	if len(pod.Spec.Containers) > 0 {
		t.Named = pod.Spec.Containers[0].Ports
	}
	return t, true
}

// Planned returns the target for a pod that has not started yet. The given address is used in place of the
// one that it will get.
func (x *Index) Planned(namespace string, podLabels labels.Set, address netip.Addr, port int32) Target {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return Target{Endpoint: x.endpoint(address, namespace, podLabels), Port: port, Planned: true}
}

// Allows reports whether the policies at both ends allow a connection.
func (x *Index) Allows(from *Endpoint, to *Target) bool {
	x.mu.RLock()
	ofCaller, ofTarget := x.policies[from.Namespace], x.policies[to.Namespace]
	x.mu.RUnlock()
	var confined, out, guarded, in bool
	for _, p := range ofCaller {
		if p.IsolatesEgress(from) {
			confined, out = true, out || p.AllowsEgress(to)
		}
	}
	for _, p := range ofTarget {
		if p.IsolatesIngress(&to.Endpoint) {
			guarded, in = true, in || p.AllowsIngress(from, to)
		}
	}
	return (out || !confined) && (in || !guarded)
}
