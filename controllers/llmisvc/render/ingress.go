package render

import (
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// IngressHosts returns the hosts of the service's own Ingress. It has them to itself, since an
// Ingress cannot rewrite a path in any portable way.
func (res *Resolved) IngressHosts() (hosts []string, _ error) {
	svc, cfg := res.Service, res.Settings.Ingress
	for _, domain := range slices.Compact(append([]string{cfg.Domain}, cfg.AdditionalDomains...)) {
		host, err := cfg.Host(placeholder.Values{Name: svc.Name, Namespace: svc.Namespace, Labels: svc.Labels, Annotations: svc.Annotations}, domain)
		if err != nil {
			return nil, failure.Stall(apply.ReasonRejected, "the setting ingress.domainTemplate gives this service no host: %v", err)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// Ingress returns the service's own Ingress, which leads from hosts to the public paths.
func (res *Resolved) Ingress(hosts []string, wakeTimeout time.Duration) *networkingv1.Ingress {
	cfg := res.Settings.Ingress
	ingress := &networkingv1.Ingress{ObjectMeta: res.meta(res.name("-kserve-ingress"), "router")}
	if wakeTimeout > 0 {
		ingress.Annotations = labels.Merge(activation.IngressTimeouts(int64((wakeTimeout + time.Minute).Seconds())), ingress.Annotations)
	}
	if cfg.ClassName != "" {
		ingress.Spec.IngressClassName = &cfg.ClassName
	}
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: res.ServiceName(), Port: networkingv1.ServiceBackendPort{Number: truePort(res.TLS)}}}
	paths := &networkingv1.HTTPIngressRuleValue{}
	for _, path := range res.publicPaths() {
		paths.Paths = append(paths.Paths, networkingv1.HTTPIngressPath{Path: path, PathType: new(networkingv1.PathTypePrefix), Backend: backend})
	}
	for _, host := range hosts {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}})
	}
	return ingress
}
