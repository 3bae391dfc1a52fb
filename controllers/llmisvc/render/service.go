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
func (res *Resolved) ServiceName() string { return res.name("-kserve-workload-svc") }

// WorkloadService returns that Service. Unless role is empty, it selects only pods of that role.
func (res *Resolved) WorkloadService(role string) *corev1.Service {
	port := func(name string, number int32) corev1.ServicePort {
		return corev1.ServicePort{Name: name, AppProtocol: &name, Protocol: corev1.ProtocolTCP, Port: number, TargetPort: intstr.FromInt32(serverPort)}
	}
	s := &corev1.Service{
		ObjectMeta: res.meta(res.ServiceName(), "workload"),
		Spec:       corev1.ServiceSpec{Selector: res.servingPods(), Ports: []corev1.ServicePort{port("https", serverPort)}},
	}
	s.Labels, s.Annotations = res.withOwn(res.Spec.Labels, "workload"), withoutOurs(res.Spec.Annotations)
	if role != "" {
		s.Spec.Selector[RoleLabel] = role
	}
	if !res.TLS {
		s.Spec.Ports = append(s.Spec.Ports, port("http", plainPort))
	}
	return s
}

// truePort is the Service's port whose name is the protocol that it speaks.
func (res *Resolved) truePort() int32 {
	if res.TLS {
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
