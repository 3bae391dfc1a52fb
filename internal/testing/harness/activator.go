package harness

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
)

// This file plays the activator, and the controller of EndpointSlices.

const replica = "192.0.2.1"

// AsManager has the rules that the chart grants, and no others.
func (c *Cluster) AsManager() *rest.Config { return c.asManager }

// Endpoints makes these the ready addresses, at port 8080, of a Service that has the given role.
func (h *Harness) Endpoints(service, role string, addresses ...string) client.Object {
	h.T.Helper()
	var endpoints []string
	for _, address := range addresses {
		endpoints = append(endpoints, "{addresses: ["+address+"]}")
	}
	return h.Apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 8080}], endpoints: [%s],
		metadata: {name: %s-%s, labels: {kubernetes.io/service-name: %[2]s, %[4]s: %[3]s}}}`, strings.Join(endpoints, ","), service, role, activation.Label))
}

// StartActivator shows the manager a ready replica, and returns the object whose deletion removes it.
func (h *Harness) StartActivator() client.Object {
	h.T.Helper()
	replicas := h.Endpoints("activator", activation.RoleReplicas, replica)
	h.AwaitCached(replicas)
	return replicas
}

// Enter waits until a Service is offered, publishes the replica's entry, and waits until it is diverted.
func (h *Harness) Enter(service string) {
	h.T.Helper()
	front := h.AwaitActivatorConfig(service, func(*assert.CollectT, activation.ServiceConfig) {})
	assert.NotContains(h.T, front.Spec.Selector, activation.Label, "a Service is diverted only once it has an entry")
	h.Patch(h.Endpoints(service, activation.RoleEntry, replica),
		fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: v1, kind: Service, name: %s, uid: %q, controller: true}]}", service, front.UID))
	Await(h, service, func(c *assert.CollectT, s *corev1.Service) { assert.Contains(c, s.Spec.Selector, activation.Label) })
}

// AwaitActivatorConfig returns a Service once it has a config for the activator that passes the check.
func (h *Harness) AwaitActivatorConfig(service string, check func(*assert.CollectT, activation.ServiceConfig)) *corev1.Service {
	h.T.Helper()
	return Await(h, service, func(c *assert.CollectT, s *corev1.Service) {
		config, offered := activation.ConfigOf(s, h.Namespace)
		require.True(c, offered)
		check(c, config)
	})
}
