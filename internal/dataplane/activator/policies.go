package activator

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
)

// A tenant's NetworkPolicy names its callers and its models, but not the activator between them. The
// network plugin would therefore cut off callers that the policy admits. So the leader writes a second
// policy, called an extension, beside each such policy. It allows the connections from caller to activator
// and from activator to pod. An extension selects the same pods as its policy, so it isolates no pod that
// was open.

const (
	// extensionLabel is on each extension. Its value is the namespace of the activator.
	extensionLabel = "berth.serving.kserve.io/admits-activator"
	// checksLabel is on the pods of an activator that applies policies itself. An extension admits no
	// other, so that an upgrade or a rollback opens nothing.
	checksLabel = "berth.serving.kserve.io/checks-network-policies"
)

// A path is one port of a Service: the activator's ports for it, and the pods behind them.
type path struct {
	activatorPorts sets.Set[int32]
	pods           []netpolicy.Target
}

// extendPolicies keeps the extensions in line with the policies and the Services, while this replica leads.
func (a *activator) extendPolicies(ctx context.Context) error {
	if !a.awaitCluster(ctx) {
		return nil
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if _, leads := a.leads(ctx); !leads {
			a.policiesStale.Store(true)
		} else if a.policiesStale.Swap(false) {
			if err := a.syncExtensions(ctx); err != nil && ctx.Err() == nil {
				a.log.Error(err, "Could not admit the activator to a NetworkPolicy's pods")
				a.policiesStale.Store(true)
			}
		}
	}, a.Tick)
	return nil
}

func (a *activator) syncExtensions(ctx context.Context) error {
	var all networkingv1.NetworkPolicyList
	if err := a.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil || len(all.Items) == 0 {
		return err
	}
	paths, err := a.paths(ctx)
	if err != nil {
		return err
	}
	stored := map[client.ObjectKey]*networkingv1.NetworkPolicy{}
	for i, policy := range all.Items {
		if policy.Labels[extensionLabel] == a.Namespace {
			stored[client.ObjectKeyFromObject(&policy)] = &all.Items[i]
		}
	}
	for _, policy := range all.Items {
		if policy.Labels[extensionLabel] != "" || policy.DeletionTimestamp != nil {
			continue
		}
		if desired := a.extension(&policy, paths); len(desired.Spec.PolicyTypes) > 0 {
			key := client.ObjectKeyFromObject(desired)
			err = errors.Join(err, a.writeExtension(ctx, desired, stored[key]))
			delete(stored, key)
		}
	}
	for _, surplus := range stored {
		err = errors.Join(err, client.IgnoreNotFound(a.client.Delete(ctx, surplus, client.Preconditions{UID: &surplus.UID})))
	}
	return err
}

func (a *activator) writeExtension(ctx context.Context, desired, live *networkingv1.NetworkPolicy) error {
	switch {
	case live == nil:
		return client.IgnoreAlreadyExists(a.client.Create(ctx, desired)) // The cache is behind, and its event will cause another sync.
	case equality.Semantic.DeepEqual(live.Spec, desired.Spec) && equality.Semantic.DeepEqual(live.OwnerReferences, desired.OwnerReferences):
		return nil
	}
	desired.ResourceVersion = live.ResourceVersion
	return a.client.Update(ctx, desired)
}

// paths reads Services from the cache and not from a.services, so that a leader that has just started misses none.
func (a *activator) paths(ctx context.Context) (all []path, _ error) {
	var services corev1.ServiceList
	if err := a.client.List(ctx, &services, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		config, offered := activation.ConfigOf(&service, a.Namespace)
		if !offered {
			continue
		}
		activatorSlices, err := activation.Slices(ctx, a.client, client.ObjectKeyFromObject(&service), activation.RoleEntry)
		stable, canaries, podsErr := a.podsOf(ctx, service.Namespace, config)
		if err := errors.Join(err, podsErr); err != nil {
			return nil, err
		}
		for _, port := range activation.PodPorts(&service) {
			if port.Protocol != corev1.ProtocolTCP {
				continue
			}
			p := path{activatorPorts: sets.New[int32](), pods: a.listed(service.Namespace, slices.Concat(stable, slices.Concat(canaries...)), port.Name)}
			p.pods = append(p.pods, a.cluster.Planned(service.Namespace, plannedLabels(&service, config), a.address(), port.TargetPort.IntVal))
			for _, slice := range activatorSlices {
				p.activatorPorts.Insert(activation.PortsOf(&slice)[port.Name])
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// listed returns the namespace's pods that the slices list, ready or not, at the port of the given name.
func (a *activator) listed(namespace string, all []discoveryv1.EndpointSlice, port string) (pods []netpolicy.Target) {
	for _, slice := range all {
		for ip := range activation.AddressesOf(slice) {
			if pod, found := a.cluster.Pod(namespace, podAddress(ip, activation.PortsOf(&slice)[port])); found {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// extension returns what a policy lacks for the given paths. It has no policy type if that is nothing.
func (a *activator) extension(stored *networkingv1.NetworkPolicy, paths []path) *networkingv1.NetworkPolicy {
	in, out := a.missingPorts(stored, paths)
	activator := []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: a.Namespace}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{checksLabel: "true"}},
	}}
	spec := networkingv1.NetworkPolicySpec{PodSelector: *stored.Spec.PodSelector.DeepCopy()}
	if len(in) > 0 {
		spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeIngress)
		spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: activator, Ports: in}}
	}
	if len(out) > 0 {
		spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		spec.Egress = []networkingv1.NetworkPolicyEgressRule{{To: activator, Ports: out}}
	}
	return &networkingv1.NetworkPolicy{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, Name: "berth-activator-" + digest.Bytes([]byte(a.Namespace+"/"+stored.Name)),
		Labels:          map[string]string{extensionLabel: a.Namespace},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy", Name: stored.Name, UID: stored.UID}},
	}}
}

// missingPorts returns the ports of the models that a policy guards, and the activator's ports for
// the models that it lets its pods call.
func (a *activator) missingPorts(stored *networkingv1.NetworkPolicy, paths []path) (in, out []networkingv1.NetworkPolicyPort) {
	policy, podPorts, activatorPorts := netpolicy.Parse(stored), sets.New[int32](), sets.New[int32]()
	for _, p := range paths {
		for i := range p.pods {
			if policy.IsolatesIngress(&p.pods[i].Endpoint) {
				podPorts.Insert(p.pods[i].Port)
			}
			if policy.AllowsEgress(&p.pods[i]) {
				activatorPorts.Insert(p.activatorPorts.UnsortedList()...)
			}
		}
	}
	return tcpPorts(podPorts), tcpPorts(activatorPorts)
}

func tcpPorts(numbers sets.Set[int32]) (ports []networkingv1.NetworkPolicyPort) {
	for _, number := range sets.List(numbers.Delete(0)) {
		ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number))})
	}
	return ports
}
