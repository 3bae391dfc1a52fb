package render

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/berth-serving/berth/internal/contract/activation"
)

// Ingress returns the service's Ingress, which has no rules if there are no hosts. It gets even the annotations that pods do not, since
// that is how an ingress controller is configured.
func (res *Resolved) Ingress(hosts Hosts) *networkingv1.Ingress {
	annotations := without(res.Service.Annotations, []string{corev1.LastAppliedConfigAnnotation})
	if entry := res.Entry(); entry.wakeSeconds() > 0 {
		annotations = merged(activation.IngressTimeouts(entry.routeTimeout()), annotations)
	}
	ingress := &networkingv1.Ingress{ObjectMeta: res.routeMeta(res.Service.Name, nil, annotations)}
	if class := res.Settings.Ingress.ClassName; class != "" {
		ingress.Spec.IngressClassName = &class
	}
	for _, host := range hosts.Service {
		ingress.Spec.Rules = append(ingress.Spec.Rules, ingressRule(host, res.Entry()))
	}
	for _, c := range res.Components {
		if host := hosts.Components[c.Type]; host != "" {
			ingress.Spec.Rules = append(ingress.Spec.Rules, ingressRule(host, c))
		}
	}
	return ingress
}

func ingressRule(host string, to *Component) networkingv1.IngressRule {
	return networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{
		HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
			Path:     "/",
			PathType: new(networkingv1.PathTypePrefix),
			Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
				Name: to.routedService(), Port: networkingv1.ServiceBackendPort{Number: servicePort},
			}},
		}}},
	}}
}
