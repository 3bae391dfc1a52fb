package activation

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// PortsOf returns the numbers of an entry's ports, by their names.
func PortsOf(entry *discoveryv1.EndpointSlice) map[string]int32 {
	ports := map[string]int32{}
	for _, port := range entry.Ports {
		ports[ptr.Deref(port.Name, "")] = ptr.Deref(port.Port, 0)
	}
	return ports
}

// Oldest returns the entry whose ports all replicas try to have, or an empty one.
func Oldest(entries []discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	if len(entries) == 0 {
		return &discoveryv1.EndpointSlice{}
	}
	return new(slices.MinFunc(entries, func(a, b discoveryv1.EndpointSlice) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}))
}

// PodPorts returns a Service's ports with the targets that they have while it is not diverted.
func PodPorts(s *corev1.Service) []corev1.ServicePort {
	var config ServiceConfig
	if json.Unmarshal([]byte(s.Annotations[ConfigAnnotation]), &config) != nil {
		return s.Spec.Ports
	}
	ports := slices.Clone(s.Spec.Ports)
	for i, port := range ports {
		if target, replaced := config.TargetPorts[port.Port]; replaced && port.Protocol == corev1.ProtocolTCP {
			ports[i].TargetPort = target
		}
	}
	return ports
}
