package render

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// servicePort is where every component's Service answers.
	servicePort = 80
	h2c         = "kubernetes.io/h2c"
)

// service returns the Service in front of the pods of the given template.
func (c *Component) service(template *corev1.PodTemplateSpec) *corev1.Service {
	s := &corev1.Service{
		ObjectMeta: c.metaOf(template),
		Spec:       corev1.ServiceSpec{Selector: c.selector(), Ports: c.servicePorts(template.Spec.Containers)},
	}
	if c.CutOver {
		// A Service with no ready pod would fall back on those that are terminating.
		s.Spec.Selector[modelpod.TemplateLabel] = template.Labels[modelpod.TemplateLabel]
	}
	// A container of the owner's that has the sidecar's name must do its work.
	if modelpod.IsProxied(template) || (c.Sidecar().Proxies() && podspec.Container(c.Pod.Containers, sidecarapi.Container) != nil) {
		s.Spec.Ports[0].TargetPort = intstr.FromInt32(sidecarapi.Port)
	}
	return s
}

func (c *Component) servicePorts(containers []corev1.Container) (ports []corev1.ServicePort) {
	if c.Ports != nil {
		return c.Ports
	}
	declared := modelpod.Front(containers).Ports
	if len(declared) == 0 {
		return []corev1.ServicePort{{Name: c.Meta.Name, Protocol: corev1.ProtocolTCP, Port: servicePort, TargetPort: intstr.FromInt32(defaultPort)}}
	}
	for i, p := range declared {
		port := corev1.ServicePort{
			Name: p.Name, Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP), Port: p.ContainerPort, TargetPort: intstr.FromInt32(p.ContainerPort),
		}
		if i == 0 {
			port.Port = servicePort
		} else if port.Port == servicePort {
			continue // the first port has taken this number
		}
		if port.Name == "" && len(declared) > 1 {
			port.Name = fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), p.ContainerPort)
		}
		if strings.Contains(p.Name, "grpc") || strings.Contains(p.Name, "h2c") {
			port.AppProtocol = new(h2c)
		}
		ports = append(ports, port)
	}
	return ports
}

// ClusterURL returns the address of a component's Service for callers inside the cluster.
func (c *Component) ClusterURL(s *corev1.Service) string {
	if s.Spec.ClusterIP == corev1.ClusterIPNone {
		// A headless Service maps no ports.
		return fmt.Sprintf("http://%s:%s", c.Resolved.ClusterHost(s.Name), &s.Spec.Ports[0].TargetPort)
	}
	return "http://" + c.Resolved.ClusterHost(s.Name)
}
