package render

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/offer"
)

// offer tells the gateway of the model.
func (res *Resolved) offer() *offer.Offer {
	o := &offer.Offer{TLS: res.tls(), Metrics: res.metrics()}
	o.Models, _ = res.Models()
	o.Group, o.Weight = rules.Group(res.Spec)
	return o
}

func (res *Resolved) tls() *offer.TLS {
	if !res.TLS {
		return nil
	}
	return &offer.TLS{Authority: res.AuthorityPEM, ServerName: res.Hosts(res.ServiceName())[0]}
}

// metrics is nil for a service that names no engine, since its own command may start any of the built-in ones.
func (res *Resolved) metrics() *v1alpha2.EngineMetrics {
	if res.Spec.EngineProfile == nil {
		return nil
	}
	return &res.Spec.EngineProfile.Metrics
}

// picker returns the endpoint picker of a slot's pods, or nil.
func (res *Resolved) picker(slot int) *offer.Pods {
	if res.Scheduler == nil {
		return res.Picker
	}
	return new(offer.PodsOf(res.In(slot).PickerService(&res.Scheduler.Pods[0].Template)))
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
