// Package netpolicy says whether NetworkPolicies allow a TCP connection. For a call through a proxy, a
// network plugin sees only caller to proxy and proxy to pod. So the proxy itself must check whether the
// caller may reach the pod.
package netpolicy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// An Endpoint is one end of a connection. Only a pod has more than an address.
type Endpoint struct {
	Address                 netip.Addr
	Namespace               string
	Labels, NamespaceLabels labels.Set
}

// A Target is the end that is called.
type Target struct {
	Endpoint
	Port int32
	// Named are the pod's named ports.
	Named []corev1.ContainerPort
	// Planned is true for a pod that has not started yet. Its port names are unknown, so any name matches.
	Planned bool
}

// A Policy is a NetworkPolicy whose selectors and addresses have been parsed.
type Policy struct {
	namespace       string
	pods            labels.Selector
	ingress, egress direction
}

type direction struct {
	// isolates is true if the policy's pods may have no connection but those that some rule allows.
	isolates bool
	rules    []rule
}

// A rule without peers is for all peers, and one without ports for all ports.
type rule struct {
	peers []peer
	ports []networkingv1.NetworkPolicyPort
}

// A peer is a block of addresses if pods is nil. Namespaces is nil for the policy's own.
type peer struct {
	pods, namespaces labels.Selector
	block            netip.Prefix
	except           []netip.Prefix
}

// Parse reads a stored policy. A peer that it cannot read matches nobody.
func Parse(stored *networkingv1.NetworkPolicy) *Policy {
	spec := &stored.Spec
	p := &Policy{namespace: stored.Namespace, pods: selector(&spec.PodSelector, labels.Everything())}
	p.ingress.isolates = slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress)
	p.egress.isolates = slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
	for _, r := range spec.Ingress {
		p.ingress.rules = append(p.ingress.rules, parseRule(r.From, r.Ports))
	}
	for _, r := range spec.Egress {
		p.egress.rules = append(p.egress.rules, parseRule(r.To, r.Ports))
	}
	return p
}

func parseRule(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) rule {
	r := rule{ports: ports}
	for _, stored := range peers {
		r.peers = append(r.peers, parsePeer(stored))
	}
	return r
}

func parsePeer(stored networkingv1.NetworkPolicyPeer) (p peer) {
	if stored.IPBlock != nil {
		p.block, _ = netip.ParsePrefix(stored.IPBlock.CIDR) // an invalid prefix contains nothing
		for _, text := range stored.IPBlock.Except {
			except, err := netip.ParsePrefix(text)
			if err != nil {
				return peer{}
			}
			p.except = append(p.except, except)
		}
		return p
	}
	if stored.NamespaceSelector != nil {
		p.pods, p.namespaces = labels.Everything(), selector(stored.NamespaceSelector, labels.Nothing())
	}
	if stored.PodSelector != nil {
		p.pods = selector(stored.PodSelector, labels.Nothing())
	}
	return p
}

func selector(stored *metav1.LabelSelector, ifInvalid labels.Selector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(stored)
	if err != nil {
		return ifInvalid
	}
	return parsed
}

func (p *Policy) selects(e *Endpoint) bool {
	return e.Namespace == p.namespace && p.pods.Matches(e.Labels)
}

// IsolatesIngress reports whether the policy limits who may call a pod.
func (p *Policy) IsolatesIngress(pod *Endpoint) bool { return p.ingress.isolates && p.selects(pod) }

// IsolatesEgress reports whether the policy limits whom a pod may call.
func (p *Policy) IsolatesEgress(pod *Endpoint) bool { return p.egress.isolates && p.selects(pod) }

// AllowsIngress reports whether one of the policy's ingress rules allows the connection.
func (p *Policy) AllowsIngress(from *Endpoint, to *Target) bool { return p.allows(p.ingress, from, to) }

// AllowsEgress reports whether one of the policy's egress rules allows calls to the target.
func (p *Policy) AllowsEgress(to *Target) bool { return p.allows(p.egress, &to.Endpoint, to) }

func (p *Policy) allows(d direction, other *Endpoint, to *Target) bool {
	return d.isolates && slices.ContainsFunc(d.rules, func(r rule) bool {
		return (len(r.ports) == 0 || slices.ContainsFunc(r.ports, to.hasPort)) &&
			(len(r.peers) == 0 || slices.ContainsFunc(r.peers, func(peer peer) bool { return peer.matches(other, p.namespace) }))
	})
}

func (p peer) matches(e *Endpoint, ownNamespace string) bool {
	switch {
	case p.pods == nil:
		return p.block.Contains(e.Address) && !slices.ContainsFunc(p.except, func(block netip.Prefix) bool { return block.Contains(e.Address) })
	case e.Namespace == "" || !p.pods.Matches(e.Labels):
		return false
	case p.namespaces == nil:
		return e.Namespace == ownNamespace
	}
	// Until a namespace's labels are known, a selector such as "team not in (a)" must not match it.
	return e.NamespaceLabels != nil && p.namespaces.Matches(e.NamespaceLabels)
}

func (t *Target) hasPort(p networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case p.Port == nil:
		return true
	case p.Port.Type == intstr.String:
		return t.Planned || slices.ContainsFunc(t.Named, func(named corev1.ContainerPort) bool {
			return named.Name == p.Port.StrVal && named.ContainerPort == t.Port
		})
	}
	return p.Port.IntVal <= t.Port && t.Port <= ptr.Deref(p.EndPort, p.Port.IntVal)
}
