package render

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// plainPort also leads to serverPort while TLS is off. Older Services call that one "https" whatever
// it speaks, and some proxies believe it.
const plainPort = 80

// ServiceName is the name of the Service in front of the model servers.
func (res *Resolved) ServiceName() string { return res.name("-kserve-workload-svc") }

func servicePort(name, protocol string, number int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, AppProtocol: &protocol, Protocol: corev1.ProtocolTCP, Port: number, TargetPort: intstr.FromInt32(serverPort)}
}

// WorkloadService returns that Service. Unless role is empty, it selects only pods of that role.
// Live is the stored one, whose port keeps its name since monitors refer to it.
func (res *Resolved) WorkloadService(role string, live *corev1.Service) *corev1.Service {
	s := &corev1.Service{ObjectMeta: res.meta(res.ServiceName(), "workload"), Spec: corev1.ServiceSpec{Selector: res.servingPods()}}
	s.Labels, s.Annotations = res.withOwn(res.Spec.Labels, "workload"), passedOn(res.Spec.Annotations)
	if role != "" {
		s.Spec.Selector[RoleLabel] = role
	}
	switch https := servicePort("https", "https", serverPort); {
	case res.TLS:
		s.Spec.Ports = []corev1.ServicePort{https}
	case slices.ContainsFunc(live.Spec.Ports, func(port corev1.ServicePort) bool { return port.Name == https.Name }):
		s.Spec.Ports = []corev1.ServicePort{https, servicePort("http", "http", plainPort)}
	default:
		s.Spec.Ports = []corev1.ServicePort{servicePort("http", "http", serverPort), servicePort("http-plain", "http", plainPort)}
	}
	return s
}

// truePort is the port of a workload Service whose name is sure to be the protocol that it speaks.
func truePort(tls bool) int32 {
	if tls {
		return serverPort
	}
	return plainPort
}

func (res *Resolved) scheme() string {
	if res.TLS {
		return "https"
	}
	return "http"
}

// ClusterURL is the service's address without a router.
func (res *Resolved) ClusterURL() string {
	return fmt.Sprintf("%s://%s:%d", res.scheme(), res.Hosts(res.ServiceName())[1], serverPort)
}

// Hosts returns the short and the full DNS name of a Service in the service's namespace.
func (res *Resolved) Hosts(service string) []string {
	short := service + "." + res.Service.Namespace + ".svc"
	return []string{short, short + "." + res.Settings.Installation.ClusterDomain}
}
