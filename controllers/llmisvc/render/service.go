package render

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// plainPort also leads to serverPort while TLS is off. KServe calls that one "https" whatever it
// speaks, and some proxies believe it.
const plainPort = 80

// ServiceName is the name of the Service in front of the model servers.
func (p *Plan) ServiceName() string { return p.name("-kserve-workload-svc") }

// WorkloadService returns that Service. Unless role is empty, it selects only pods of that role.
func (p *Plan) WorkloadService(role string) *corev1.Service {
	port := func(name string, number int32) corev1.ServicePort {
		return corev1.ServicePort{Name: name, AppProtocol: &name, Protocol: corev1.ProtocolTCP, Port: number, TargetPort: intstr.FromInt32(serverPort)}
	}
	s := &corev1.Service{
		ObjectMeta: p.meta(p.ServiceName(), "workload"),
		Spec:       corev1.ServiceSpec{Selector: p.servingPods(), Ports: []corev1.ServicePort{port("https", serverPort)}},
	}
	s.Labels, s.Annotations = p.withOwn(p.Spec.Labels, "workload"), withoutOurs(p.Spec.Annotations)
	if role != "" {
		s.Spec.Selector[RoleLabel] = role
	}
	if !p.TLS {
		s.Spec.Ports = append(s.Spec.Ports, port("http", plainPort))
	}
	return s
}

// truePort is the Service's port whose name is the protocol that it speaks.
func (p *Plan) truePort() int32 {
	if p.TLS {
		return serverPort
	}
	return plainPort
}

func (p *Plan) scheme() string {
	if p.TLS {
		return "https"
	}
	return "http"
}

// ClusterURL is the service's address without a router.
func (p *Plan) ClusterURL() string {
	return fmt.Sprintf("%s://%s:%d", p.scheme(), p.Hosts(p.ServiceName())[1], serverPort)
}

// Hosts returns the short and the full DNS name of a Service in the service's namespace.
func (p *Plan) Hosts(service string) []string {
	short := service + "." + p.Service.Namespace + ".svc"
	return []string{short, short + "." + p.Settings.Installation.ClusterDomain}
}
