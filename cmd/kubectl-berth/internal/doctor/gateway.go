package doctor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

const (
	gateway = "llm-gateway"
	// admitsActivator labels the activator's own policies. It applies the others to its callers, so these open nothing.
	admitsActivator = "berth.serving.kserve.io/admits-activator"
)

// checkGatewayOnly finds the gateway-only services that nobody can reach, or that others can.
func (e *checker) checkGatewayOnly(ctx context.Context) error {
	all, err := e.cluster.Resources(ctx, e.namespace, kinds.Service, kinds.LLMService)
	if err != nil {
		return err
	}
	for _, obj := range all {
		if !serving.IsGatewayOnly(obj.GetLabels()) {
			continue
		}
		id := dryrun.IDOf(obj).String()
		if !e.mayHaveGateway(obj) {
			e.add(inUse, Warning, "Some services are gateway-only, and no gateway in the managers' namespace serves them",
				"Install the chart llm-gateway there, or add their namespaces to its watchNamespaces.", id)
		}
		others, err := e.otherPolicies(ctx, obj)
		if err != nil {
			return err
		}
		for _, name := range others {
			e.add(inUse, Warning, "NetworkPolicy "+obj.GetNamespace()+"/"+name+" admits further callers to gateway-only services",
				"Those callers need no key and have no limits. Narrow the policy, unless you trust them.", id)
		}
	}
	return nil
}

func (e *checker) mayHaveGateway(obj cluster.Object) bool {
	found := cluster.Responsible(e.snapshot.Components(), gateway, obj.GetNamespace())
	if found == nil {
		return slices.Contains(e.snapshot.Unseen(), dryrun.UnseenComponents)
	}
	return found.Namespace == e.snapshot.Home(cluster.KindOf(obj).Manager, obj.GetNamespace())
}

// otherPolicies names those that admit callers to a pod which the service's own policy closes.
func (e *checker) otherPolicies(ctx context.Context, obj cluster.Object) (names []string, _ error) {
	var policies networkingv1.NetworkPolicyList
	if err := e.cluster.List(ctx, &policies, client.InNamespace(obj.GetNamespace())); err != nil {
		return nil, err
	}
	own := slices.IndexFunc(policies.Items, func(p networkingv1.NetworkPolicy) bool { return metav1.IsControlledBy(&p, obj) })
	if own < 0 {
		return nil, nil
	}
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	err := e.cluster.List(ctx, pods, client.InNamespace(obj.GetNamespace()), client.MatchingLabelsSelector{Selector: podsOf(&policies.Items[own])})
	for i := range policies.Items {
		if p := &policies.Items[i]; i != own && admitsToAny(p, pods.Items) {
			names = append(names, p.Name)
		}
	}
	return names, err
}

func admitsToAny(p *networkingv1.NetworkPolicy, pods []metav1.PartialObjectMetadata) bool {
	selector := podsOf(p)
	return len(p.Spec.Ingress) > 0 && slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) && p.Labels[admitsActivator] == "" &&
		slices.ContainsFunc(pods, func(pod metav1.PartialObjectMetadata) bool { return selector.Matches(labels.Set(pod.Labels)) })
}

func podsOf(p *networkingv1.NetworkPolicy) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(&p.Spec.PodSelector)
	if err != nil { // The API server has checked it.
		return labels.Everything()
	}
	return selector
}
