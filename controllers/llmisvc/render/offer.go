package render

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/offer"
)

// offer tells the gateway of the model.
func (res *Resolved) offer() *offer.Offer {
	o := &offer.Offer{Picker: res.Picker}
	o.Models, _ = res.Models()
	if o.Group, o.Weight = rules.Group(res.Spec); res.TLS {
		o.TLS = &offer.TLS{Authority: res.AuthorityPEM, ServerName: res.Hosts(res.ServiceName())[0]}
	}
	if res.Scheduler != nil {
		pods := offer.PodsOf(res.PickerService(&res.Scheduler.Pods[0].Template))
		o.Picker = &pods
	}
	return o
}

// GatewayOnly returns the policy that closes the service's pods to all but the gateway.
func (res *Resolved) GatewayOnly() *networkingv1.NetworkPolicy {
	names := sets.New(res.Service.Name)
	for _, w := range res.Engines {
		names.Insert(w.Pods[0].Template.Labels[NameLabel]) // The pods that KServe made have no ServiceLabel.
	}
	return offer.GatewayOnly(res.meta(res.name("-gateway-only"), "router"), metav1.LabelSelector{
		MatchLabels:      map[string]string{PartOfLabel: PartOf},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: NameLabel, Operator: metav1.LabelSelectorOpIn, Values: sets.List(names)}},
	}, res.Settings.Installation.Namespace)
}
