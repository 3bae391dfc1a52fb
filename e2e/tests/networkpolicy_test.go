//go:build e2e

package tests

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

var noReply = regexp.MustCompile(`EOF|connection reset|broken pipe|closed`)

// admitOnly gives the model a policy that admits the callers of one namespace.
func (d *trafficFixture) admitOnly(policy *networkingv1.NetworkPolicy, namespace string) {
	policy.Spec.PodSelector.MatchLabels = map[string]string{"serving.kserve.io/inferenceservice": d.model.Name}
	policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": "caller"}},
	}}}}
}

// refusal says which request of an order got any reply, or returns nil.
func (d *trafficFixture) refusal(o traffic.Order) error {
	o.Callers, o.Each = 4, 5
	for outcome := range d.send(o) {
		if !noReply.MatchString(outcome) {
			return fmt.Errorf("a request got %q", outcome)
		}
	}
	return nil
}

func TestNetworkPolicyHoldsWhileAServiceSleepsAndDuringACanary(t *testing.T) {
	t.Parallel()
	d, other := newTrafficFixture(t), newTrafficFixture(t)
	model := traffic.Order{Address: predictorName(d.model) + "." + d.namespace}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: d.meta("one-caller")}
	d.admitOnly(policy, d.namespace)
	d.create(policy)

	t.Log("The service sleeps")
	d.putToSleep(2 * time.Second)
	asleep := d.deployment().Generation
	require.NoError(t, other.refusal(model))
	require.Equal(t, asleep, d.deployment().Generation, "a refused caller woke the model")
	require.Equal(t, map[string]int{"v1": 1}, d.send(model))
	require.NoError(t, other.refusal(model))
	d.requireProxiesCanFindTheActivator()
	d.eventually("a policy that admits the activator's pods", func(ctx context.Context) error { return d.activatorIsAdmitted(ctx, policy) })

	t.Log("A canary runs")
	d.edit(d.model, func() { stack.LetSleep(d.model, time.Hour) })
	d.awaitAnswers(model, "v1")
	d.release("v2", "", new(int64(50)))
	d.awaitCanary(v1beta1.ReasonSplitting, 50)
	d.awaitAnswers(model, "v1", "v2")
	require.NoError(t, other.refusal(model))

	t.Log("The policy changes")
	d.edit(policy, func() { d.admitOnly(policy, other.namespace) })
	other.awaitAnswers(model, "v1", "v2")
	require.NoError(t, d.refusal(model))
}

// activatorIsAdmitted checks what a network plugin needs, for the clusters that have none that enforces policies.
func (d *trafficFixture) activatorIsAdmitted(ctx context.Context, own *networkingv1.NetworkPolicy) error {
	var policies networkingv1.NetworkPolicyList
	if err := env.List(ctx, &policies, client.InNamespace(d.namespace), client.HasLabels{"berth.serving.kserve.io/admits-activator"}); err != nil || len(policies.Items) != 1 {
		return fmt.Errorf("there are %d such policies: %w", len(policies.Items), err)
	}
	spec := policies.Items[0].Spec
	require.Equal(d.t, own.Spec.PodSelector, spec.PodSelector)
	require.EqualValues(d.t, traffic.HTTPPort, spec.Ingress[0].Ports[0].Port.IntVal)
	var pods corev1.PodList
	peer := spec.Ingress[0].From[0]
	err := env.List(ctx, &pods, client.InNamespace(peer.NamespaceSelector.MatchLabels[corev1.LabelMetadataName]), client.MatchingLabels(peer.PodSelector.MatchLabels))
	require.NotEmpty(d.t, pods.Items)
	for _, pod := range pods.Items {
		require.Equal(d.t, stack.ActivatorRelease, pod.Labels["app.kubernetes.io/name"])
	}
	return err
}

// requireProxiesCanFindTheActivator checks what cloud load balancers, Istio and F5's NGINX ask of an endpoint.
func (d *trafficFixture) requireProxiesCanFindTheActivator() {
	service := &corev1.Service{ObjectMeta: d.meta(predictorName(d.model))}
	require.NoError(d.t, env.Get(d.t.Context(), client.ObjectKeyFromObject(service), service))
	var entries discoveryv1.EndpointSliceList
	require.NoError(d.t, env.List(d.t.Context(), &entries, client.InNamespace(d.namespace), client.MatchingLabels{"berth.serving.kserve.io/activator": "entry"}))
	require.NotEmpty(d.t, entries.Items)
	for _, entry := range entries.Items {
		endpoint, pod := entry.Endpoints[0], &corev1.Pod{}
		require.NoError(d.t, env.Get(d.t.Context(), client.ObjectKey{Namespace: endpoint.TargetRef.Namespace, Name: endpoint.TargetRef.Name}, pod))
		require.Equal(d.t, []string{pod.Status.PodIP, pod.Spec.NodeName}, []string{endpoint.Addresses[0], *endpoint.NodeName})
		require.Equal(d.t, service.Spec.Ports[0].TargetPort.IntVal, *entry.Ports[0].Port)
	}
}
